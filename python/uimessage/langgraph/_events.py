"""Reads what `graph.astream` gives: its events, the messages in an update, and the values in those."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from langchain_core.messages import (
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    convert_to_messages,
)
from langchain_core.messages.ai import add_ai_message_chunks
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from uimessage import _core
from uimessage._models.relay import Chunk
from uimessage.langgraph._earlier import Earlier
from uimessage.langgraph._message import Namespace

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def unpack(event: object) -> tuple[Namespace, object, Any]:
    """The graph, the mode and the payload of an event, with or without subgraphs, in either version."""
    match event:
        case (str(mode), payload):
            return (), mode, payload
        case (tuple(graph), str(mode), payload) | {"ns": graph, "type": str(mode), "data": payload}:
            return tuple(graph), mode, payload
    raise TypeError(
        'these events name no mode; pass stream_mode=["messages", "updates", "custom"] to astream'
    )


def messages_in(state: object, earlier: Earlier) -> Iterator[tuple[BaseMessage, bool]]:
    """The messages in a node's update, and whether each may be new though the graph has not streamed it."""
    for update in state if isinstance(state, list | tuple) else [state]:
        if isinstance(update, BaseMessage):  # The functional API has no state.
            yield update, False
        value = update.get("messages") if isinstance(update, Mapping) else None
        if not isinstance(value, Overwrite):
            yield from _added(value)
            continue
        # No graph streams these, so all that follow the question may be new.
        yield RemoveMessage(id=REMOVE_ALL_MESSAGES), False
        messages = [message for message, _ in _added(value.value)]
        asked = max((at for at, each in enumerate(messages) if isinstance(each, HumanMessage)), default=-1)
        last_old = asked + earlier.count_said(messages[asked + 1 :])
        yield from ((each, at > last_old) for at, each in enumerate(messages))


def _added(value: object) -> Iterator[tuple[BaseMessage, bool]]:
    """No graph streams a dict or a pair, and LangGraph has made an object of a pair by now, with a UUID.

    An old message that a node returns again differs from that in its id, in having come from a model, or in
    coming with the user's.
    """
    items = value if isinstance(value, list) else [value]
    is_new = not any(isinstance(item, HumanMessage) for item in items)
    for item in items:
        if isinstance(item, BaseMessage):
            is_plain = not (item.response_metadata or getattr(item, "tool_calls", None))
            yield item, is_new and is_plain and bool(_UUID.fullmatch(item.id or ""))
        elif isinstance(item, dict | tuple):
            with suppress(ValueError, NotImplementedError):  # The state may hold anything.
                [message] = convert_to_messages([item])
                yield message.model_copy(update={"id": message.id or str(uuid4())}), True


def whole(pieces: Sequence[BaseMessage]) -> BaseMessage:
    chunks = [piece for piece in pieces if isinstance(piece, AIMessageChunk)]
    return add_ai_message_chunks(*chunks) if chunks else pieces[0]


def output_of(content: object) -> Any:
    """A tool's result as it was before LangChain made text of it."""
    if isinstance(content, str) and content.startswith(("{", "[")):
        with suppress(ValueError, RecursionError, _core.UIMessageError):
            value = json.loads(content)
            # Text is never refused, but JSON may be.
            _core.encode_sse({"type": "data-output", "data": value})
            return value
    return content


def data_chunk(value: Any) -> Chunk:
    """A data chunk goes out as it is. Any other value is named by its `type`, or else `custom`."""
    fields = value if isinstance(value, Mapping) else {}
    name = fields.get("type")
    id = fields.get("id")
    if isinstance(name, str) and name.startswith("data-") and "data" in fields:
        return dict(fields)
    kind = f"data-{name.removeprefix('data-')}" if isinstance(name, str) and name else "data-custom"
    return {"type": kind, "id": id if isinstance(id, str) else None, "data": value}
