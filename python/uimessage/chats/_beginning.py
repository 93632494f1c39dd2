"""The transaction that checks a request against the stored chat, and begins its turn."""

import hashlib
import json
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from uimessage import ChatRequest, _core
from uimessage.chats import _rows
from uimessage.chats._database import call_off_loop
from uimessage.chats._reads import LastTurn
from uimessage.chats._records import Address, Status
from uimessage.chats._rows import LEASE, Busy, LockedChat
from uimessage.chats._sql import Now
from uimessage.chats._tables import messages

_BEGIN = _rows.TOUCH_CHAT.values(lease=Now() + LEASE, status="streaming", revision=0, stop=None)
_REPLY_TO = select(messages.c.number).where(
    messages.c.chat == bindparam("key"),
    messages.c.request == bindparam("digest"),
    messages.c.replaced_by.is_distinct_from("put"),
)


class Question(NamedTuple):
    request: ChatRequest
    sent: bytes
    """The request's messages."""
    client_tools: list[str] | None

    def digest(self) -> str:
        """Give what two requests share if one is a copy of the other."""
        key = _core.request_key(self.request, self.sent, _core.dumps(self.request.extra))
        return hashlib.sha256(key).hexdigest()


class StoredChat(NamedTuple):
    """What the rules need to know of a chat. `rust/core/src/request/plan.rs` describes the fields."""

    messages: list[bytes]
    set_aside: list[bytes]
    deleted: list[str]
    status: Status | None
    has_same_key: bool
    is_known_edit: bool


class Begun(NamedTuple):
    """The question is stored, and the reply's row waits for it."""

    chat: int
    reply: int
    history: bytes


def begin(
    connection: Connection, address: Address, asked: Question, token: str, worker: str, overruled: str | None
) -> Begun | Busy | LastTurn:
    """Store a request's question, and give the chat to this token. A repeat gives the last turn."""
    request, chat = asked.request, _rows.lock_or_create(connection, address)
    numbers, current, set_aside = _rows.history(connection, chat)
    digest = call_off_loop(connection, len(asked.sent), asked.digest)
    deleted = json.loads(chat.deleted) if chat.deleted else []
    is_known_edit = _is_known_edit(connection, chat, request, digest)
    stored = StoredChat(current, set_aside, deleted, chat.status, chat.request == digest, is_known_edit)
    size = sum(map(len, (asked.sent, *current, *set_aside)))
    plan = call_off_loop(
        connection, size, partial(_core.plan_turn, request, asked.sent, stored, asked.client_tools)
    )
    if plan is None:
        return LastTurn(chat.turn, chat.reply, chat.status)
    if busy := _rows.ask_to_stop(connection, chat, overruled):
        return busy

    kept, continues = plan["kept"], plan["continues"]
    if kept < len(numbers):
        _rows.set_aside(connection, chat, numbers[kept], "turn")
    last_kept = {"at_key": chat.key, "at_number": numbers[kept - 1] if kept else None}
    if plan["answered"] is not None:
        connection.execute(_rows.WRITE_MESSAGE, last_kept | {"content": plan["answered"]})
    if continues:
        connection.execute(_rows.UPDATE_MESSAGE, last_kept | {"status": "streaming"})
    last_number = _rows.append(connection, chat, plan["added"], None if continues else digest)
    reply = numbers[kept - 1] if continues else last_number
    turn = {"last_number": last_number, "reply": reply, "request": digest, "turn": token, "worker": worker}
    title = {} if plan["title"] is None else {"title": plan["title"]}
    connection.execute(_BEGIN, {"at_key": chat.key} | turn | title)
    return Begun(chat.key, reply, plan["history"])


def _is_known_edit(connection: Connection, chat: LockedChat, request: ChatRequest, digest: str) -> bool:
    if request.message_id is None or request.trigger != "submit-message":
        return False
    return connection.execute(_REPLY_TO, {"key": chat.key, "digest": digest}).first() is not None
