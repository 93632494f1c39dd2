"""`stream_text`: ask the model, run its tools, and ask again."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from uimessage import _core
from uimessage._messages.convert import aconvert_to_model_messages
from uimessage._models.approvals import Approvals
from uimessage._models.model_stream import ModelStream
from uimessage._models.relay import Relay, Response
from uimessage._models.tool import Tool
from uimessage._models.tool_calls import Accepted, Toolbox, definitions
from uimessage.types import FinishReason, Messages, ModelMessage

CUT_OFF = "The tool was not run, because the model did not finish its reply."


class LanguageModel(Protocol):
    """What `stream_text` needs of a model."""

    @property
    def format(self) -> str:
        """The wire format of its tools and its responses, such as `openai-chat`."""

    def respond(
        self, messages: Sequence[ModelMessage], tools: Sequence[Mapping[str, Any]]
    ) -> AbstractAsyncContextManager[Response]:
        """Make one request on entering, and release its connection on leaving."""


def stream_text(
    model: LanguageModel,
    model_messages_or_prompt: Messages,
    *,
    system: str | None = None,
    tools: Mapping[str, Tool] | None = None,
    max_steps: int = 10,
    context: object = None,
    approvals: Approvals | None = None,
) -> ModelStream:
    """A model's reply, with its tools run between up to `max_steps` requests. It starts when it is read.

    A `str` is always the user's prompt; pass messages as a list or as JSON bytes. The reply ends early
    when a call waits for the browser or for an approval. Decisions at the end of the messages are
    carried out first.
    """
    if not hasattr(model, "respond"):
        raise TypeError(
            f"expected a model, such as openai_chat.Model(client, name), not {type(model).__name__}"
        )
    if max_steps < 1:
        raise ValueError("max_steps is at least 1")
    given = model_messages_or_prompt
    history = _core.load_model_messages(
        [{"role": "user", "content": given}] if isinstance(given, str) else given
    )
    if system is not None:
        history.insert(0, {"role": "system", "content": system})
    if not isinstance(tools, Mapping | None):
        raise TypeError('tools maps names to tools, as in {"weather": weather}')
    named = dict(tools or {})
    described = definitions(model.format, named, approvals)

    async def work(relay: Relay) -> FinishReason:
        toolbox = Toolbox(named, context, approvals, relay)
        loop = _Loop(history, named, relay, toolbox)
        try:
            if not await loop.resume():
                return "tool-calls"
            for steps_left in reversed(range(max_steps)):
                reason, goes_on = await loop.step(model, described)
                if not (goes_on and steps_left):
                    break
                await loop.remember()
        finally:
            toolbox.interrupt()  # Before a failure's `error` chunk, at which the browser hangs up.
        return reason

    return ModelStream(model.format, work, has_next_step=True)


class _Loop:
    """The model sees each step as later requests will: as the conversion of what was streamed."""

    def __init__(
        self, history: list[ModelMessage], tools: Mapping[str, Tool], relay: Relay, toolbox: Toolbox
    ) -> None:
        self._history, self._tools, self._relay, self._toolbox = history, tools, relay, toolbox
        self._carried: set[str] = set()
        """Calls from the history that the transcript repeats, so that it has a place for their results."""

    def _carry(self, *states: str) -> list["_core.OpenCall"]:
        calls = [item for item in _core.open_calls(self._history) if item["state"] in states]
        self._carried = {item["call"]["toolCallId"] for item in calls}
        for item in calls:
            self._relay.reply.note(item["call"])
        return calls

    async def resume(self) -> bool:
        """Finish what the last request left open, and say whether the model can go on."""
        open_calls = _core.open_calls(self._history)
        if not self._relay.is_continuation:
            # The stream was not given the message that holds these calls, and their results need parts.
            for item in open_calls:
                if item["state"] in ("approved", "denied", "hosted"):
                    self._relay.reply.write(item["call"])
            self._relay.reply.take_transcript()
        if not self._carry("approved", "denied"):
            return True
        goes_on = await self._toolbox.resume(open_calls)
        if goes_on:
            await self.remember()
        return goes_on

    async def step(
        self, model: LanguageModel, tools: Sequence[Mapping[str, Any]]
    ) -> tuple[FinishReason, bool]:
        """One request and its tools. Gives why the model stopped, and whether to ask it again."""
        relay, toolbox = self._relay, self._toolbox
        calls: list[Accepted | None] = []
        self._carry("hosted")
        reason: FinishReason = "error"
        try:
            async with model.respond(self._history, tools) as response:
                reason = await relay.read(
                    response, lambda call: calls.append(toolbox.announce(call)), [*self._carried]
                )
        finally:
            accepted, is_whole = (
                [call for call in calls if call is not None],
                reason in ("stop", "tool-calls"),
            )
            # Left open, a call would look like one that waits for the browser's output.
            for call in () if is_whole else accepted:
                toolbox.fail(call.call, CUT_OFF)
        goes_on = (
            is_whole and await toolbox.settle(accepted) and (bool(calls) or relay.reply.report()["paused"])
        )
        relay.finish_step()
        return reason, goes_on

    async def remember(self) -> None:
        """Add to the history what has been streamed since the last time."""
        added: list[Any] = await aconvert_to_model_messages(
            [self._relay.reply.take_transcript()], tools=self._tools
        )
        if self._carried:
            added[0]["content"] = [part for part in added[0]["content"] if part["type"] != "tool-call"]
        self._history += [message for message in added if message["content"]]
