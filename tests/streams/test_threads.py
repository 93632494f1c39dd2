"""One object in two threads, WSGI's sync reader, forked workers, and code that runs inside a write."""

import asyncio
import contextlib
import json
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest

import uimessage as ui
from chat import OPEN, delta, kinds, of_sse, read, run, text_of, to_sse, user


async def test_worker_threads_may_write_and_wake_the_reader():
    heard = threading.Event()

    def produce(writer, letter):
        with writer.text() as text:
            heard.wait()
            for _ in range(2000):
                text.write(letter)

    async def execute(writer):
        await asyncio.gather(*(asyncio.to_thread(produce, writer, letter) for letter in "abc"))

    reader = ui.create_ui_message_stream(execute).sse()
    first = await anext(reader)
    heard.set()
    message = ui.assemble(b"".join([first, *await read(reader)]))
    assert sorted(part["text"] for part in message["parts"]) == [letter * 2000 for letter in "abc"]


def test_two_threads_feeding_one_assembler_lose_nothing():
    assembler, data = ui.Assembler(), to_sse(*[delta("x")] * 1000, done=False)
    assembler.add(OPEN)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assembler.feed, [data] * 100))
    assert text_of(assembler.message) == "x" * 100_000


def test_threads_convert_side_by_side():
    bodies = [json.dumps([user(str(n) * 5000)]) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ui.convert_json, bodies)) == list(map(ui.convert_json, bodies))


async def test_a_serializer_may_write_and_may_change_the_chunk():
    def execute(writer):
        class Meddler(pydantic.BaseModel):
            @pydantic.model_serializer
            def dump(self):
                writer.data("inner", 1)
                payload.clear()
                return "outer"

        payload = {"a": Meddler(), "b": 2}
        writer.data("outer", payload)

    chunks, _ = await run(execute)
    assert chunks[1:] == [{"type": "data-inner", "data": 1}, {"type": "data-outer", "data": {"a": "outer"}}]


async def endless(writer):
    writer.write(OPEN)
    await asyncio.Event().wait()


def test_a_wsgi_server_that_closes_the_body_has_saved():
    for reads in 0, 1:
        ends = []
        with contextlib.closing(ui.create_ui_message_stream(endless, on_end=ends.append).sse_sync()) as body:
            assert all(next(body) for _ in range(reads))
        assert [(end.is_cancelled, len(end.response_message["parts"])) for end in ends] == [(True, reads)]


def test_another_thread_may_abort():
    stream = ui.create_ui_message_stream(endless)
    first = next(body := stream.sse_sync())
    stream.abort()
    assert kinds(of_sse(b"".join([first, *body]))) == ["start", "text-start", "abort"]


def serve_one():
    body = ui.create_ui_message_stream(lambda writer: writer.data("n", 1)).sse_sync()
    assert ui.assemble(b"".join(body))["parts"] == [{"type": "data-n", "data": 1}]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_gets_a_loop_of_its_own():
    serve_one()
    worker = multiprocessing.get_context("fork").Process(target=serve_one, daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_a_wsgi_process_saves_at_exit_even_through_a_worker_thread():
    script = """
import asyncio, uimessage
async def execute(writer):
    writer.data("n", 1)
    await asyncio.Event().wait()
save = lambda end: asyncio.to_thread(print, end.outcome.status)
uimessage.abort_on_sigterm(0.1)
next(body := uimessage.create_ui_message_stream(execute, on_end=save).sse_sync())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).strip() == "failed"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_fork_during_the_first_sync_stream_leaves_the_child_working():
    script = """
import asyncio, os, signal, threading, uimessage
inside, forked, new_event_loop = threading.Event(), threading.Event(), asyncio.new_event_loop
def slow_loop():
    asyncio.new_event_loop = new_event_loop
    inside.set(), forked.wait()
    return new_event_loop()
asyncio.new_event_loop = slow_loop
serve = lambda: b"".join(uimessage.create_ui_message_stream(lambda writer: None).sse_sync())
threading.Thread(target=serve).start()
inside.wait()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(b"[DONE]" not in serve())
forked.set()
print(os.wait()[1])
"""
    assert (
        subprocess.check_output([sys.executable, "-W", "ignore", "-c", script], text=True, timeout=60)
        == "0\n"
    )
