"""The transactions that write, other than the one that begins a turn."""

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import Connection, Double, bindparam, delete, insert, select

from uimessage import _core
from uimessage.chats import _reads, _rows
from uimessage.chats._records import Address, Status
from uimessage.chats._rows import LEASE, NO_LIVE_REPLY, UPDATE_CHAT, Busy
from uimessage.chats._sql import AS_BYTES, Now
from uimessage.chats._tables import chats, claims, deletions, insert_if_new, messages

_HOLDERS = (
    select(chats.c.turn, chats.c.revision)
    .where(chats.c.key.in_(bindparam("keys", expanding=True)))
    .order_by(chats.c.key)
    .with_for_update()
)
_RENEW = UPDATE_CHAT.values(lease=Now() + bindparam("seconds", LEASE, Double))


class Save(NamedTuple):
    token: str
    chat: int
    reply: int
    revision: int
    """Counts the reply's saves, so that one that was given up on cannot land after a later one."""
    json: bytes | None
    """`None` only renews the lease, or ends the reply as it is stored."""
    status: Status


def save(connection: Connection, saves: Sequence[Save], worker: str | None) -> tuple[set[str], list[str]]:
    """Write many replies at once. Give the tokens that still hold their chats, and `worker`'s stops."""
    revisions = dict(connection.execute(_HOLDERS, {"keys": [save.chat for save in saves]}).all())
    taken = [save for save in saves if save.token in revisions and save.revision >= revisions[save.token]]
    written, renewed, ended = [], [], []
    for _, chat, reply, revision, content, status in taken:
        if content is not None:
            written.append({"at_key": chat, "at_number": reply, "content": content, "status": status})
        if status == "streaming":
            renewed.append({"at_key": chat, "revision": revision})
        else:
            ended.append({"at_key": chat, "revision": revision, "status": status} | NO_LIVE_REPLY)
    for statement, rows in ((_rows.WRITE_MESSAGE, written), (_RENEW, renewed), (UPDATE_CHAT, ended)):
        if rows:
            connection.execute(statement, rows)
    return {save.token for save in taken}, [] if worker is None else _reads.stops(connection, worker)


def stop(connection: Connection, address: Address, token: str, overruled: str | None) -> Busy | None:
    """Ask a turn's reply to stop, or end it as it is stored if it is `overruled`."""
    chat = _rows.lock(connection, address)
    if chat is None or chat.turn != token or chat.status != "streaming":
        return None
    if not (busy := _rows.ask_to_stop(connection, chat, overruled)):
        connection.execute(
            UPDATE_CHAT, {"at_key": chat.key, "status": "aborted", "turn": None} | NO_LIVE_REPLY
        )
    return busy


def put(
    connection: Connection, address: Address, new: list[tuple[str, bytes]], title: str, overruled: str | None
) -> Busy | None:
    """Make `new`, each a role and a message's JSON, the history. What differs from it is set aside."""
    chat = _rows.lock_or_create(connection, address)
    if busy := _rows.ask_to_stop(connection, chat, overruled):
        return busy
    numbers, stored, _ = _rows.history(connection, chat)
    kept = sum(takewhile(bool, (old == content for old, (_, content) in zip(stored, new, strict=False))))
    if kept == len(stored) == len(new) and chat.status is not None:
        return None
    if kept < len(stored):
        _rows.set_aside(connection, chat, numbers[kept], "put")
    last_number = _rows.append(connection, chat, new[kept:])
    numbers[kept:] = range(chat.last_number + 1, last_number + 1)
    replies = [number for number, (role, _) in zip(numbers, new, strict=True) if role == "assistant"]
    turn = {"reply": replies[-1], "status": "completed"} if replies else {"reply": None, "status": None}
    changes = {"title": title, "last_number": last_number, "request": None, "turn": None}
    connection.execute(_rows.TOUCH_CHAT, {"at_key": chat.key} | changes | turn | NO_LIVE_REPLY)
    return None


def erase(connection: Connection, address: Address, overruled: str | None) -> Busy | bool:
    """Delete a chat, and say whether there was one. Its questions' ids stay, to be refused from old tabs."""
    if (chat := _rows.lock(connection, address)) is None:
        return False
    if busy := _rows.ask_to_stop(connection, chat, overruled):
        return busy
    questions = select(_reads.JSON).where(messages.c.chat == chat.key, messages.c.role == "user")
    ids = _core.message_ids(connection.scalars(questions, execution_options=AS_BYTES).all())
    ids = sorted({*ids, *json.loads(chat.deleted or "[]")})
    connection.execute(delete(deletions).where(deletions.c.address == (digest := _rows.digest(*address))))
    connection.execute(insert(deletions).values(address=digest, questions=json.dumps(ids)))
    connection.execute(delete(messages).where(messages.c.chat == chat.key))
    connection.execute(delete(chats).where(chats.c.key == chat.key))
    return True


def claim(connection: Connection, address: Address, approval_id: str, max_age: float) -> bool:
    """Say whether this is an approval's first use. A claim outlives its chat, but not the signature."""
    connection.execute(delete(claims).where(claims.c.expires_at < Now()))
    approval = _rows.digest(*address, approval_id)
    return insert_if_new(connection, claims, approval=approval, expires_at=Now() + 2 * max_age)
