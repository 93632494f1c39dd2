"""Streams for WSGI servers. They all run on one background event loop, so async clients can be shared."""

import asyncio
import concurrent.futures.thread  # noqa: F401
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Self, TypeVar

from uimessage._streams.live import shutdown
from uimessage._streams.run import Run

EXIT_TIMEOUT = 10.0

T = TypeVar("T")

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, because a forked worker does not inherit the thread."""


def _background_loop() -> asyncio.AbstractEventLoop:
    if (loop := _loops.get(os.getpid())) is not None:
        return loop
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="uimessage", daemon=True).start()
        return _loops[os.getpid()]


def _wait_for(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    if (loop := _background_loop()) is asyncio._get_running_loop():
        raise RuntimeError("sse_sync inside a stream would block every stream; use writer.merge or async for")
    return asyncio.run_coroutine_threadsafe(work(), loop).result()


def _save_live_streams() -> None:
    if (loop := _loops.get(os.getpid())) is not None:
        asyncio.run_coroutine_threadsafe(shutdown(EXIT_TIMEOUT), loop).result()


# `atexit` is too late: worker threads, which many an `on_end` needs, are refused by then. These hooks run
# in reverse, so this one comes before that of the thread pools, which were imported above.
threading._register_atexit(_save_live_streams)  # type: ignore[attr-defined]


class SyncReader:
    """A WSGI response body. The server calls `close`, which waits for `on_end`."""

    def __init__(self, run: Run, pieces: AsyncIterator[bytes]) -> None:
        self._run, self._pieces = run, pieces

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if (piece := _wait_for(self._next)) is None:
            raise StopIteration
        return piece

    async def _next(self) -> bytes | None:
        return await anext(self._pieces, None)

    def close(self) -> None:
        _wait_for(self._run.aclose)
