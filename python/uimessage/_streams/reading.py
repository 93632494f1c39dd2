"""The reader's end of a stream: bytes or chunks, with keep-alive, closing the stream when it leaves."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Awaitable
from contextlib import suppress
from typing import Generic, TypeVar

from uimessage import _core
from uimessage._streams.run import Run
from uimessage.types import UIMessageChunk

KEEP_ALIVE = b": keep-alive\n\n"

T = TypeVar("T")


class _Pulse:
    """Notices silence with one timer for the whole stream, which ticks twice in each interval."""

    __slots__ = ("_half", "_run", "_timer", "due", "heard")

    def __init__(self, interval: float | None, run: Run) -> None:
        self.heard, self.due = True, False
        self._half, self._run = (interval or 0) / 2, run
        self._timer = asyncio.get_running_loop().call_later(self._half, self._tick) if interval else None

    def _tick(self) -> None:
        self.due, self.heard = not self.heard, False
        if not self._run.finished:
            self._timer = asyncio.get_running_loop().call_later(self._half, self._tick)
        if self.due:
            self._run.channel.wake()

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()


async def pieces(run: Run, keep_alive: float | None, done: bytes | None) -> AsyncGenerator[bytes, None]:
    run.start()
    signal, take, until_bytes = (
        _core.Signal(asyncio.get_running_loop()),
        run.channel.take,
        run.channel.until_bytes,
    )
    pulse = _Pulse(keep_alive, run)
    try:
        while not run.left:
            if (piece := take()) is not None:
                pulse.heard = True
                yield piece
                if run.paused:
                    run.resume()
            elif run.finished:
                if done:
                    yield done
                return
            elif pulse.due and not pulse.heard:
                pulse.heard = True
                yield KEEP_ALIVE
            else:
                await until_bytes(signal)
    finally:
        pulse.stop()
        await run.aclose()


async def chunks(run: Run) -> AsyncGenerator[UIMessageChunk, None]:
    decoder, source = _core.SSEDecoder(max_event_bytes=sys.maxsize), pieces(run, None, None)
    try:
        async for piece in source:
            for chunk in decoder.feed(piece):
                yield chunk
        for chunk in decoder.close():
            yield chunk
    finally:
        await source.aclose()


class Reader(Generic[T]):
    """An async iterator whose `aclose` ends the stream even before the first read, as no generator's can."""

    __slots__ = ("_items", "_reply")

    def __init__(self, run: Run, items: AsyncGenerator[T, None]) -> None:
        self._reply, self._items = run, items

    def __aiter__(self) -> AsyncGenerator[T, None]:
        # A task that is cancelled in the body of its loop never comes back to the generator.
        with suppress(RuntimeError):
            if (task := asyncio.current_task()) is not None:
                self._reply.read_by(task)
        return self._items

    def __anext__(self) -> Awaitable[T]:
        return self._items.__anext__()

    async def aclose(self) -> None:
        await self._reply.aclose()
