"""When a scope's `on_checkpoint` is called: at an interval, and whenever a tool asks."""

import asyncio
from collections.abc import Callable
from functools import partial

from uimessage._streams.callbacks import Callbacks
from uimessage._streams.stream import Stream


class Checkpoints:
    """Queues the checkpoints of one running scope."""

    __slots__ = ("_callbacks", "_interval", "_on_failure", "_revision", "_stream", "_timer")

    def __init__(
        self,
        stream: Stream,
        callbacks: Callbacks,
        interval: float,
        on_failure: Callable[[BaseException], None],
    ) -> None:
        self._stream, self._callbacks, self._interval = stream, callbacks, interval
        self._on_failure = on_failure
        self._revision = stream.channel.revision
        """That of the message which was saved last."""
        self._timer = stream.loop.call_later(interval, self._tick)

    async def save(self) -> None:
        """Wait until `on_checkpoint` has had the message as it is now."""
        self._stream.submit(partial(self._save, saved := asyncio.Event()))
        await saved.wait()

    def close(self) -> None:
        """Start no more calls, not even those that are waiting their turn."""
        self._timer.cancel()

    def _tick(self) -> None:
        self._timer = self._stream.loop.call_later(self._interval, self._tick)
        self._stream.submit(partial(self._save, None))

    async def _save(self, saved: asyncio.Event | None) -> None:
        before, self._revision = self._revision, self._stream.channel.revision
        is_due = not self._timer.cancelled() and (saved is not None or before != self._revision)
        if is_due and (failure := await self._callbacks.checkpoint(is_periodic=saved is None)):
            self._on_failure(failure)
        if saved is not None:
            saved.set()
