"""Starting, resuming and stopping streams by id and owner."""

import asyncio
import hashlib
import json
import sys
from collections.abc import AsyncIterator
from typing import TypeAlias, Unpack
from uuid import UUID

from uimessage import _core
from uimessage._streams import live
from uimessage._streams.events import logger
from uimessage._streams.stream import StreamOptions, UIMessageStream, check_stream, create_ui_message_stream
from uimessage._streams.upstream import from_sse
from uimessage.resume._memory import MemoryStore
from uimessage.resume._recording import Recording

Name: TypeAlias = str | int | UUID


class StreamInUseError(_core.UIMessageError):
    """`start` was given an id whose stream is still live."""


def _key(id: Name, owner: Name) -> str:
    """Each owner has ids of their own, so there is no check of ownership to get wrong."""
    if not (isinstance(id, Name) and isinstance(owner, Name)):
        raise TypeError("id and owner are each a str, an int or a UUID")
    return hashlib.sha256(json.dumps([str(owner), str(id)]).encode()).hexdigest()


def _reader(pieces: AsyncIterator[bytes], **options: Unpack[StreamOptions]) -> UIMessageStream:
    """One reader's own stream. Closing it leaves the recorded one alone."""
    options["max_unsent_bytes"] = sys.maxsize
    stream = create_ui_message_stream(
        lambda writer: writer.merge(from_sse(pieces, max_event_bytes=sys.maxsize)), **options
    )
    stream._run.omit_start()
    return stream


class ResumableStreams:
    """Runs streams to their end whoever reads them. `owner` is the user who may resume and stop one.

    A stream is recorded while it is live, and fails once it has sent `max_bytes`.
    """

    def __init__(self, store: MemoryStore | None = None, *, max_bytes: int = _core.EVENT_BYTES) -> None:
        if not isinstance(store, MemoryStore | None):
            raise TypeError(f"store is a MemoryStore or a RedisStore(url), not {type(store).__name__}")
        self._store = MemoryStore() if store is None else store
        self._max_bytes = max_bytes

    async def start(self, id: Name, stream: UIMessageStream, *, owner: Name) -> UIMessageStream:
        """Start the stream's work, and return the stream to send in its place.

        If the id's last stream is still live, it goes on; `stream` is left unread, and this raises
        `StreamInUseError`.
        """
        check_stream(stream)
        recording, started = Recording(stream), asyncio.get_running_loop().create_future()
        live.keep(asyncio.create_task(self._record(_key(id, owner), recording, started)), live.trailing)
        await started
        last = (stream._run.settings.originals or [])[-1:]
        return _reader(recording.read(recording.live), original_messages=last, on_end=recording.until_saved)

    async def resume(self, id: Name, *, owner: Name) -> UIMessageStream | None:
        """The stream from its start and then as it goes on; `None` if it is over, unknown or another's."""
        if (recording := self._store._local(key := _key(id, owner))) is not None:
            return _reader(recording.read(recording.replay), on_end=recording.until_saved)
        pieces = await self._store._replay(key)
        return None if pieces is None else _reader(pieces)

    async def stop(self, id: Name, *, owner: Name, timeout: float = 30.0) -> bool:
        """Abort the stream, and wait up to `timeout` seconds for its `on_end`. False if there is none."""
        key = _key(id, owner)
        try:
            async with asyncio.timeout(timeout):
                return await self._store._stop(key)
        except TimeoutError:
            logger.warning("A stopped stream had not finished on_end after %g seconds", timeout)
            return True

    async def _record(self, key: str, recording: Recording, started: asyncio.Future[None]) -> None:
        """In a task of its own from the claim on, so that a cancelled request leaves no id taken."""
        stream, room = recording.stream, self._max_bytes
        try:
            if not await self._store._claim(key, recording):
                raise StreamInUseError("this id has a live stream; `await stop(id, owner=owner)` first")
            pieces = stream.sse(keep_alive=None)
            if not started.done():
                started.set_result(None)
            async for piece in pieces:
                if piece != _core.DONE:
                    recording.append(piece)
                if 0 <= room < len(piece) and not stream._run.finished:
                    limit = f"a resumable stream has sent over {self._max_bytes} bytes; raise max_bytes"
                    stream._run.fail(_core.LimitError(limit))
                    stream.abort()
                room -= len(piece)
        except Exception as error:
            if started.done():
                logger.exception("A resumable stream failed")
            else:
                started.set_exception(error)
        finally:
            started.cancel()
            try:
                await self._store._release(key, recording)
            finally:
                recording.close()
