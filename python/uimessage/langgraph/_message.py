"""One AI message of a graph, from its first piece until the graph has added it to its messages."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, AIMessageChunk, UsageMetadata
from langchain_core.messages.ai import add_usage

from uimessage._models.relay import Chunk
from uimessage._models.usage import Usage
from uimessage.langgraph._blocks import Event, Translator

Namespace: TypeAlias = tuple[str, ...]
"""The tasks that a graph runs in, outermost first, each as `node:id`."""


class GraphMessage:
    def __init__(self, graph: Namespace, task: Namespace, *, is_inner: bool) -> None:
        self.graph = graph
        self.task = task
        self.is_inner = is_inner
        """It began while a tool was running, so it is most likely that tool's own business."""
        self.events: list[Event] = []
        self.final: AIMessage | None = None
        """The message as a node has returned it. That node may be a subgraph's."""
        self.added_to: Namespace | None = None
        """The outermost graph that has added it to its messages."""
        self.results: dict[str, Chunk] = {}
        """The result of each call, by the graph's id for it."""
        self.is_promised = False
        """The application has said that it will keep it."""
        self.has_ended = False
        """Its model has sent the last piece."""
        self.began_at = time.perf_counter()
        self._translator = Translator()
        self._usage: UsageMetadata | None = None
        self._metadata: dict[str, Any] = {}

    @property
    def is_kept(self) -> bool:
        return self.added_to == ()

    def is_from(self, graph: Namespace, node: str) -> bool:
        """Whether it was made in a run of this node, at any depth."""
        inside = self.task[len(graph) :]
        return self.task[: len(graph)] == graph and bool(inside) and inside[0].partition(":")[0] == node

    def add(self, piece: AIMessage) -> None:
        self._metadata |= piece.response_metadata
        if piece.usage_metadata:
            self._usage = add_usage(self._usage, piece.usage_metadata)
        if isinstance(piece, AIMessageChunk):
            self.events += self._translator.add(piece)
            self.has_ended = piece.chunk_position == "last"

    def is_draft_of(self, final: AIMessage) -> bool:
        """Whether its pieces have the words and the calls of that message."""
        return _words(self.events, "text") == final.text and self._started_calls() == _call_ids(final)

    def settle(self, final: AIMessage, *, may_change: bool) -> bool:
        """Take the message as a node has returned it, and say whether the events so far no longer hold."""
        earlier = self.final
        self.final = final
        self._metadata |= final.response_metadata
        self.events += self._translator.end_block()
        translator = Translator()
        events = [*translator.add(final), *translator.end_block()]
        is_same = (
            all(_words(events, kind) == _words(self.events, kind) for kind in ("text", "reasoning"))
            and _files(events) == _files(self.events)
            and _hosted_tools(events) == _hosted_tools(self.events)
            and self._started_calls() <= _call_ids(final)
            and (earlier is None or earlier.tool_calls == final.tool_calls)
        )
        if not self.events or (may_change and not is_same):
            self.events = events
        elif is_same:
            # Gemini's citations are only in the whole message.
            self.events += [
                each for each in events if each["type"] == "source-url" and each not in self.events
            ]
        return not is_same

    def _started_calls(self) -> set[str | None]:
        started = (event for event in self.events if event["type"] == "tool-input-start")
        return {event["toolCallId"] for event in started if "providerExecuted" not in event}

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing to show, not even a model's reason for saying nothing."""
        has_calls = self.final is not None and _call_ids(self.final)
        return not (self.events or has_calls or self.finish_event()["rawFinishReason"])

    @property
    def awaits_results(self) -> bool:
        return self.final is not None and len(self.results) < len(self.final.tool_calls)

    def awaits_result(self, call_id: str) -> bool:
        return self.final is not None and call_id in _call_ids(self.final) and call_id not in self.results

    @property
    def usage(self) -> Usage:
        usage: Mapping[str, Any] = self._usage or {}
        inputs = usage.get("input_token_details", {})
        outputs = usage.get("output_token_details", {})
        return Usage(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            inputs.get("cache_read"),
            outputs.get("reasoning"),
            inputs.get("cache_creation"),
        )

    def finish_event(self) -> Event:
        said = self._metadata
        reason = next(
            filter(None, map(said.get, ("finish_reason", "stop_reason", "stopReason", "done_reason"))), None
        )
        reason = (said.get("incomplete_details") or {}).get("reason") or reason
        usage = self.usage
        counts = {
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "cachedInputTokens": usage.cached_tokens,
            "reasoningTokens": usage.reasoning_tokens,
            "cacheWriteTokens": usage.cache_write_tokens,
        }
        return {
            "type": "finish",
            "id": said.get("id"),
            "model": said.get("model_name") or said.get("model"),
            "rawFinishReason": reason if isinstance(reason, str) else None,
            "usage": self._usage and {**self._usage, **counts},
        }


def _words(events: Sequence[Event], kind: str) -> str:
    return "".join(event["text"] for event in events if event["type"] == kind)


def _files(events: Sequence[Event]) -> list[str]:
    return [event["url"] for event in events if event["type"] == "file"]


def _hosted_tools(events: Sequence[Event]) -> list[tuple[str, object, object]]:
    return [
        (event["type"], event.get("output"), event.get("error"))
        for event in events
        if "providerExecuted" in event
    ]


def _call_ids(message: AIMessage) -> set[str | None]:
    return {call["id"] for call in message.tool_calls} | {call["id"] for call in message.invalid_tool_calls}
