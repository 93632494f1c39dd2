"""Turns that are large enough to be worked on in threads give what small ones give."""

import asyncio
import json

import pytest
from psycopg import ClientCursor
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine

import uimessage as ui
from chat import kinds, text_of
from chats.turns import assembled, calls, chunks, load, never, question, says, take
from endpoint.asking import chat_model
from models.loopback import provider
from models.wire import EVENTS
from uimessage import _core
from uimessage.chats import Chats
from uimessage.testing import Call, ScriptedModel

pytestmark = pytest.mark.packages

TEXT = "é😀 " * (_core.LARGE_BYTES // 3)
ROWS = {"rows": [{"number": number, "note": "ü"} for number in range(_core.LARGE_BYTES // 16)]}


async def test_a_large_question_reaches_the_provider_and_the_database_whole(chats, other):
    request = ui.parse_chat_request(json.dumps({"id": "c", "message": question("u", TEXT)}))
    with provider(EVENTS["openai-chat"]("Seen")) as server:
        model = chat_model(server.url)
        reply = await chats.reply(request, lambda turn: turn.stream_text(model, system="Hi"), owner="me")
        seen = assembled(await chunks(reply))
    assert [message["content"] for message in server.bodies[0]["messages"]] == ["Hi", TEXT]
    assert "transfer-encoding" not in server.requests[0][2]
    assert (await load(other)).messages == [question("u", TEXT), seen]
    assert assembled(await chunks(await other.reply(request, never, owner="me"))) == seen


async def summarise(result):
    return {"type": "json", "value": len(result.output["rows"])}


@pytest.mark.parametrize(
    ("hook", "shown"), [(None, ROWS), (summarise, len(ROWS["rows"]))], ids=["raw", "hook"]
)
async def test_a_large_result_reaches_the_model_in_its_own_turn_and_the_next(chats, hook, shown):
    model = ScriptedModel(Call("search"), "Found", "Again")
    tools = {"search": ui.Tool(execute=lambda: ROWS, to_model_output=hook)}
    replies = [
        await take(chats, [question(id)], lambda turn: turn.stream_text(model), tools=tools)
        for id in ("u1", "u2")
    ]
    assert [messages[2]["content"][0]["output"]["value"] for messages in [*model.requests][1:]] == [shown] * 2
    assert (await load(chats)).messages[1::2] == replies
    assert (calls(replies[0])[0]["output"], text_of(replies[1])) == (ROWS, "Again")


async def test_a_change_to_a_large_history_reaches_the_model(chats):
    def answer(turn):
        turn.messages[0]["parts"][0]["text"] = "short"
        return turn.stream_text(model)

    model = ScriptedModel("ok")
    await take(chats, [question("u", TEXT)], answer)
    assert model.requests[0][0]["content"][0]["text"] == "short"


async def test_a_large_result_is_saved_when_a_stop_comes_just_after_it():
    async def search():
        asyncio.get_running_loop().call_soon(stream.abort)
        return ROWS

    ends, result = [], ui.stream_text(ScriptedModel(Call("f")), "hi", tools={"f": ui.Tool(execute=search)})
    stream = ui.to_ui_message_stream(result, on_end=ends.append)
    assert kinds(await chunks(stream))[-1] == "abort"
    assert calls(ends[0].response_message)[0]["output"] == ROWS


async def test_large_model_messages_are_checked_and_copied_when_they_are_given():
    messages, model = [{"role": "user", "content": [{"type": "text", "text": TEXT}]}], ScriptedModel("ok")
    with pytest.raises(ui.ValidationError, match=r"messages\[1\]"):
        ui.stream_text(model, [*messages, {"role": "nobody"}])
    result = ui.stream_text(model, messages)
    messages[0]["content"][0]["text"] = "changed"
    await result.text()
    assert (model.requests[0][0]["content"][0]["text"] == TEXT, len(result.response_messages)) == (True, 1)


async def test_a_large_turn_works_on_an_async_engine(url):
    driver = url.replace("sqlite:", "sqlite+aiosqlite:").replace("postgresql:", "postgresql+asyncpg:")
    async with Chats(engine := create_async_engine(driver)) as chats:
        reply = await take(chats, [question("u", TEXT)], says("ok"))
        assert (await load(chats)).messages == [question("u", TEXT), reply]
    await engine.dispose()


@pytest.mark.postgres
async def test_an_engine_that_binds_parameters_on_the_client_stores_a_large_turn(postgres):
    url = postgres.new_database().replace("postgresql:", "postgresql+psycopg:")
    async with Chats(engine := create_engine(url, connect_args={"cursor_factory": ClientCursor})) as chats:
        reply = await take(chats, [question("u", TEXT)], says("ok"))
        assert (await load(chats)).messages == [question("u", TEXT), reply]
    engine.dispose()
