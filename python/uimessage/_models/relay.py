"""Carries a provider's responses into a UI message stream, one step for each."""

from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from uimessage import _core
from uimessage._awaiting import close
from uimessage._models.usage import Step, Usage
from uimessage._streams.writer import UIMessageStreamWriter
from uimessage.types import FinishReason

Chunk: TypeAlias = dict[str, Any]


class Response(NamedTuple):
    """A provider's answer to one request."""

    pieces: AsyncIterable[object]
    """Server-sent events as bytes in any split, or one event at a time as an SDK's object or a dict."""
    request_id: str | None = None


def provider_error(cause: Exception) -> _core.ProviderError:
    """One error for whatever a vendor's client or its connection raises."""
    status = getattr(cause, "status_code", None) or getattr(
        getattr(cause, "response", None), "status_code", None
    )
    # An error in mid-stream comes with the status of a response that began well.
    status = status if isinstance(status, int) and status >= 300 else None
    body = getattr(cause, "body", None)
    details = body.get("error", body) if isinstance(body, dict) else None
    code = (details.get("code") or details.get("type")) if isinstance(details, dict) else None
    what = f"answered with status {status}" if status else "or the connection to it failed"
    error = _core.ProviderError(f"the provider {what} ({type(cause).__name__})")
    error.status, error.code, error.reason = status, None if code is None else str(code), str(error)
    return error


def _as_sse(event: object) -> bytes | bytearray | memoryview | str:
    if isinstance(event, bytes | bytearray | memoryview | str):
        return event
    # OpenAI's `chat.completions.stream` wraps each chunk in an event.
    if getattr(event, "type", None) == "chunk":
        event = getattr(event, "chunk", event)
    if hasattr(event, "model_dump"):
        # The SDKs build their objects unchecked, so a dialect's fields may not have the declared types.
        event = event.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    return b"data: %s\n\n" % _core.dumps(event)


class Meter:
    """The steps of a reply, with the one under way."""

    __slots__ = ("_done", "_live")

    def __init__(self) -> None:
        self._done: list[Step] = []
        self._live: tuple[_core.Reply, str | None] | None = None

    def steps(self) -> list[Step]:
        if self._live is None:
            return [*self._done]
        report, request_id = self._live[0].report(), self._live[1]
        usage, response_id = Usage(*report["usage"]), report["id"]
        step = Step(usage, report["model"], request_id or response_id, response_id, report["finish_reason"])
        return [*self._done, step]

    def follow(self, live: tuple[_core.Reply, str | None] | None) -> None:
        self._done, self._live = self.steps(), live


class Relay:
    def __init__(
        self,
        reply: _core.Reply,
        writer: UIMessageStreamWriter,
        meter: Meter,
        message_metadata: Callable[[Mapping[str, Any]], object] | None,
    ) -> None:
        self.reply, self.writer, self._meter, self._message_metadata = reply, writer, meter, message_metadata

    @property
    def is_continuation(self) -> bool:
        return self.writer._run.channel.is_continuation

    async def read(
        self, response: Response, on_call: Callable[[Chunk], object], hosted_calls: Sequence[str] = ()
    ) -> FinishReason:
        """Send a response, all but its calls, which go to `on_call`. It is read to its very end."""
        reply, pieces = self.reply, aiter(response.pieces)
        reply.begin(hosted_calls)
        self._meter.follow((reply, response.request_id))
        feed, next_piece = reply.feed, pieces.__anext__
        try:
            while True:
                try:
                    piece = await next_piece()
                except StopAsyncIteration:
                    break
                except Exception as cause:
                    if reply.report()["finish_reason"] is None:
                        raise provider_error(cause) from cause
                    break  # The model had finished, so nothing is missing.
                if (calls := feed(piece if type(piece) is bytes else _as_sse(piece))) is not None:
                    await self._attend(calls, on_call)
            reply.close()
            await self._attend(feed(b""), on_call)
        except _core.ProviderError:
            reply.abandon()
            raise
        finally:
            self._meter.follow(None)
            await close(pieces)
        return reply.report()["finish_reason"] or "other"

    async def _attend(self, calls: list[Chunk] | None, on_call: Callable[[Chunk], object]) -> None:
        while calls is not None:
            for call in calls:
                on_call(call)
            await self.writer.drain()
            calls = self.reply.feed(b"")

    def finish_step(self) -> None:
        self.reply.write({"type": "finish-step"})
        if self._message_metadata is not None:
            step = self._meter.steps()[-1]
            self.mark({"type": "finish-step"}, send=False, finishReason=step.finish_reason, usage=step.usage)

    def mark(self, chunk: Chunk, *, send: bool, **facts: object) -> None:
        """Send a chunk with the metadata that the application has for it, or else the metadata alone."""
        metadata = self._message_metadata and self._message_metadata(chunk | facts)
        if send:
            self.writer._inlet.write(chunk | {"messageMetadata": metadata} if metadata is not None else chunk)
        elif metadata is not None:
            self.writer.write({"type": "message-metadata", "messageMetadata": metadata})
