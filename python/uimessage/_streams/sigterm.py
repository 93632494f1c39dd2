"""Saving replies when the process is told to end.

A server waits for its open responses before it runs any shutdown hook, so a long reply would hold it up
until SIGKILL, and be lost.
"""

import signal
import threading
from collections.abc import Callable
from types import FrameType

from uimessage._streams import live

_grace: float | None = 5.0


class _Handler:
    def __init__(self, server: Callable[[int, FrameType | None], object]) -> None:
        self._server = server

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _grace is not None:
            timer = threading.Timer(_grace, _abort_live_streams)
            timer.daemon = True
            timer.start()
        self._server(number, frame)


def _abort_live_streams() -> None:
    for run in live.runs.copy():
        run.abort()


def watch() -> None:
    """Stand in front of the server's handler. With no handler, there is no graceful end to take part in."""
    if _grace is not None and threading.current_thread() is threading.main_thread():
        server = signal.getsignal(signal.SIGTERM)
        if callable(server) and not isinstance(server, _Handler):
            signal.signal(signal.SIGTERM, _Handler(server))


def abort_on_sigterm(grace: float | None = 5.0) -> None:
    """Abort and save the streams that are still live `grace` seconds after SIGTERM; with `None`, never.

    Call it on the main thread, once the server has set its own handler, which still runs.
    `UIMessageStreamResponse` needs no call, except to change the time.
    """
    global _grace
    _grace = grace
    watch()
