"""UI messages as the input of a graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from uimessage import _core
from uimessage._messages.convert import convert_to_model_messages
from uimessage.langgraph._interrupts import is_stand_in, resume_values
from uimessage.langgraph._parts import ai_message, file_block, with_hosted_blocks
from uimessage.langgraph._refusals import is_refusal, with_notes_for_files
from uimessage.types import Messages
from uimessage.types.ui import ToolApproval


def to_input(
    messages: Messages,
    *,
    replace: bool = True,
    resume: Callable[[ToolApproval], object] | None = None,
    provider: str | None = None,
) -> Any:
    """Give what to run a graph with: `{"messages": [...]}`, or a `Command` if the user has just decided.

    The messages take the place of those in the thread's checkpoint, so an edit or a regenerate reaches the
    graph and nothing is doubled. With `replace=False` they are added, as for `to_input(messages[-1:])`.
    `interrupt()` returns `True` or `False`, or what `resume(approval)` makes of the decision.

    `provider` is LangChain's name for the provider that will answer, such as `anthropic`. It gets its own
    hosted calls as they came, and nothing that another has sealed. Without it, they go as ordinary calls,
    because LangChain would pass them to any provider.
    """
    loaded: list[Any] = _core.load_messages(messages)
    pending = _core.Draft(loaded[-1:], "", False, 7).pending_calls()
    values = resume_values(filter(None, (each["approval"] for each in pending)), resume)
    if values:
        return Command(resume=values)
    converted: list[BaseMessage] = [RemoveMessage(id=REMOVE_ALL_MESSAGES)] if replace else []
    turns: list[tuple[str | None, list[Any]]] = []
    refused = set()
    for message in loaded:
        repaired = _model_messages(message, provider)
        if is_refusal(repaired):
            refused.add(len(turns) - 1)
        elif repaired:
            turns.append((message.get("id"), repaired))
    for position, (id, repaired) in enumerate(turns):
        # Not every refusal can be recognised, so two turns in a row with no answer count as one.
        roles = [later[0]["role"] for _, later in turns[position : position + 3]]
        if roles == ["user"] * 3 or (position in refused and roles[:2] == ["user"] * 2):
            repaired = [with_notes_for_files(repaired[0])]
        for index, each in enumerate(each for model_message in repaired for each in _convert(model_message)):
            if id:
                each.id = f"{id}:{index}" if index else id
            converted.append(each)
    return {"messages": converted}


def _model_messages(message: Any, provider: str | None) -> list[Any]:
    parts = [part for part in message["parts"] if not is_stand_in(part)]
    if provider is not None:
        parts = [_without_foreign_metadata(part, provider) for part in parts]
    parts = with_hosted_blocks(parts, goes_back=provider is not None)
    converted = convert_to_model_messages([message | {"parts": parts}])
    joined: list[Any] = []
    for each in _core.to_request("neutral", converted)["messages"]:
        if joined and _is_late_result(joined[-1]) and each["role"] == "assistant":
            joined[-1]["content"] += each["content"]
        else:
            joined.append(each)
    return joined


def _is_late_result(message: Mapping[str, Any]) -> bool:
    """Whether it has only hosted results, which opened the message that follows."""
    return message["role"] == "assistant" and all(
        part["type"] == "tool-result" for part in message["content"]
    )


def _without_foreign_metadata(part: Mapping[str, Any], provider: str) -> Mapping[str, Any]:
    def is_foreign(key: str) -> bool:
        match key, part[key]:
            case "providerMetadata" | "callProviderMetadata", {"langchain": {"provider": maker}}:
                return bool(maker != provider)
        return False

    return {key: value for key, value in part.items() if not is_foreign(key)}


def _convert(message: Mapping[str, Any]) -> Iterator[BaseMessage]:
    role = message["role"]
    parts = message["content"]
    if role == "system":
        yield SystemMessage(_content(parts))
    elif role == "user":
        yield HumanMessage(_content(parts))
    elif role == "assistant":
        made = ai_message(parts)
        if made.content or made.tool_calls:
            yield made
    else:
        yield from (_result(part) for part in parts if part["type"] == "tool-result")


def _result(part: Mapping[str, Any]) -> ToolMessage:
    kind = part["output"]["type"]
    value = part["output"].get("value")
    if kind == "execution-denied":
        value = part["output"].get("reason") or _core.DENIED
    return ToolMessage(
        value if isinstance(value, str) or _is_content(value) else _core.dumps(value).decode(),
        tool_call_id=part["toolCallId"],
        name=part["toolName"],
        status="success" if kind in ("text", "json") else "error",
    )


def _is_content(output: object) -> bool:
    """Whether a tool gave content blocks, such as an image, and not data."""
    blocks = output if isinstance(output, list) else []
    return bool(blocks) and all(
        isinstance(each, dict) and each.get("type") in TOOL_MESSAGE_BLOCK_TYPES for each in blocks
    )


def _content(parts: Sequence[Mapping[str, Any]]) -> str | list[str | dict[Any, Any]]:
    if len(parts) == 1 and parts[0]["type"] == "text":
        return str(parts[0]["text"])
    return [
        {"type": "text", "text": part["text"]} if part["type"] == "text" else file_block(part)
        for part in parts
    ]
