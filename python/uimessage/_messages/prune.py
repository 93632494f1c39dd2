"""`prune_messages`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from uimessage import _core
from uimessage.types import Messages, ModelMessage


def prune_messages(
    model_messages: Messages,
    *,
    reasoning: Literal["none", "all", "before-last-message"] = "none",
    tool_calls: str | Sequence[Mapping[str, Any]] = "none",
    empty_messages: Literal["remove", "keep"] = "remove",
) -> list[ModelMessage]:
    """Take reasoning and tool calls out of model messages, to save tokens.

    `tool_calls` is `"none"`, `"all"`, `"before-last-message"` or `"before-last-N-messages"`, or a list of
    rules such as `{"type": "all", "tools": ["search"]}`. A call goes with its result and its approval.
    """
    options = {"reasoning": reasoning, "tool_calls": tool_calls, "empty_messages": empty_messages}
    return _core.prune(model_messages, options)
