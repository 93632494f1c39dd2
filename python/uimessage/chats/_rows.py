"""The steps that the writing transactions share.

Each transaction locks its chats' rows first. A chat's `turn` is a random token, and a save is taken only from
the reply that holds it, so whatever replaces the token has the chat to itself.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import Connection, and_, bindparam, insert, or_, select, update

from uimessage import _core
from uimessage.chats._reads import AT_ADDRESS, JSON, STATUS
from uimessage.chats._records import Address
from uimessage.chats._sql import AS_BYTES, Now, text_parameter
from uimessage.chats._tables import chats, deletions, insert_if_new, messages

LEASE = 5.0
"""Seconds after its last save or renewal at which a live reply counts as failed."""

NO_LIVE_REPLY = {"worker": None, "lease": None, "stop": None}

UPDATE_CHAT = update(chats).where(chats.c.key == bindparam("at_key"))
TOUCH_CHAT = UPDATE_CHAT.values(updated_at=Now())
_IN_CHAT = messages.c.chat == bindparam("at_key")
UPDATE_MESSAGE = update(messages).where(_IN_CHAT, messages.c.number == bindparam("at_number"))
WRITE_MESSAGE = UPDATE_MESSAGE.values(json=text_parameter("content"))

_DELETED = select(deletions.c.questions).where(deletions.c.address == bindparam("digest"))
_LOCK = (
    select(chats.c.key, chats.c.last_number, chats.c.request, chats.c.turn, chats.c.reply, STATUS)
    .add_columns(_DELETED.scalar_subquery().label("deleted"))
    .where(AT_ADDRESS)
    .with_for_update(of=chats)
)
_HISTORY = (
    select(messages.c.number, messages.c.replaced_by, JSON)
    .where(
        _IN_CHAT,
        messages.c.json.is_not(None),
        or_(
            messages.c.replaced_by.is_(None),
            and_(messages.c.replaced_by == "turn", messages.c.role == "user"),
        ),
    )
    .order_by(messages.c.number)
    .execution_options(**AS_BYTES)
)
_SET_ASIDE = update(messages).where(
    _IN_CHAT, messages.c.number >= bindparam("at_number"), messages.c.replaced_by.is_(None)
)
_INSERT_MESSAGE = insert(messages).values(json=text_parameter("content"))

LockedChat: TypeAlias = Any
"""A row of `_LOCK`."""


class Busy(NamedTuple):
    """Nothing was written, because this turn's reply is live. It has been asked to stop."""

    token: str


class History(NamedTuple):
    numbers: list[int]
    messages: list[bytes]
    set_aside: list[bytes]
    """The user messages that turns have replaced."""


def digest(*names: str) -> str:
    """Give a key that stands for these names, and does not show them."""
    return hashlib.sha256(_core.dumps(names)).hexdigest()


def lock(connection: Connection, address: Address) -> LockedChat | None:
    return connection.execute(_LOCK, address._asdict() | {"digest": digest(*address)}).first()


def lock_or_create(connection: Connection, address: Address) -> LockedChat:
    while (chat := lock(connection, address)) is None:
        insert_if_new(connection, chats, **address._asdict(), created_at=Now(), updated_at=Now())
    return chat


def history(connection: Connection, chat: LockedChat) -> History:
    found = History([], [], [])
    for number, replaced_by, json in connection.execute(_HISTORY, {"at_key": chat.key}).all():
        if replaced_by is None:
            found.numbers.append(number)
            found.messages.append(json)
        else:
            found.set_aside.append(json)
    return found


def ask_to_stop(connection: Connection, chat: LockedChat, overruled: str | None) -> Busy | None:
    """Ask the chat's live reply to stop, unless there is none or it has had its time."""
    if chat.status != "streaming" or chat.turn == overruled:
        return None
    connection.execute(UPDATE_CHAT, {"at_key": chat.key, "stop": True})
    return Busy(chat.turn)


def set_aside(connection: Connection, chat: LockedChat, from_number: int, by: str) -> None:
    connection.execute(_SET_ASIDE, {"at_key": chat.key, "at_number": from_number, "replaced_by": by})


def append(
    connection: Connection, chat: LockedChat, new: Sequence[tuple[str, bytes]], reply_to: str | None = None
) -> int:
    """Add messages, and with a request's digest an empty reply to it. Give the number of the last row."""
    rows: list[dict[str, object]] = [
        {"role": role, "status": None, "request": None, "content": json} for role, json in new
    ]
    if reply_to is not None:
        rows.append({"role": "assistant", "status": "streaming", "request": reply_to, "content": None})
    for number, row in enumerate(rows, chat.last_number + 1):
        row |= {"chat": chat.key, "number": number}
    if rows:
        connection.execute(_INSERT_MESSAGE, rows)
    return int(chat.last_number) + len(rows)
