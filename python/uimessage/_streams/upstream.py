"""The bytes of another server's UI message stream as a source."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from typing import Any, TypeAlias

from uimessage import _core
from uimessage._awaiting import close, iterating, resolved
from uimessage.types import UIMessageChunk

Transform: TypeAlias = Callable[[Any], object]


class SSESource:
    """What `from_sse` returns: a source for `writer.merge`, and an async iterable of chunks."""

    def __init__(
        self, pieces: AsyncIterable[bytes | str], upstream: _core.Upstream, transform: Transform | None
    ) -> None:
        self._pieces, self._upstream, self._transform = pieces, upstream, transform

    def __aiter__(self) -> AsyncGenerator[UIMessageChunk, None]:
        return self.relay(None, None)

    async def aclose(self) -> None:
        await close(self._pieces)

    async def relay(
        self, inlet: _core.Inlet | None, drain: Callable[[], Awaitable[None]] | None
    ) -> AsyncGenerator[Any, None]:
        """Send chunks to `inlet` in Rust, and yield those that had to pass through Python."""
        upstream, transform = self._upstream, self._transform
        async with iterating(self._pieces) as pieces:
            more = True
            while more:
                try:
                    upstream.push(await pieces.__anext__())
                except StopAsyncIteration:
                    upstream.close()
                    more = False
                while (seen := upstream.advance(inlet)) is not None:
                    for chunk, wanted in seen:
                        result = await resolved(transform(chunk)) if wanted and transform else chunk
                        if result is not None:
                            yield result
                    if drain and not seen:
                        await drain()
        upstream.check_ended()


def refuse_bytes(chunk: object) -> None:
    """Say what to do about a source that gave bytes or text, where a chunk was refused."""
    if isinstance(chunk, bytes | bytearray | memoryview | str):
        kind = type(chunk).__name__
        raise _core.ValidationError(f"expected a chunk, got {kind}; wrap server-sent events in from_sse")


def from_sse(
    byte_stream: AsyncIterable[bytes | str],
    *,
    transform: Transform | None = None,
    types: Iterable[str] | None = None,
    max_event_bytes: int = _core.EVENT_BYTES,
) -> SSESource:
    """Make a source for `writer.merge` of an upstream UI message stream. Its chunks stay in Rust.

    Chunks of the given `types` (all, if none are named; `data-*` names every data chunk) become dicts
    for `transform`, which may be async and returns the chunk, another or `None`. An upstream that stops
    without `finish`, `abort`, `error` or `[DONE]` has failed.
    """
    named = [types] if isinstance(types, str) else list(types or ())
    wanted = [] if transform is None else named or None
    return SSESource(byte_stream, _core.Upstream(wanted, max_event_bytes), transform)
