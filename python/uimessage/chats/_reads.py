"""The transactions that only read. Each is one statement, so it sees one moment."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, case, select

from uimessage import _core
from uimessage.chats._records import Address, ChatSummary, Status, unescape_name
from uimessage.chats._sql import AS_BYTES, Now, Utf8
from uimessage.chats._tables import chats, messages

AT_ADDRESS = and_(chats.c.owner == bindparam("owner"), chats.c.id == bindparam("id"))

JSON = Utf8(messages.c.json).label("json")

STATUS = case((chats.c.lease < Now(), "failed"), else_=chats.c.status).label("status")
"""The last reply's status. One whose worker has stopped renewing its lease has failed."""

_MESSAGE_STATUS = case(
    (messages.c.number == chats.c.reply, STATUS),
    (messages.c.status == "streaming", "failed"),
    else_=messages.c.status,
).label("message_status")

_CHAT = (
    select(STATUS, _MESSAGE_STATUS, messages.c.replaced_by, JSON)
    .outerjoin_from(chats, messages, messages.c.chat == chats.c.key)
    .where(AT_ADDRESS)
    .order_by(messages.c.number)
    .execution_options(**AS_BYTES)
)
_LAST_TURN = select(chats.c.turn, chats.c.reply, STATUS).where(AT_ADDRESS)
_REPLY = (
    select(_MESSAGE_STATUS, JSON)
    .join_from(chats, messages, messages.c.chat == chats.c.key)
    .where(AT_ADDRESS, messages.c.number == bindparam("number"))
    .execution_options(**AS_BYTES)
)
_STOPS = select(chats.c.turn).where(chats.c.worker == bindparam("worker"), chats.c.stop.is_not(None))


class LastTurn(NamedTuple):
    token: str | None
    reply: int
    """The number of its reply's row."""
    status: Status | None


def chat_json(connection: Connection, address: Address) -> bytes:
    """Give the fields of a `Chat` as a JSON object."""
    rows = connection.execute(_CHAT, address._asdict()).all()
    current: list[bytes] = []
    replaced: list[bytes] = []
    unfinished: dict[str, Status] = {}
    for _, status, replaced_by, json in rows:
        if json is not None:
            (current if replaced_by is None else replaced).extend((b",", json))
            if replaced_by is None and status not in (None, "completed"):
                unfinished[_core.message_ids([json])[0]] = status
    fields = {
        b'{"id":"': [address.id.encode()],
        b'","messages":[': current[1:],
        b'],"status":': [_core.dumps(rows[0].status if rows else None)],
        b',"replaced":[': replaced[1:],
        b'],"unfinished":': [_core.dumps(unfinished)],
    }
    # One join makes the only copy, and releases the GIL for a large one.
    return b"".join([*(piece for key, value in fields.items() for piece in (key, *value)), b"}"])


def last_turn(connection: Connection, address: Address) -> LastTurn:
    row = connection.execute(_LAST_TURN, address._asdict()).first()
    return LastTurn(None, 0, None) if row is None else LastTurn(*row)


def reply(connection: Connection, address: Address, number: int) -> tuple[Status, bytes | None]:
    """A reply's status, and its JSON once it has been saved. One whose chat was deleted is aborted."""
    row = connection.execute(_REPLY, address._asdict() | {"number": number}).first()
    return ("aborted", None) if row is None else (row.message_status or "completed", row.json)


def stops(connection: Connection, worker: str) -> list[str]:
    """The turns of a worker that it has been asked to stop."""
    return list(connection.scalars(_STOPS, {"worker": worker}))


def summaries(connection: Connection, owner: str, limit: int | None, offset: int) -> list[ChatSummary]:
    listed = (
        select(chats.c.id, chats.c.title, STATUS, chats.c.created_at, chats.c.updated_at)
        .where(chats.c.owner == owner)
        .order_by(chats.c.updated_at.desc(), chats.c.key.desc())
        .limit(limit)
        .offset(offset)
    )
    return [
        ChatSummary(unescape_name(id), title, status, *(datetime.fromtimestamp(time, UTC) for time in times))
        for id, title, status, *times in connection.execute(listed)
    ]
