"""Recognises what the chat had before this reply, when a node returns it again."""

from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from uimessage import _core
from uimessage._streams.calls import outward
from uimessage._streams.scope import Scope


class Earlier:
    """The reply's original messages. Few graphs need them, so they are read at first use."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    @cached_property
    def _messages(self) -> list[Any]:
        given = (each.settings.originals for each in outward(self._scope))
        return _core.load_messages(next((each for each in given if each is not None), []))

    @cached_property
    def _ids(self) -> set[str]:
        return {each["id"] for each in self._messages if "id" in each}

    def has_id(self, message: BaseMessage) -> bool:
        """Whether a message has an id that `to_input` gave out."""
        return not self._ids.isdisjoint([message.id, str(message.id).rpartition(":")[0]])

    def was_said(self, message: BaseMessage) -> bool:
        """Whether the message that the reply continues has this one's words and calls."""
        parts = [
            part for last in self._messages[-1:] if last["role"] == "assistant" for part in last["parts"]
        ]
        words = "".join(part["text"] for part in parts if part["type"] == "text")
        calls = {call["id"] for call in getattr(message, "tool_calls", ())}
        return bool(parts) and message.text in words and calls <= {part.get("toolCallId") for part in parts}
