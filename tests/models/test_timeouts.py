"""No reply waits for ever: not for its first chunk, its next, a tool or its end."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

import uimessage as ui
from chat import kinds, text_of, until
from models.wire import (
    ALL_EVENTS,
    EVENTS,
    MODULES,
    calls_of,
    chat_events,
    choice,
    finish,
    frames,
    on_the_wire,
)
from streams.clock import moves_the_clock, skip, wait
from uimessage.providers import Response
from uimessage.testing import Call, ScriptedModel

PINGS = b': keep-alive\n\nevent: ping\ndata: {"type": "ping"}\n\n'


class Stalling:
    """Sends some events, and then `filler` every second for ever."""

    def __init__(self, format, events, filler=b": keep-alive\n\n"):
        self.format, self.events, self.filler, self.is_open = format, events, filler, False

    async def pieces(self):
        for frame in on_the_wire(self.format, self.events):
            yield frame
        while True:
            await asyncio.sleep(1)
            yield self.filler

    @asynccontextmanager
    async def respond(self, request):
        self.is_open = True
        try:
            yield Response(self.pieces(), self.format)
        finally:
            self.is_open = False


class Unreachable:
    @asynccontextmanager
    async def respond(self, request):
        yield await asyncio.Future()


def start(model, **options):
    return asyncio.create_task(finish(ui.stream_text(model, "hi", **options)))


@pytest.mark.parametrize("format", EVENTS)
@moves_the_clock
async def test_pings_and_an_opening_event_are_not_a_first_chunk(format):
    model = Stalling(format, EVENTS[format]("Hi")[:1], PINGS if format == "anthropic" else b": hm\n\n")
    reply = start(model, timeout=ui.Timeout(first_chunk=60, chunk=10))
    await wait(40)
    assert not reply.done()
    await wait(21)
    chunks, end = await reply
    assert (kinds(chunks), end.outcome.error.limit, model.is_open) == (
        ["start", "error"],
        "first_chunk",
        False,
    )
    assert isinstance(end.outcome.error, TimeoutError)
    assert "Timeout(first_chunk=60)" in str(end.outcome.error)


@moves_the_clock
async def test_a_request_that_gets_no_response_times_out():
    reply = start(Unreachable(), timeout=ui.Timeout(first_chunk=20, chunk=None))
    await wait(21)
    assert (await reply)[1].outcome.error.limit == "first_chunk"


@moves_the_clock
async def test_silence_in_mid_reply_ends_it_and_keeps_what_came():
    model = Stalling("anthropic", EVENTS["anthropic"]("So far")[:4], PINGS)
    reply = start(ui.Fallback(model, ScriptedModel("Never.")), timeout=ui.Timeout(chunk=50))
    await wait(40)
    assert not reply.done()
    await wait(20)
    chunks, end = await reply
    assert (end.outcome.error.limit, text_of(end.response_message)) == ("chunk", "So far")
    assert (kinds(chunks)[-2:], model.is_open) == (["text-end", "error"], False)


@pytest.mark.parametrize("format", ALL_EVENTS)
@pytest.mark.parametrize("timeout", [ui.Timeout(), ui.Timeout(None, None, None, None)])
@moves_the_clock
async def test_a_response_whose_body_stays_open_after_its_last_event_soon_ends(format, timeout):
    reply = start(model := Stalling(format, ALL_EVENTS[format]("Done"), b""), timeout=timeout)
    await wait(4)
    assert (reply.done(), model.is_open) == (True, False)
    _, end = await reply
    assert (end.outcome.status, end.response_message["parts"][-1]["state"]) == ("completed", "done")


@pytest.mark.parametrize(("events", "status"), [(-1, "completed"), (-2, "failed"), (0, "failed")])
@moves_the_clock
async def test_done_is_the_last_event_of_a_chat_response(events, status):
    reply = start(Stalling("openai-chat", chat_events("Done")[:events], b"data: [DONE]\n\n"))
    await wait(5)
    assert reply.done()
    outcome = (await reply)[1].outcome
    assert (outcome.status, isinstance(outcome.error, TimeoutError)) == (status, False)


@moves_the_clock
async def test_usage_is_waited_for_until_the_chunk_limit_and_the_reply_is_whole_without_it():
    reply = start(Stalling("openai-chat", chat_events("Done")[:-1]), timeout=ui.Timeout(chunk=50))
    await wait(10)
    assert not reply.done()
    await wait(55)
    assert (await reply)[1].outcome.status == "completed"


@pytest.mark.parametrize("delay", [0, 1])
@moves_the_clock
async def test_the_total_limits_a_transform_that_hangs(delay):
    async def hanging(chunks):
        async for chunk in chunks:
            yield chunk
            if chunk["type"] == "text-delta":
                await asyncio.Future()

    result = ui.stream_text(ScriptedModel("word " * 100, delay=delay), "hi", timeout=ui.Timeout(total=20))
    reply = asyncio.create_task(finish(result, transform=hanging))
    await wait(22)
    assert reply.done()
    chunks, end = await reply
    assert (end.outcome.error.limit, kinds(chunks).count("error")) == ("total", 1)
    assert text_of(end.response_message).strip() == "word"


@moves_the_clock
async def test_a_reply_that_keeps_coming_meets_only_the_total():
    model = Stalling("openai-chat", [], frames([choice({"content": "a "})])[0])
    reply = start(model, timeout=ui.Timeout(first_chunk=10, chunk=10, total=70))
    await wait(71)
    _, end = await reply
    assert (end.outcome.error.limit, end.outcome.error.retryable, model.is_open) == ("total", False, False)
    assert text_of(end.response_message).count("a") > 20


@moves_the_clock
async def test_a_slow_reader_is_not_the_providers_silence():
    result = ui.stream_text(ScriptedModel(("w" * 999 + " ") * 1000), "hi", timeout=ui.Timeout(chunk=5))
    pieces = ui.to_ui_message_stream(result).sse()
    await anext(pieces)
    await wait(60)
    assert result.steps[0].finish_reason is None
    assert b'"finishReason":"stop"' in b"".join([piece async for piece in pieces])


def test_the_defaults_limit_every_wait_for_a_provider():
    assert ui.Timeout() == ui.Timeout(first_chunk=600, chunk=600, tool=None, total=3600)


@pytest.mark.parametrize("opened_by", ["stream_text", "from_stream"])
@moves_the_clock
async def test_a_provider_that_sends_only_comments_is_dropped_by_default(opened_by):
    model = Stalling("openai-chat", [])
    opened = MODULES[model.format].from_stream(model.pieces())
    reply = asyncio.create_task(finish(ui.stream_text(model, "hi") if opened_by == "stream_text" else opened))
    await wait(601)
    await opened.aclose()
    assert (await reply)[1].outcome.error.limit == "first_chunk"


@moves_the_clock
async def test_an_async_tool_that_times_out_fails_its_call_and_the_reply_goes_on():
    async def slow():
        await asyncio.Future()

    async def own_timeout():
        raise TimeoutError

    tools = {"slow": ui.tool(slow), "own": ui.tool(own_timeout), "quick": ui.Tool(execute=lambda: 1)}
    model = ScriptedModel([Call("slow"), Call("own")], "Sorry.")
    reply = start(model, tools=tools, timeout=ui.Timeout(tool=20, chunk=5))
    await wait(25)
    _, end = await reply
    assert [call["errorText"] for call in calls_of(end)] == [
        "The tool timed out after 20 seconds. The tool may have run.",
        "An error occurred.",
    ]
    assert (end.outcome.status, text_of(end.response_message)) == ("completed", "Sorry.")


@pytest.mark.parametrize("kind", ["returns", "yields", "raises"])
@moves_the_clock
async def test_a_sync_tool_that_times_out_holds_nothing_up_and_changes_nothing_later(kind, caplog):
    started, release, threads = threading.Event(), threading.Event(), []

    def block():
        threads.append(threading.current_thread())
        started.set()
        release.wait(60)
        return 1 / (kind != "raises")

    def generate():
        yield block()

    tools = {"f": ui.tool(generate if kind == "yields" else block)}
    result = ui.stream_text(ScriptedModel(Call("f"), "No."), "hi", tools=tools, timeout=ui.Timeout(tool=30))
    reply = asyncio.create_task(finish(result))
    await until(started.is_set)
    skip(30)
    _, end = await reply
    assert (threads[0].is_alive(), end.outcome.status) == (True, "completed")
    release.set()
    await until(lambda: not threads[0].is_alive())
    assert "timed out" in calls_of(end)[0]["errorText"]
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@moves_the_clock
async def test_the_total_timeout_is_raised_to_one_who_reads_the_reply():
    for read in (lambda result: result.text(), lambda result: anext(c async for c in result if not c)):
        reply = asyncio.ensure_future(read(ui.stream_text(Unreachable(), "hi", timeout=ui.Timeout(total=5))))
        await wait(6)
        with pytest.raises(ui.ReplyTimeoutError, match="total=5"):
            await reply


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "5"])
def test_a_limit_that_is_no_time_is_refused(seconds):
    with pytest.raises(ValueError, match="tool is a positive number"):
        ui.Timeout(tool=seconds)
    with pytest.raises(TypeError, match=r"Timeout\(total=60\)"):
        ui.stream_text(ScriptedModel(), "hi", timeout=seconds)
