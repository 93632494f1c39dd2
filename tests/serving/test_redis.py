"""Resuming through a real Redis: from another process, and while things fail."""

import asyncio
import signal
from contextlib import asynccontextmanager

import pytest
import redis.asyncio
from redis import Redis

import uimessage as ui
from chat import MASKED, assistant, call, kinds, of_sse, read, text_of
from processes import eventually, free_port, redis_server
from serving.reply import Reply
from serving.servers import Reading, body, serve
from uimessage.resume import RedisStore, ResumableStreams, StreamInUseError

pytestmark = [pytest.mark.packages, pytest.mark.redis]


@pytest.fixture(scope="module")
def here(folder, redis_url):
    with serve(folder, REDIS=redis_url) as server:
        yield server


@pytest.fixture(scope="module")
def there(folder, redis_url):
    with serve(folder, REDIS=redis_url) as server:
        yield server


def resume(server, id, **params):
    return server.http.stream("GET", f"/resumable/{id}/stream", params=params)


def test_another_process_resumes_and_only_for_the_owner(here, there, id):
    with here.post(id, "slow", "/resumable") as response:
        Reading(response).until(b"before")
    with resume(there, id, owner="you") as response:
        assert (response.status_code, response.read()) == (204, b"")
    assert there.http.post(f"/resumable/{id}/stop?owner=you").json() is False
    assert "x-in-use" in there.http.post("/resumable", json=body(id, "second")).headers
    with resume(there, id) as response:
        reading = Reading(response).until(b"before")
        here.open_gate(id)
        replayed = ui.assemble(reading.rest())
    assert [save["messages"][-1] for save in here.saves(id)] == [replayed]
    assert text_of(replayed) == "before after"
    with resume(there, id) as response:
        assert response.status_code == 204


def test_another_process_stops_and_can_start_at_once(here, there, id):
    with here.post(id, "slow", "/resumable") as response:
        reading = Reading(response).until(b"before")
        assert there.http.post(f"/resumable/{id}/stop").json() is True
        assert len(here.saves(id)) == 1
        assert text_of(ui.assemble(there.http.post("/resumable", json=body(id, "next")).content)) == "3: next"
        assert kinds(of_sse(reading.rest()))[-1] == "abort"


@pytest.mark.parametrize(("how", "saves"), [(signal.SIGKILL, 0), (signal.SIGTERM, 1)])
def test_a_reader_learns_that_the_producer_has_gone(folder, redis_url, there, id, how, saves):
    with serve(folder, REDIS=redis_url) as doomed:
        with doomed.post(id, "slow", "/resumable") as response:
            Reading(response).until(b"before")
        with resume(there, id) as response:
            reading = Reading(response).until(b"before")
            doomed.process.send_signal(how)
            assert kinds(of_sse(reading.rest()))[-1] == "error"
        assert len(doomed.saves(id)) == saves
    assert reading.data.endswith(b"[DONE]\n\n")
    assert there.http.post("/resumable", json=body(id, "next")).status_code == 200


@asynccontextmanager
async def workers(url, **options):
    """Two stores that share nothing but Redis."""
    stores = [RedisStore(url, **options) for _ in range(2)]
    try:
        yield [ResumableStreams(store) for store in stores]
    finally:
        await ui.shutdown(30)
        for store in stores:
            await store.aclose()


async def resumed(streams, id):
    while (stream := await streams.resume(id, owner="me")) is None:
        await asyncio.sleep(0.02)
    return stream


@pytest.mark.parametrize("options", [{}, {"decode_responses": True}, {"protocol": 2}, {"protocol": 3}])
async def test_a_continuation_resumes_through_any_client(redis_url, id, options):
    async with redis.asyncio.Redis.from_url(redis_url, **options) as client, workers(client) as (one, two):
        reply = Reply(original_messages=[assistant(call(output="é🚀"))])
        await one.start(id, reply.stream, owner="me")
        replay = await two.resume(id, owner="me")
        assert await two.stop(id, owner="me")
        assert ui.assemble(await read(replay)) == reply.ends[0].response_message


async def test_keys_hold_nothing_of_ids_and_all_expire(redis_url, id):
    name = "a b\r\n*:{x}\ud83d" * 1000
    async with workers(redis_url, prefix=id) as (one, two):
        live = await one.start(name, Reply().stream, owner=name)
        assert await two.stop(name, owner=name)
        await read(live)
        await one.start(name, Reply().stream, owner=name)
        with Redis.from_url(redis_url, decode_responses=True) as client:
            lives = {key: client.pttl(key) for key in client.keys(f"{id}*")}
    assert {"live", "log"} <= {key.split(":")[-1 if key.endswith("live") else -2] for key in lives}
    assert all(key.startswith(f"{id}:v2:") and key.isascii() and len(key) < 200 for key in lives)
    assert all(life != -1 and life <= 70_000 for life in lives.values())


async def test_a_silent_stream_keeps_its_lease(redis_url, id):
    async with workers(redis_url, lease=3) as (one, two):
        reply = Reply()
        await one.start(id, reply.stream, owner="me")
        reader = asyncio.create_task(read(await two.resume(id, owner="me")))
        await asyncio.sleep(4)
        with pytest.raises(StreamInUseError):
            await two.start(id, Reply().stream, owner="me")
        reply.gate.set()
        assert text_of(ui.assemble(await reader)) == "onetwo"


async def test_tokens_are_written_in_batches(redis_url, id):
    gate = asyncio.Event()

    async def execute(writer):
        await gate.wait()
        with writer.text() as text:
            for _ in range(20_000):
                text.write("word ")
                await asyncio.sleep(0)

    async with workers(redis_url, prefix=id) as (one, two):
        await one.start(id, ui.create_ui_message_stream(execute), owner="me")
        replay = await two.resume(id, owner="me")
        gate.set()
        assert text_of(ui.assemble(await read(replay))) == "word " * 20_000
    with Redis.from_url(redis_url) as client:
        [log] = client.keys(f"{id}:*:log:*")
        assert client.xlen(log) < 400


async def test_many_streams_at_once_share_a_few_connections(redis_url, id):
    async with workers(redis_url, timeout=30) as (one, two):
        replies = [Reply() for _ in range(300)]
        await asyncio.gather(*(one.start(f"{id}{n}", r.stream, owner="me") for n, r in enumerate(replies)))
        replays = await asyncio.gather(*(two.resume(f"{id}{n}", owner="me") for n in range(300)))
        for reply in replies:
            reply.gate.set()
        texts = {text_of(ui.assemble(chunks)) for chunks in await asyncio.gather(*map(read, replays))}
        with Redis.from_url(redis_url) as client:
            assert client.info()["connected_clients"] < 40
    assert texts == {"onetwo"}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
@pytest.mark.parametrize("when", ["before", "during"])
async def test_the_live_reader_and_the_save_do_not_need_redis(tmp_path, caplog, how, when):
    with redis_server(tmp_path, port := free_port()) as process:
        async with workers(f"redis://127.0.0.1:{port}", lease=1, timeout=0.5) as (one, two):
            reply = Reply()
            if when == "before":
                process.send_signal(how)
            live = await one.start("c", reply.stream, owner="me")
            if when == "during":
                remote = await resumed(two, "c")
                process.send_signal(how)
                assert (await read(remote))[-1] == MASKED
            assert await two.resume("c", owner="me") is None
            local = await one.resume("c", owner="me")
            reply.gate.set()
            messages = [ui.assemble(await read(stream)) for stream in (live, local)]
    assert messages == [reply.ends[0].response_message] * 2
    assert text_of(messages[0]) == "onetwo"
    assert "Redis failed" in caplog.text


async def test_a_stream_is_copied_again_after_redis_has_lost_it(tmp_path):
    port, reply = free_port(), Reply()
    async with workers(f"redis://127.0.0.1:{port}", lease=3) as (one, two):
        with redis_server(tmp_path, port), Redis(port=port) as client:
            await one.start("c", reply.stream, owner="me")
            await asyncio.to_thread(eventually, lambda: client.keys("*:log:*"))
        with redis_server(tmp_path, port):
            replay = await resumed(two, "c")
            reply.gate.set()
            assert text_of(ui.assemble(await read(replay))) == "onetwo"


async def test_a_write_whose_answer_was_lost_is_not_doubled(tmp_path, caplog):
    with redis_server(tmp_path, port := free_port()) as process:
        async with workers(f"redis://127.0.0.1:{port}", lease=60, timeout=0.5) as (one, two):
            reply = Reply()
            await one.start("c", reply.stream, owner="me")
            replay = await resumed(two, "c")
            process.send_signal(signal.SIGSTOP)
            reply.gate.set()
            await asyncio.to_thread(eventually, lambda: "Redis failed" in caplog.text)
            process.send_signal(signal.SIGCONT)
            assert ui.assemble(await read(replay)) == reply.ends[0].response_message
            await one.start("c", Reply().stream, owner="me")


async def test_idle_followers_share_one_poll(tmp_path):
    with redis_server(tmp_path, port := free_port()), Redis(port=port) as client:
        async with workers(f"redis://127.0.0.1:{port}", timeout=30, lease=60) as (one, two):
            replies = [Reply() for _ in range(100)]
            await asyncio.gather(*(one.start(n, reply.stream, owner="me") for n, reply in enumerate(replies)))
            followers = [aiter(await two.resume(n, owner="me")) for n in range(100)]
            for follower in followers:
                while (await anext(follower))["type"] != "text-delta":
                    pass
            client.config_resetstat()
            while (calls := client.info("commandstats")).get("cmdstat_xlen", {}).get("calls", 0) < 500:
                await asyncio.sleep(0.05)
            await followers.pop().aclose()
            for reply in replies:
                reply.gate.set()
            texts = [[chunk.get("delta", "") async for chunk in follower] for follower in followers]
    assert calls["cmdstat_eval"]["calls"] * 50 < calls["cmdstat_xlen"]["calls"]
    assert {"".join(text) for text in texts} == {"two"}


async def test_large_streams_are_copied_and_read_whole(redis_url, id):
    gate, words = asyncio.Event(), [f"{n} é🚀\n" * 4000 for n in range(20)]

    async def execute(writer):
        await gate.wait()
        with writer.text() as text:
            for word in words:
                text.write(word)

    async with workers(redis_url, prefix=id, timeout=30) as (one, two):
        for n in range(24):
            await one.start(n, ui.create_ui_message_stream(execute), owner="me")
        replays = [await two.resume(n, owner="me") for n in range(24)]
        gate.set()
        texts = {text_of(ui.assemble(chunks)) for chunks in await asyncio.gather(*map(read, replays))}
    assert texts == {"".join(words)}


def test_a_prefix_that_would_defeat_the_hash_tag_is_refused():
    with pytest.raises(ValueError, match="hash tag"):
        RedisStore("redis://127.0.0.1:9", prefix="app{}")


async def test_a_stream_is_written_more_often_once_it_is_followed(redis_url, id):
    async def execute(writer):
        with writer.text() as text:
            while True:
                text.write("word ")
                await asyncio.sleep(0.01)

    async with workers(redis_url, prefix=id, lease=60, timeout=30) as (one, two):
        for name in ("followed", "alone"):
            await one.start(name, ui.create_ui_message_stream(execute), owner="me")
        reader = asyncio.create_task(read(await two.resume("followed", owner="me")))
        with Redis.from_url(redis_url) as client:
            lengths = [0]
            while max(lengths) < 25:
                await asyncio.sleep(0.05)
                lengths = [0, *map(client.xlen, client.keys(f"{id}:*:log:*"))]
        for name in ("followed", "alone"):
            await one.stop(name, owner="me")
        await reader
    _, alone, followed = sorted(lengths)
    assert 0 < alone < followed * 0.7
