"""Reads a source through transforms."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack
from inspect import iscoroutine
from traceback import walk_tb
from types import FrameType
from typing import Any, Protocol, TypeAlias

from uimessage import _core
from uimessage._awaiting import close
from uimessage._hook_error import HookError
from uimessage._streams import reading
from uimessage._streams.events import Outcome
from uimessage._streams.scope import Phase, Scope, Source
from uimessage._streams.sources import ChunkSource
from uimessage._streams.ui_stream import make_settings
from uimessage.types import UIMessageChunk

Transform: TypeAlias = Callable[[AsyncIterator[UIMessageChunk]], AsyncIterable[Any]]
"""Takes the chunks of one reply, and gives the chunks to send and save in their place."""


def checked_transforms(given: Transform | Sequence[Transform]) -> Sequence[Transform]:
    transforms = [given] if callable(given) else list(given)
    for index, transform in enumerate(transforms):
        if not callable(transform):
            raise TypeError(f"transform[{index}] must be a function, not {type(transform).__name__}")
    return transforms


class Transformable(Source, Protocol):
    """A source that counts the transforms behind it as part of its reply."""

    def limit_time(self, scope: Scope) -> None:
        """Stop this scope when the reply's time is up."""

    def note_failure(self, error: Exception) -> None:
        """Record why the source is about to be stopped."""


class TransformedSource:
    """A source that runs as a nested stream, whose chunks reach the reply only through the transforms.

    So a result that a sync tool gives after a stop passes through them too, and a call has passed through
    them before its tool starts.
    """

    def __init__(self, source: Transformable, transforms: Sequence[Transform]) -> None:
        self._source, self._transforms = source, transforms

    async def feed(self, scope: Scope) -> None:
        self._source.limit_time(scope)
        # The reply's own limits decide. These only must not be lower.
        limits = scope.root.settings
        settings = make_settings(
            max_unsent_bytes=max(limits.max_unsent_bytes, _core.EVENT_BYTES),
            max_reply_bytes=max(limits.max_reply_bytes, _core.REPLY_BYTES),
        )
        settings.add_start = False
        subscription = reading.Subscription(nested := Scope(self._source, settings))
        async with AsyncExitStack() as stack:
            stack.push_async_callback(subscription.aclose)
            try:
                await self._send(reading.chunks(subscription), scope, stack)
            except Exception as error:
                self._source.note_failure(error)
                raise
        if nested.outcome.status == "failed":
            for each in scope.lineage():  # A transform may have changed or dropped the `error` chunk.
                each.outcome = nested.outcome
        elif scope.phase is Phase.RUNNING:
            scope.declare(nested.outcome if nested.outcome.status == "aborted" else Outcome("completed"))

    async def _send(self, chunks: AsyncIterator[Any], scope: Scope, stack: AsyncExitStack) -> None:
        frames: dict[FrameType | None, int] = {}
        stack.callback(frames.clear)  # A finished frame can lead back to this one, which makes a cycle.
        stack.push_async_callback(_close_idle, chunks)
        for index, transform in enumerate(self._transforms):
            try:
                chunks = aiter(_checked(transform(chunks)))
            except Exception as error:
                raise HookError(self._name(index), error) from error
            stack.push_async_callback(_close_idle, chunks)
            frames.setdefault(getattr(chunks, "ag_frame", None), index)
        try:
            await ChunkSource(chunks).feed(scope)
        except _core.LimitError:
            raise
        except Exception as error:
            # An exception passes through every later transform, so the innermost one is its origin.
            passed = [frames[frame] for frame, _ in walk_tb(error.__traceback__) if frame in frames]
            suspects = passed[-1:] or range(len(self._transforms))
            raise HookError(" or ".join(map(self._name, suspects)), error) from error

    def _name(self, index: int) -> str:
        transform = self._transforms[index]
        function = getattr(transform, "func", transform)
        return f"transform[{index}] ({getattr(function, '__name__', type(function).__name__)})"

    async def aclose(self) -> None:
        await self._source.aclose()


async def _close_idle(chunks: object) -> None:
    """Close a generator, unless a transform's own task is in the middle of reading it."""
    if not getattr(chunks, "ag_running", False):
        await close(chunks)


def _checked(result: object) -> AsyncIterable[Any]:
    if isinstance(result, AsyncIterable):
        return result
    if iscoroutine(result):
        result.close()
    raise TypeError(f"it gave a {type(result).__name__}; write it as an `async def` that yields chunks")
