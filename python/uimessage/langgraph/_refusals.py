"""Keeps a file that the graph's model refuses from failing every later turn.

The refusal comes in one turn, and the history is built in the next, so the failed reply has a part that says
so.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from uimessage import _core
from uimessage._models.relay import Chunk

FILE_REFUSED: Chunk = {
    "type": "custom",
    "kind": "langchain.refusal",
    "providerMetadata": {"langchain": {"about": "file"}},
}


def is_about_a_file(error: Exception) -> bool:
    """LangChain refuses many types by itself, with no status."""
    status = getattr(error, "status_code", None)
    return _core.refusal_cause(status if isinstance(status, int) else 400, str(error)) == "file"


def is_refusal(reply: Sequence[Any]) -> bool:
    """Whether the model messages of a reply have nothing but that part, once for each attempt."""
    return {part.get("kind") for message in reply for part in message["content"]} == {FILE_REFUSED["kind"]}


def with_notes_for_files(message: Mapping[str, Any]) -> Mapping[str, Any]:
    content = [
        {"type": "text", "text": _core.file_note(part)} if part["type"] == "file" else part
        for part in message["content"]
    ]
    return {**message, "content": content}
