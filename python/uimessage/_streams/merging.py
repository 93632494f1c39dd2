"""How each kind of source gets into a stream."""

import asyncio
from collections.abc import AsyncIterable

from uimessage import _core
from uimessage._awaiting import iterating
from uimessage._streams.run import Run
from uimessage._streams.upstream import SSESource, refuse_bytes


def merge(run: Run, source: AsyncIterable[object]) -> None:
    if isinstance(inner := getattr(source, "_run", None), Run):
        inner.claim(run)
        run.adopt(inner, _follow)
    else:
        run.adopt(source, _pump)


async def _pump(run: Run, source: AsyncIterable[object]) -> None:
    channel, inlet = run.channel, run.channel.inlet()
    if isinstance(source, SSESource):
        source = source.relay(inlet, run.drain)
    async with iterating(source) as chunks:
        async for chunk in chunks:
            try:
                inlet.write(chunk)
            except _core.ValidationError:
                refuse_bytes(chunk)
                # pydantic-ai ends its chunks with an object that stands for `[DONE]`.
                if getattr(chunk, "type", None) != "done":
                    raise
            if channel.behind:
                await run.drain()


async def _follow(run: Run, inner: Run) -> None:
    """A merged stream writes straight into the outer channel, so there is only its end to wait for."""
    try:
        await asyncio.shield(inner.start())
    finally:
        if run.channel.is_aborted:
            inner.abort()
        await inner.aclose()
