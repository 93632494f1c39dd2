"""All that a live stream has sent, kept in the process that runs it."""

import asyncio
from collections.abc import AsyncGenerator

from uimessage import _core
from uimessage._streams.stream import UIMessageStream

BATCH_BYTES = 256 << 10


def batch(pieces: list[bytes], start: int) -> tuple[bytes, int]:
    """Pieces from `start` on, joined up to about `BATCH_BYTES`, and the position after them."""
    end, size = start, 0
    while end < len(pieces) and size < BATCH_BYTES:
        size += len(pieces[end])
        end += 1
    return b"".join(pieces[start:end]), end


class Recording:
    __slots__ = ("_changed", "_follow", "closed", "live", "replay", "stream")

    def __init__(self, stream: UIMessageStream) -> None:
        self.stream = stream
        self.live: list[bytes] = []
        """What the first reader gets: pieces of whole events, without `[DONE]`."""
        self.replay = self.live
        """What a later reader gets. For a continuation, it first rebuilds the message."""
        self.closed = asyncio.Event()
        """`on_end` has run and the id is free again, so a reader may be told that the stream is over."""
        self._changed = asyncio.Event()
        self._follow = None
        settings, channel = stream._run.settings, stream._run.channel
        if settings.originals and channel.is_continuation:
            replay = _core.Replay(settings.originals[-1], channel.message_id, settings.client_version)
            self.replay, self._follow = [replay.take_opening()], replay.follow

    def append(self, piece: bytes) -> None:
        self.live.append(piece)
        if self._follow is not None:
            self.replay.append(self._follow(piece))
        self._changed.set()

    def close(self) -> None:
        self.closed.set()
        self._changed.set()

    async def until_saved(self, _: object) -> None:
        """A reader's `on_end`. A shutdown aborts readers too, and a server exits when its responses end."""
        if self.stream._run.channel.is_aborted:
            await self.closed.wait()

    async def read(self, pieces: list[bytes]) -> AsyncGenerator[bytes, None]:
        """`live` or `replay` from the start, and then as it grows."""
        position = 0
        while position < len(pieces) or not self.closed.is_set():
            if position < len(pieces):
                data, position = batch(pieces, position)
                yield data
            else:
                self._changed.clear()
                await self._changed.wait()
        yield _core.DONE
