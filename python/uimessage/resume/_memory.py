"""The live streams of one process."""

from collections.abc import AsyncIterator

from uimessage.resume._recording import Recording


class MemoryStore:
    """Keeps a stream while it is live. Only its own process can resume or stop it."""

    def __init__(self) -> None:
        self._recordings: dict[str, Recording] = {}

    async def _claim(self, key: str, recording: Recording) -> bool:
        """Make this the key's live stream, unless it has one."""
        return self._recordings.setdefault(key, recording) is recording

    async def _release(self, key: str, recording: Recording) -> None:
        """The recording is complete, or its claim came to nothing."""
        if self._recordings.get(key) is recording:
            del self._recordings[key]

    def _local(self, key: str) -> Recording | None:
        """The key's live stream, if this process runs it."""
        return self._recordings.get(key)

    async def _replay(self, key: str) -> AsyncIterator[bytes] | None:
        """The replay of a stream that another process runs."""
        return None

    async def _stop(self, key: str) -> bool:
        """Abort the key's live stream, and wait until the key is free."""
        if (recording := self._recordings.get(key)) is None:
            return False
        (run := recording.stream._run).abort()
        if not run.awaits_caller():
            await recording.closed.wait()
        return True
