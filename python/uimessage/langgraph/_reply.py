"""The events of a graph as a reply."""

import asyncio
from collections.abc import AsyncIterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
)
from langchain_core.tools import ToolException
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from uimessage import _core
from uimessage._awaiting import iterating
from uimessage._models.model_stream import ModelStream
from uimessage._models.relay import Chunk, Relay
from uimessage._models.timeouts import DEFAULT_TIMEOUT, Timeout
from uimessage._streams.calls import checkpoint, declare_call, release_call
from uimessage._streams.events import log_and_mask
from uimessage._streams.settings import generate_id
from uimessage.langgraph._earlier import Earlier
from uimessage.langgraph._events import data_chunk, messages_in, output_of, unpack, whole
from uimessage.langgraph._message import GraphMessage, Namespace
from uimessage.langgraph._pauses import Pauses, call_chunk, open_calls
from uimessage.langgraph._refusals import FILE_REFUSED, is_about_a_file
from uimessage.langgraph._steps import Steps
from uimessage.types import FinishReason

ANSWER_TAG = "uimessage:answer"


def from_stream(events: AsyncIterable[Any], *, timeout: Timeout = DEFAULT_TIMEOUT) -> ModelStream:
    """Give the reply in `graph.astream(..., stream_mode=["messages", "updates", "custom"])`.

    Each AI message that the graph adds to its `messages` is a step, what a node writes to its stream writer
    is a data part, and an interrupt is a request for approval. Of the `timeout`, only `total` applies.
    """
    if not isinstance(events, AsyncIterable):
        raise TypeError(f"expected what graph.astream(...) returns, not {type(events).__name__}")
    return ModelStream(lambda relay: _GraphReply(relay).run(events), timeout, opened=events)


class _GraphReply:
    """Sends the events of one run of a graph.

    The `messages` mode tells of every model that runs, and `updates` of which messages count.
    """

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._scope = relay.scope
        self._write = relay.scope.inlet.write
        self._is_open = relay.scope.inlet.channel.is_open
        self._steps = Steps(relay)
        self._pauses = Pauses(relay.scope, self._steps)
        self._earlier = Earlier(relay.scope)
        self._messages: dict[str | None, GraphMessage] = {}
        self._emitted: dict[str | None, list[BaseMessage]] = {}
        """The ids in the `messages` mode, which are all new. Their pieces stand in if no update comes."""
        self._answered: dict[str, tuple[GraphMessage | None, object]] = {}
        """For each tool message that a call has got, the call's message and what it was told."""
        self._has_updates = False
        self._unshown_calls: dict[str, GraphMessage] = {}
        """The calls that are running while an old client waits for their message, by made-up ids."""

    async def run(self, events: AsyncIterable[Any]) -> FinishReason:
        try:
            self._pauses.confirm_decisions()
            await self._save_calls([*self._pauses.carried])
            async with iterating(events) as iterator:
                async for event in iterator:
                    await self._add(*unpack(event))
                    if self._scope.inlet.is_behind:
                        await self._scope.drain()
            if not self._has_updates:
                await self._add_update((), {"": [*map(whole, self._emitted.values())]})
            return self._finish()
        except (Exception, asyncio.CancelledError) as error:
            with suppress(_core.LimitError):
                self._scope.flush(partial(self._break_off, error))
            raise
        finally:
            self._steps.close(dict.fromkeys(self._messages.values()))

    async def _add(self, graph: Namespace, mode: object, payload: Any) -> None:
        match mode, payload:
            case "messages", (BaseMessage() as piece, metadata):
                pieces = self._emitted.setdefault(piece.id, [])
                if not self._has_updates:
                    pieces.append(piece)
                if isinstance(piece, AIMessage):
                    self._add_piece(piece, graph, metadata)
            case "updates", Mapping():
                await self._add_update(graph, payload)
            case "custom", _:
                self._steps.add_data(data_chunk(payload))

    # Messages

    def _new_message(self, graph: Namespace, task: Namespace) -> GraphMessage:
        around = [each for each in self._messages.values() if graph[: len(each.graph)] == each.graph]
        is_inner = (
            bool(self._steps.open_calls(around))
            or any(map(self._is_open, self._pauses.carried))
            or any(each in around and each.awaits_results for each in self._unshown_calls.values())
        )
        return GraphMessage(graph, task, is_inner=is_inner)

    def _add_piece(self, piece: AIMessage, graph: Namespace, metadata: Mapping[str, Any]) -> None:
        """Stream one message at a time. The others are shown when their turn comes, or when kept."""
        steps = self._steps
        message = self._messages.get(piece.id)
        if message is None:
            message = self._new_message(graph, tuple(metadata.get("langgraph_checkpoint_ns", "").split("|")))
            self._messages[piece.id] = message
        is_first = not message.events
        message.add(piece)
        if message.is_inner or message.final is not None or not message.events:
            return
        if steps.is_streaming(message):
            steps.show(message)
            return
        if ANSWER_TAG in (metadata.get("tags") or ()):
            message.is_promised = True
        elif not steps.can_reset:
            return
        if is_first:
            # What its task began before was a failed attempt, or a question on the way to this answer.
            steps.wanted = [each for each in steps.wanted if each.final or each.task != message.task]
        if all(each.final for each in steps.wanted):
            steps.wanted.append(message)
        steps.arrange()

    async def _add_update(self, graph: Namespace, update: Mapping[str, Any]) -> None:
        """Take the update of a node that has ended. The graph runs only calls that are in its state."""
        self._has_updates = True
        if "__interrupt__" in update:
            self._pauses.add(update["__interrupt__"])
            return
        if update.get("__metadata__", {}).get("cached"):
            return
        for node, state in update.items():
            returned: list[GraphMessage] = []
            has_results = False
            messages = [*messages_in(state, self._earlier)]
            for each, may_be_unannounced in messages:
                is_new = each.id in self._emitted or (may_be_unannounced and not self._earlier.has_id(each))
                if isinstance(each, AIMessage) and (is_new or each.id in self._messages):
                    returned += self._take(each, graph, node, [other.id for other, _ in messages])
                elif isinstance(each, ToolMessage) and (is_new or each.tool_call_id in self._pauses.carried):
                    has_results |= self._add_result(each, graph)
            if not graph:
                self._retract([each for each, _ in messages], has_replacement=bool(returned))
            self._place(returned, graph, node)
            self._arrange()
            if has_results:
                await checkpoint(self._scope)
            await self._save_calls(self._steps.open_calls(returned))
            await self._save_unshown_calls(returned)

    def _arrange(self, *, is_last: bool = False) -> None:
        """Show what is wanted. A message that is kept or dropped no longer needs a record of its calls."""
        self._steps.arrange(is_last=is_last)
        for id, message in [*self._unshown_calls.items()]:
            if self._steps.has_sent(message) or message not in self._steps.wanted:
                del self._unshown_calls[id]
                release_call(self._scope, id)

    def _take(
        self, final: AIMessage, graph: Namespace, node: str, ids: Sequence[str | None]
    ) -> list[GraphMessage]:
        """Note a message that a node has returned. Gives it, unless it has its place already."""
        steps = self._steps
        message = self._messages.get(final.id)
        if message is None or not (message.events or message.final):
            # It may have streamed under another id.
            drafts = (each for id, each in self._messages.items() if id not in ids and each.final is None)
            drafts = (each for each in drafts if each.events and each.is_from(graph, node))
            message = next((each for each in drafts if each.is_draft_of(final)), message)
        if message is None:
            message = self._new_message(graph, (*graph, node))
        self._messages[final.id] = message
        if message.is_kept and (graph or message.results or message not in steps.wanted):
            return []
        is_changed = message.settle(
            final.model_copy(deep=True), may_change=steps.can_reset or not steps.is_shown(message)
        )
        steps.is_stale |= is_changed and steps.is_shown(message)
        if message.is_kept or message.is_blank or (graph and message.is_inner):
            return []
        message.added_to = graph
        return [message]

    def _retract(self, listed: Sequence[BaseMessage], *, has_replacement: bool) -> None:
        """Drop what an update removes, unless it only clears the history, question and all."""
        removed = {each.id for each in listed if isinstance(each, RemoveMessage)}
        if REMOVE_ALL_MESSAGES in removed:
            gone = {*self._steps.wanted} - {self._messages.get(each.id) for each in listed}
            # A summary is a user message too, but LangGraph has streamed it or given it its id.
            asked = {each.id or "" for each in listed if isinstance(each, HumanMessage)} - {*self._emitted}
            keeps_question = any(not id.startswith("lc_") for id in asked)
        else:
            gone = {self._messages[id] for id in removed if id in self._messages}
            keeps_question = removed <= {*self._emitted, *self._messages}
        if keeps_question or has_replacement:
            gone = {each for each in gone if each.is_kept and not each.results}
            self._steps.wanted = [each for each in self._steps.wanted if each not in gone]

    def _place(self, returned: Sequence[GraphMessage], graph: Namespace, node: str) -> None:
        """Put what a node has returned in the place of all that was made in it."""
        wanted = self._steps.wanted

        def gives_way(message: GraphMessage) -> bool:
            return message in returned or (message.is_from(graph, node) and message.added_to != graph)

        position = next((index for index, each in enumerate(wanted) if gives_way(each)), len(wanted))
        if any(each.final and each.final.tool_calls for each in returned):
            # A call must be saved before it runs, so it cannot wait for a message that is streaming.
            position = next(
                (index for index, each in enumerate(wanted[:position]) if each.final is None), position
            )
        wanted[position:] = [*returned, *(each for each in wanted[position:] if not gives_way(each))]

    # Tools

    async def _save_calls(self, call_ids: Sequence[str]) -> None:
        """Wait until these calls have been saved. The graph goes on only when its next event is asked for."""
        if call_ids:
            calls = open_calls(self._scope)
            await checkpoint(self._scope, [calls[id] for id in call_ids if id in calls])

    async def _save_unshown_calls(self, messages: Sequence[GraphMessage]) -> None:
        """Record by name the calls of those messages that an old client has not been sent."""
        calls = []
        for message in messages:
            if self._steps.can_reset or self._steps.has_sent(message) or message.final is None:
                continue
            for call in message.final.tool_calls:
                id = generate_id()
                self._unshown_calls[id] = message
                declare_call(self._scope, id, on_server=True)
                calls.append(call_chunk(id, call["name"], {}))
        if calls:
            await checkpoint(self._scope, calls)

    def _add_result(self, result: ToolMessage, graph: Namespace) -> bool:
        """Give a result to its call, and say whether it has one. Two graphs' calls may have one id."""
        id = result.tool_call_id
        told = result.status, result.content
        is_known = result.id in self._answered
        if is_known:
            # A subgraph's come again in its parent's update, and a later node may change the last step's.
            owner, before = self._answered[result.id or ""]
            if told == before or not (owner in self._steps.wanted if owner else not self._steps.has_step):
                return False
        else:
            waiting = [each for each in reversed(self._messages.values()) if each.awaits_result(id)]
            owner = next((each for each in waiting if each.graph == graph or each.is_kept), None)
            if owner is None and not (id in self._pauses.carried and self._is_open(id)):
                return False  # It was denied, or belongs to an earlier reply.
        self._answered[result.id or generate_id()] = owner, told
        chunk: Chunk = {
            "type": "tool-output-available",
            "toolCallId": id,
            "output": output_of(result.content),
        }
        if result.status == "error":
            # LangGraph and LangChain's middleware put the text of any exception there.
            text = (self._scope.settings.on_error or log_and_mask)(ToolException(result.text))
            chunk = {"type": "tool-output-error", "toolCallId": id, "errorText": text}
        if owner is None:
            self._write(chunk)
        else:
            owner.results[id] = chunk
            self._steps.add_result(owner, chunk, replaces=is_known)
        return True

    # The end

    def _break_off(self, error: BaseException) -> None:
        """Show what nodes have returned, and a message that was cut short. Any other is no answer."""
        self._steps.wanted = [each for each in self._steps.wanted if each.final or not each.has_ended]
        self._arrange(is_last=True)
        if not isinstance(error, Exception):
            return
        if not self._relay.transcoder.report()["finish_reason"]:
            self._relay.transcoder.abandon()
        if is_about_a_file(error):
            self._write(FILE_REFUSED)

    def _finish(self) -> FinishReason:
        steps = self._steps
        # A subgraph that waits for the user has returned nothing yet, and will not emit its messages again.
        is_waiting = self._pauses.is_waiting
        steps.wanted = [each for each in steps.wanted if each.is_kept or (is_waiting and each.final)]
        for message in steps.wanted:
            message.added_to = ()
        self._arrange(is_last=True)
        waits_for_browser = self._pauses.finish()
        steps.finish_step()
        if waits_for_browser:
            return "tool-calls"
        reason = next((step.finish_reason for step in self._relay.log.steps()[-1:]), None)
        return reason if reason in ("length", "content-filter") else "stop"
