"""Recognises what the chat had before this reply, when a node returns it again."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from uimessage import _core
from uimessage._streams.calls import outward
from uimessage._streams.scope import Scope
from uimessage.langgraph._blocks import Translator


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

    def count_said(self, messages: Sequence[BaseMessage]) -> int:
        """How many of these messages, from the first on, are in the message that the reply continues.

        It has no ids for them. So each must have its calls there, and its words as whole parts, in order.
        """
        parts = [
            part for last in self._messages[-1:] if last["role"] == "assistant" for part in last["parts"]
        ]
        texts = _contents(parts)
        call_ids = {part.get("toolCallId") for part in parts}
        count = 0
        for index, message in enumerate(messages):
            if not isinstance(message, AIMessage):
                continue
            words = "".join(_contents(Translator().add(message)))
            calls = {call["id"] for call in message.tool_calls}
            later = _after(words, texts)
            if (words or calls) and later is not None and calls <= call_ids:
                texts = later
                count = index + 1
        return count


def _contents(parts: Iterable[Mapping[str, Any]]) -> list[str]:
    """The texts and the files' URLs in UI parts, or in neutral events."""
    return [part.get("url") or part["text"] for part in parts if part["type"] in ("text", "file")]


def _after(words: str, texts: list[str]) -> list[str] | None:
    """The texts that follow the first run of them that spells these words, if there is one."""
    for start in range(len(texts) + 1):
        for end, run in enumerate(accumulate(texts[start:], initial=""), start):
            if run == words:
                return texts[end:]
            if not words.startswith(run):
                break
    return None
