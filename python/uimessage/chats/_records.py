"""What is known of a stored chat, and how one is named."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, Self, TypeAlias
from uuid import UUID

from uimessage import UIMessage, ValidationError

Name: TypeAlias = str | int | UUID
Status: TypeAlias = Literal["streaming", "completed", "aborted", "failed"]

NAME_BYTES = 1000
"""An owner and an id share one index entry, which PostgreSQL limits to 2,704 bytes."""


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Chat:
    """A stored chat. An unknown one is empty."""

    id: str
    messages: list[UIMessage] = field(default_factory=list)
    status: Status | None = None
    """That of the last reply; `None` if there has been none."""
    replaced: list[UIMessage] = field(default_factory=list)
    """What edits and regenerates have set aside, oldest first."""
    unfinished: dict[str, Status] = field(default_factory=dict)
    """The status of each reply in `messages` that has not completed, by its id."""


@dataclass(frozen=True, slots=True)
class ChatSummary:
    """One line of an owner's list of chats."""

    id: str
    title: str
    """The start of the first user message."""
    status: Status | None
    created_at: datetime
    updated_at: datetime
    """When the last turn began."""


def escape_name(name: Name, what: str) -> str:
    """A name as the body of a JSON string, since a text column takes neither NUL nor half a character."""
    if not isinstance(name, Name) or isinstance(name, bool):
        raise TypeError(f"{what} is a str, an int or a UUID, not {type(name).__name__}")
    if what == "owner" and name == "":
        raise ValueError("owner is empty; pass the id of the user who is logged in")
    return json.dumps(str(name), ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()


def unescape_name(stored: str) -> str:
    return str(json.loads(f'"{stored}"'))


class Address(NamedTuple):
    """A chat's owner and id, as they are stored."""

    owner: str
    id: str

    @classmethod
    def of(cls, id: Name, owner: Name) -> Self:
        return cls(escape_name(owner, "owner"), escape_name(id, "id"))

    def check(self) -> None:
        """Refuse an address that no chat can be stored at."""
        if len(self.owner.encode()) > NAME_BYTES:
            raise ValueError(f"owner is over {NAME_BYTES} bytes; pass the user's id")
        if not 0 < len(self.id.encode()) <= NAME_BYTES:
            reason = f"expected the chat's id, of 1 to {NAME_BYTES} bytes"
            error = ValidationError(f"id: {reason}")
            error.path, error.reason = "id", reason
            raise error
