"""The application's own callbacks beside those of `Chats`."""

import asyncio

import pytest

from chat import text_of, until
from chats.turns import Held, load, question, says, start

pytestmark = pytest.mark.packages


async def test_a_stop_saves_a_reply_whose_on_checkpoint_hangs(chats, monkeypatch):
    monkeypatch.setattr("uimessage._streams.deadlines.CLEAN_UP", 0.05)
    hangs = asyncio.Event()

    async def on_checkpoint(_):
        hangs.set()
        await asyncio.Future()

    await start(chats, [question("q")], Held(), on_checkpoint=on_checkpoint, checkpoint_interval=0.01)
    await hangs.wait()
    await chats.stop("c", owner="me")
    chat = await load(chats)
    assert (chat.status, text_of(chat.messages[-1])) == ("aborted", "one")


def test_the_end_of_asyncio_run_spares_the_tasks_of_a_turns_on_end(chats):
    log = []

    async def bill():
        log.append("begun")
        await asyncio.sleep(0.05)
        log.append("billed")

    async def main():
        await start(chats, [question("q")], says("Hi."), on_end=lambda _: asyncio.wait_for(bill(), 600))
        await until(lambda: log)

    asyncio.run(main())
    assert log == ["begun", "billed"]
