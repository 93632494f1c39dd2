"""A reply that another worker runs is resumed from its saves, or from Redis."""

import asyncio
import json
import random

import pytest

import uimessage as ui
from chat import kinds, of_sse, text_of
from chats.turns import Held, assembled, calls, chunks, load, question, says, start, take, texts
from processes import free_port, redis_server
from uimessage import _core
from uimessage.chats import Chats
from uimessage.resume import RedisStore
from uimessage.testing import Call, ScriptedModel

pytestmark = pytest.mark.packages


async def resume_and_release(worker, held):
    """The text must arrive while the reply is still live."""
    sent = []
    async for chunk in await worker.resume("c", owner="me"):
        sent.append(chunk)
        if chunk["type"] == "text-delta":
            held.release.set()
    return sent


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_a_live_reply_is_resumed_from_its_start(chats, other, where):
    await start(chats, [question("u")], held := Held(), checkpoint_interval=0.05)
    assert await chats.resume("c", owner="another") is None
    reply = assembled(await resume_and_release(chats if where == "here" else other, held))
    assert (reply, text_of(reply)) == ((await load(chats)).messages[1], "one two")
    assert await other.resume("c", owner="me") is None


async def test_a_tool_that_is_running_elsewhere_is_not_shown_as_failed(chats, other):
    started, release = asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        await release.wait()
        return "done"

    model, tools = ScriptedModel(Call("slow"), "ok"), {"slow": ui.Tool(execute=slow)}
    await start(chats, [question("u")], lambda turn: turn.stream_text(model), tools=tools)
    await started.wait()
    sent = []
    async for chunk in await other.resume("c", owner="me"):
        sent.append(chunk)
        if chunk["type"] == "tool-input-available":
            release.set()
    assert "tool-output-error" not in kinds(sent)
    assert assembled(sent) == (await load(chats)).messages[1]
    assert calls(assembled(sent))[0]["output"] == "done"


@pytest.mark.redis
async def test_with_redis_another_worker_needs_no_save_to_resume(url, tmp_path):
    with redis_server(tmp_path, port := free_port()):
        stores = [RedisStore(f"redis://127.0.0.1:{port}") for _ in range(2)]
        async with Chats(url, streams=stores[0]) as chats, Chats(url, streams=stores[1]) as other:
            await start(chats, [question("u")], held := Held(), checkpoint_interval=3600)
            assert text_of(assembled(await resume_and_release(other, held))) == "one two"
        for store in stores:
            await store.aclose()


async def test_with_redis_down_nothing_is_lost(url):
    stores = [RedisStore(f"redis://127.0.0.1:{free_port()}") for _ in range(2)]
    async with Chats(url, streams=stores[0]) as chats, Chats(url, streams=stores[1]) as other:
        first = await start(chats, [question("u1")], held := Held())
        await held.started.wait()
        resumed = await other.resume("c", owner="me")
        await take(other, [question("u2")], says("a2"))
        assert assembled(await chunks(resumed)) == assembled(await chunks(first))
        assert texts((await load(chats)).messages) == ["u1", "one", "u2", "a2"]
    for store in stores:
        await store.aclose()


def reply_chunks(dice):
    yield {"type": "start", "messageId": "a", "messageMetadata": {"n": 0}}
    for step in range(dice.randint(1, 3)):
        yield {"type": "start-step"}
        for number in range(dice.randint(1, 5)):
            id, kind = (
                f"{step}-{number}",
                dice.choice(["text", "reasoning", "tool", "data", "other", "reset"]),
            )
            if kind in ("text", "reasoning"):
                yield {"type": f"{kind}-start", "id": id}
                yield from ({"type": f"{kind}-delta", "id": id, "delta": f"é{id}😀"} for _ in range(3))
                yield {"type": f"{kind}-end", "id": id, "providerMetadata": {"p": {"signature": id}}}
            elif kind == "tool":
                call = {"toolCallId": id, "toolName": "f"}
                yield {"type": "tool-input-start", **call}
                yield {"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": '{"a'}
                yield {"type": "tool-input-available", **call, "input": {"a": 1}}
                yield {"type": "tool-output-available", "toolCallId": id, "output": 1, "preliminary": True}
                yield dice.choice(
                    [
                        {"type": "tool-output-available", "toolCallId": id, "output": 2},
                        {"type": "tool-output-error", "toolCallId": id, "errorText": "No."},
                    ]
                )
            elif kind == "data":
                yield from ({"type": "data-x", "id": id, "data": value} for value in range(2))
            elif kind == "other":
                yield {"type": "source-url", "sourceId": id, "url": "https://example.com"}
                yield {"type": "message-metadata", "messageMetadata": {"n": id}}
            else:
                yield {"type": "reset-step"}
        yield {"type": "finish-step"}


def test_any_series_of_saves_is_followed_to_the_same_message():
    for seed in range(300):
        dice, saved, follower, sent = random.Random(seed), ui.Assembler(), _core.Follower(b"[]", 7), b""
        for chunk in reply_chunks(dice):
            saved.add(chunk)
            if dice.random() < 0.4:
                sent += follower.advance(json.dumps(saved.message).encode(), True)
        sent += follower.advance(json.dumps(saved.message).encode(), False)
        assert assembled(of_sse(sent)) == saved.message, seed
