"""Short ways to take turns in tests of `Chats`. Each is in the chat `c` of the owner `me`."""

import asyncio
import copy
from contextlib import contextmanager

import sqlalchemy

import uimessage as ui
from chat import text_of


def question(id, text=None):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text or id}]}


def says(text):
    def answer(turn):
        with turn.writer.text() as part:
            part.write(text)

    return answer


def never(_):
    raise AssertionError("this request must not be answered")


class Held:
    """An answer that says "one", and " two" once it is released."""

    def __init__(self):
        self.started, self.release, self.calls = asyncio.Event(), asyncio.Event(), 0

    async def __call__(self, turn):
        self.calls += 1
        with turn.writer.text() as part:
            part.write("one")
            self.started.set()
            await self.release.wait()
            part.write(" two")


async def start(chats, messages, answer, body=None, **options):
    request = ui.parse_chat_request({"id": "c", "messages": messages} | (body or {}))
    return await chats.reply(request, answer, owner="me", **options)


async def chunks(stream):
    return [chunk async for chunk in stream]


def assembled(chunks, message=None):
    assembler = ui.Assembler(copy.deepcopy(message))
    for chunk in chunks:
        assembler.add(chunk)
    return assembler.message


async def take(chats, messages, answer, body=None, **options):
    """One whole turn. Gives the reply as the browser then has it."""
    sent = await chunks(await start(chats, messages, answer, body, **options))
    continues = messages and messages[-1]["role"] == "assistant"
    return assembled(sent, messages[-1] if continues else None)


def load(chats):
    return chats.load("c", owner="me")


def texts(messages):
    return [text_of(message) for message in messages]


async def until_stored(chats, condition):
    while not condition(chat := await load(chats)):
        await asyncio.sleep(0.02)
    return chat


def calls(message):
    return [part for part in message["parts"] if "toolCallId" in part]


def decided(message, approved=True):
    message = copy.deepcopy(message)
    for call in calls(message):
        if call["state"] == "approval-requested":
            call["state"], call["approval"]["approved"] = "approval-responded", approved
    return message


@contextmanager
def connected(url):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


def sql(url, statement):
    with connected(url) as connection:
        result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None
