"""Ending the process without losing a reply: SIGTERM, SIGINT and `shutdown`.

A server waits for its open responses, so a long reply would hold it up until SIGKILL. It does not wait for
a reply that nobody reads. So every reply gets the grace time and is then cut, and the server is told of
the signal only when the replies that it would not wait for are saved.
"""

import _signal  # type: ignore[import-not-found]
import asyncio
import concurrent.futures.thread  # noqa: F401
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType

from uimessage import _core
from uimessage._serving.sockets import hang_up_on_stalled_peers, listening_addresses
from uimessage._streams import deadlines
from uimessage._streams import scope as scopes
from uimessage._streams.events import Outcome, ShutdownError, logger
from uimessage._streams.phases import Phase, Stop
from uimessage._streams.reading import Subscription, open_subscriptions
from uimessage._streams.scope import Scope
from uimessage._threads import start_thread

SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGQUIT") if hasattr(signal, name)]
"""gunicorn passes a SIGINT on to its workers as SIGQUIT."""
GRACE = 5.0
"""Seconds that replies get to finish after a signal."""
SAVE_TIMEOUT = 10.0
"""Seconds to wait for `on_end`."""
STALL_TIMEOUT = 1.0
"""Seconds that a reader gets to take the end of a reply."""

_signal_grace: float | None = GRACE
_inherited: list[Scope] = []


def _forget_parents_streams() -> None:
    """Set aside the streams that were live at a fork. Freeing them would run their clean-up twice."""
    _inherited.extend(scopes.live)
    scopes.live.clear()
    open_subscriptions.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_streams)


def _cut_after(seconds: float, scope: Scope) -> None:
    loop, error = scope.stream.loop, ShutdownError(ShutdownError.public_message)
    with suppress(RuntimeError):  # The loop is closed.
        loop.call_soon_threadsafe(loop.call_later, seconds, scope.stop, Stop(Outcome("failed", error)))


async def end_response(subscription: Subscription) -> None:
    """Leave a stream. Once the server is ending, keep it waiting for a reply that goes on unread."""
    await subscription.aclose()
    if subscription.scope.phase is not Phase.FINISHED and _is_ending():
        await subscription.scope.wait()


def _stalled_readers() -> set[Subscription]:
    """The readers that have not taken the end of their reply."""
    return {reader for reader in [*open_subscriptions] if reader.scope.phase is Phase.FINISHED}


def _end_stalled_response(reader: Subscription) -> None:
    if reader in open_subscriptions and reader.end_response is not None:
        reader.end_response()


async def shutdown(timeout: float = SAVE_TIMEOUT) -> None:
    """Give this event loop's replies the grace time, cut those that are left, and wait for the saves.

    Neither the grace time nor the wait for `on_end` lasts longer than `timeout` seconds.
    """
    loop = asyncio.get_running_loop()
    grace = min(timeout, GRACE if _signal_grace is None else _signal_grace)
    due: dict[Scope, float] = {}

    def include(scope: Scope) -> None:
        if scope.stream.loop is loop:
            due[scope] = loop.time() + grace + deadlines.CLEAN_UP + timeout
            _cut_after(grace, scope)

    for scope in [*scopes.live]:
        include(scope)
    if any(scope.stream.awaits_caller() for scope in due):
        return
    scopes.on_start.append(include)
    try:
        while due:
            scope = next(iter(due))
            await asyncio.wait([scope.stream.supervisor], timeout=due.pop(scope) - loop.time())
            if scope.phase is not Phase.FINISHED:
                logger.warning("A reply was not saved within %g seconds of the shutdown", timeout)
    finally:
        scopes.on_start.remove(include)
    for reader in _stalled_readers():
        if reader.scope.stream.loop is loop:
            loop.call_later(STALL_TIMEOUT, _end_stalled_response, reader)


class _SignalHandler:
    """Wraps the server's handler for one signal."""

    def __init__(self, server: Callable[[int, FrameType | None], object]) -> None:
        self._server, self.was_called = server, False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if (grace := _signal_grace) is None or _is_ending():
            self._server(number, frame)
            return
        self.was_called, is_held = True, _has_unread_replies()
        # The listeners are looked for now, because the server is about to close them.
        start_thread(
            partial(_end_replies, grace, number if is_held else None, listening_addresses()), "uimessage exit"
        )
        if not is_held:
            self._server(number, frame)


def _handlers() -> list[object]:
    return [signal.getsignal(number) for number in SIGNALS]


def _is_ending() -> bool:
    """Whether a signal has come, and the server that it was for has not yet taken its handlers away."""
    return any(isinstance(each, _SignalHandler) and each.was_called for each in _handlers())


def _has_unread_replies() -> bool:
    sent = {reader.scope for reader in [*open_subscriptions] if reader.end_response is not None}
    unread = (scope for scope in [*scopes.live] if scope not in sent and not _ends_with_its_reader(scope))
    return any(scope.stream.loop.is_running() for scope in unread)


def _ends_with_its_reader(nested: Scope) -> bool:
    is_read = nested.reader is not None and not nested.reader.done()
    return is_read and nested.settings.finish_timeout is None


def _end_replies(grace: float, held_signal: int | None, addresses: set[object]) -> None:
    """Cut the replies after the grace time, and pass on a held signal.

    This has a thread of its own, since there may be many loops.
    """
    scopes.on_start.append(cut := partial(_cut_after, grace))
    for scope in [*scopes.live]:
        cut(scope)
    if held_signal is not None:
        deadline = time.monotonic() + grace + deadlines.CLEAN_UP + SAVE_TIMEOUT
        while _has_unread_replies() and time.monotonic() < deadline:
            time.sleep(0.05)
        if _is_ending():
            os.kill(os.getpid(), held_signal)
    while _is_ending():
        stalled = _stalled_readers()
        time.sleep(STALL_TIMEOUT)
        if stalled & _stalled_readers():
            hang_up_on_stalled_peers(addresses)
    scopes.on_start.remove(cut)


def at_exit(hook: Callable[[], None]) -> None:
    """Have a function called as the process ends, while an `on_end` can still use worker threads."""
    # `atexit` is too late for that. These hooks run in reverse, so ours come before the thread pools'.
    threading._register_atexit(hook)  # type: ignore[attr-defined]  # noqa: SLF001


def _finish_stopped_loops() -> None:
    """Run on the loops that a server stopped at a signal with replies still live, as granian does."""
    for loop in {scope.stream.loop for scope in [*scopes.live]} if _is_ending() else ():
        if not (loop.is_running() or loop.is_closed()):
            loop.run_until_complete(shutdown())


at_exit(_finish_stopped_loops)


def watch_signals() -> None:
    """Wrap the server's signal handlers. With none, there is no graceful end to take part in."""
    # This runs for each request, and `signal.getsignal` raises and catches an exception at each call.
    if _signal_grace is None or not callable(server := _signal.getsignal(signal.SIGTERM)):
        return
    if isinstance(server, _SignalHandler):
        return
    if threading.current_thread() is not threading.main_thread():
        with suppress(RuntimeError):  # The main thread is busy, and has been asked many times.
            _core.call_in_main_thread(_install)
    else:
        _install()


scopes.on_start.append(lambda _: watch_signals())


def _install() -> None:
    for number, server in zip(SIGNALS, _handlers(), strict=True):
        if (
            callable(server)
            and not isinstance(server, _SignalHandler)
            and server is not signal.default_int_handler
        ):
            signal.signal(number, _SignalHandler(server))


def abort_on_sigterm(grace: float | None = GRACE) -> None:
    """Cut and save the replies that are still live `grace` seconds after SIGTERM or SIGINT.

    Streams do that by themselves, so call it only to change the time. With `None` the signals are left to
    the server.
    """
    global _signal_grace
    _signal_grace = grace
    watch_signals()
