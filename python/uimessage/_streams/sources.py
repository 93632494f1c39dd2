"""The sources that a writer can merge: any async iterable of chunks, and the bytes of another stream."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from typing import Any, TypeAlias

from uimessage import _core
from uimessage._awaiting import close, iterating, resolved
from uimessage._streams.scope import Scope, Source
from uimessage.types import UIMessageChunk

ChunkHook: TypeAlias = Callable[[Any], object]


def as_source(chunks: AsyncIterable[object]) -> Source | Scope:
    """Give what a scope merges for an iterable. Our own have a way in that makes no object of a chunk."""
    direct: Callable[[], Source | Scope] | None = getattr(chunks, "__ui_source__", None)
    return ChunkSource(chunks) if direct is None else direct()


class ChunkSource:
    """Any async iterable of chunks, as a source."""

    def __init__(self, chunks: AsyncIterable[object]) -> None:
        self._chunks = chunks

    async def feed(self, scope: Scope) -> None:
        await _write_all(self._chunks, scope.inlet.fork(), scope)

    async def aclose(self) -> None:
        await close(self._chunks)


async def _write_all(source: AsyncIterable[object], inlet: _core.Inlet, scope: Scope) -> None:
    try:
        async with iterating(source) as chunks:
            async for chunk in chunks:
                try:
                    if inlet.send(chunk):
                        await scope.drain()
                except _core.ValidationError:
                    refuse_bytes(chunk)
                    # pydantic-ai ends its chunks with an object that stands for `[DONE]`.
                    if getattr(chunk, "type", None) != "done":
                        raise
    except Exception:
        inlet.end_source(has_failed=True)
        raise
    inlet.end_source(has_failed=False)


def refuse_bytes(chunk: object) -> None:
    """Raise an error that says what to do, if a chunk that was refused is bytes or text."""
    if isinstance(chunk, bytes | bytearray | memoryview | str):
        kind = type(chunk).__name__
        raise _core.ValidationError(f"expected a chunk, got {kind}; wrap server-sent events in from_sse")


class SSESource:
    """What `from_sse` returns: a source for `writer.merge`, and an async iterable of chunks."""

    def __init__(
        self, pieces: AsyncIterable[bytes | str], upstream: _core.Upstream, transform: ChunkHook | None
    ) -> None:
        self._pieces, self._upstream, self._transform = pieces, upstream, transform

    def __aiter__(self) -> AsyncGenerator[UIMessageChunk, None]:
        return self._relay(None, None)

    def __ui_source__(self) -> Source:
        return self

    async def feed(self, scope: Scope) -> None:
        inlet = scope.inlet.fork()
        await _write_all(self._relay(inlet, scope.drain), inlet, scope)

    async def aclose(self) -> None:
        await close(self._pieces)

    async def _relay(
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


def from_sse(
    byte_stream: AsyncIterable[bytes | str],
    *,
    transform: ChunkHook | None = None,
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
