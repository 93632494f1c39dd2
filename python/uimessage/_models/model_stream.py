"""A model's reply before it is read, and the UI message stream that reads it."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeAlias, Unpack

from uimessage import _core
from uimessage._awaiting import iterating, resolved
from uimessage._models.relay import Meter, Relay, Response
from uimessage._models.usage import Step, Usage, total
from uimessage._streams.events import MASKED_ERROR, log_and_mask
from uimessage._streams.stream import StreamOptions, UIMessageStream, create_ui_message_stream
from uimessage._streams.writer import UIMessageStreamWriter
from uimessage.types import FinishReason, UIMessageChunk

EventSource: TypeAlias = AsyncIterable[object] | bytes | str | list[Any]


class ModelStream:
    """A model's reply. It calls nothing until it is read, which happens once.

    Pass it to `to_ui_message_stream`, or iterate over its chunks; a failure is then raised.
    """

    __slots__ = ("__weakref__", "_format", "_has_next_step", "_meter", "_source", "_work")

    def __init__(
        self,
        format: str,
        work: Callable[[Relay], Awaitable[FinishReason]],
        *,
        source: object = None,
        has_next_step: bool = False,
    ) -> None:
        self._format, self._source, self._has_next_step = format, source, has_next_step
        self._work: Callable[[Relay], Awaitable[FinishReason]] | None = work
        self._meter = Meter()

    @property
    def steps(self) -> list[Step]:
        """Each request so far, with the one under way."""
        return self._meter.steps()

    @property
    def usage(self) -> Usage:
        """The sum over the steps so far."""
        return total(self.steps)

    async def __aiter__(self) -> AsyncGenerator[UIMessageChunk, None]:
        def on_error(error: BaseException) -> str:
            # A tool's failure is logged as ever. The reply's own is the caller's to report.
            return MASKED_ERROR if error is stream._run.outcome.error else log_and_mask(error)

        stream = to_ui_message_stream(self, on_error=on_error)
        async with iterating(stream) as chunks:
            async for chunk in chunks:
                if chunk["type"] != "error":
                    yield chunk
        if (error := stream._run.outcome.error) is not None:
            raise error

    async def aclose(self) -> None:
        """Close the source that `from_stream` was given. A UI message stream does this itself."""
        source, self._source = self._source, None
        # The vendors' SDKs call it `close`.
        if (close := getattr(source, "aclose", None) or getattr(source, "close", None)) is not None:
            await resolved(close())


def to_ui_message_stream(
    model_stream: ModelStream,
    *,
    send_start: bool = True,
    send_finish: bool = True,
    send_reasoning: bool = True,
    send_sources: bool = True,
    message_metadata: Callable[[Mapping[str, Any]], object] | Mapping[str, Any] | None = None,
    **stream_options: Unpack[StreamOptions],
) -> UIMessageStream:
    """Make a UI message stream of a model's reply. `stream_options` go to `create_ui_message_stream`.

    `message_metadata` is a dict to send at the start, or a function that returns metadata or `None` for
    `{"type": "start"}`, `{"type": "finish-step", "finishReason", "usage"}` and
    `{"type": "finish", "finishReason", "totalUsage"}`. The outcome is `completed` when the model
    finished, and `failed` on a `ProviderError`.
    """
    if not isinstance(model_stream, ModelStream):
        raise TypeError(
            f"expected what stream_text or from_stream returns, not {type(model_stream).__name__}"
        )
    if (work := model_stream._work) is None:
        raise _core.UIMessageError("a ModelStream is read once; create another")

    def metadata(event: Mapping[str, Any]) -> object:
        if callable(message_metadata):
            return message_metadata(event)
        return message_metadata if event["type"] == "start" else None

    async def execute(writer: UIMessageStreamWriter) -> None:
        reply = _core.Reply(
            model_stream._format,
            writer._inlet,
            send_reasoning=send_reasoning,
            send_sources=send_sources,
            keep_transcript=model_stream._has_next_step,
        )
        relay = Relay(reply, writer, model_stream._meter, None if message_metadata is None else metadata)
        relay.mark({"type": "start"}, send=send_start)
        reason = await work(relay)
        facts = {} if message_metadata is None else {"totalUsage": model_stream.usage}
        relay.mark({"type": "finish", "finishReason": reason}, send=send_finish, **facts)
        writer.set_outcome("completed")

    stream = create_ui_message_stream(execute, **stream_options)
    model_stream._work = None
    if not send_start:
        stream._run.omit_start()
    if model_stream._source is not None:
        stream._run.owned[model_stream] = model_stream
    return stream


def from_stream(format: str, source: EventSource) -> ModelStream:
    """The reply in one response that the caller has opened."""
    if isinstance(source, AsyncIterable):
        pieces = source
    elif isinstance(source, bytes | str | list):
        pieces = _flow(source if isinstance(source, list) else [source])
    else:
        raise TypeError(f"expected an async iterable of bytes or events, not {type(source).__name__}")

    async def work(relay: Relay) -> FinishReason:
        reason = await relay.read(Response(pieces), relay.reply.write)
        relay.finish_step()
        return reason

    return ModelStream(format, work, source=pieces)


async def _flow(pieces: Iterable[object]) -> AsyncGenerator[object, None]:
    for piece in pieces:
        yield piece
