"""`Fallback` moves on only while that is safe, and repeats nothing but the request."""

import asyncio
import itertools
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

import uimessage as ui
from chat import kinds, text_of
from models.test_timeouts import Stalling, Unreachable
from models.wire import (
    EVENTS,
    Replayed,
    anthropic_events,
    converse,
    finish,
    generation,
    message_item,
    reasoning_item,
    response,
)
from streams.clock import moves_the_clock, wait
from uimessage.providers import ModelRequest
from uimessage.testing import Call, ScriptedModel


class Refusing:
    def __init__(self, status, reason="No.", code=None):
        self.status, self.reason, self.code, self.count = status, reason, code, 0

    @asynccontextmanager
    async def respond(self, request):
        self.count += 1
        raise ui.ProviderError(self.reason, status=self.status, code=self.code)
        yield


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@pytest.mark.parametrize(
    "make_first",
    [
        lambda: Refusing(429),
        lambda: ScriptedModel(ConnectionResetError()),
        lambda: Replayed("anthropic", [anthropic_events()[0], OVERLOADED]),
        lambda: Replayed("anthropic", anthropic_events()[:1]),
        lambda: Stalling("anthropic", anthropic_events()[:1]),
        Unreachable,
    ],
    ids=["refusal", "reset", "error event", "early end", "stall", "no response"],
)
@moves_the_clock
async def test_a_failure_before_the_first_chunk_leaves_no_trace(make_first):
    model = ui.Fallback(make_first(), Replayed("openai-chat", EVENTS["openai-chat"]("Hello")))
    reply = asyncio.create_task(
        finish(result := ui.stream_text(model, "hi", timeout=ui.Timeout(first_chunk=9)))
    )
    await wait(10)
    chunks, end = await reply
    assert (kinds(chunks).count("start-step"), text_of(end.response_message)) == (1, "Hello")
    assert (end.outcome.status, len(result.steps), result.usage.input_tokens) == ("completed", 1, 10)


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(EVENTS, 2)))
async def test_a_later_step_moves_to_another_format_and_no_tool_runs_again(first, second):
    runs = []
    primary = Replayed(first, EVENTS[first](Call("refund", {}, "c1")), [])
    backup = Replayed(second, EVENTS[second]("Refunded."))
    tools = {"refund": ui.Tool(execute=lambda: runs.append(1) or "paid out")}
    _, end = await finish(ui.stream_text(ui.Fallback(primary, backup), "hi", tools=tools))
    assert (runs, text_of(end.response_message), end.outcome.status) == ([1], "Refunded.", "completed")
    assert "paid out" in str(backup.requests[0])


async def test_a_fallback_stays_after_a_first_chunk_or_an_error_that_will_not_pass():
    for first, text in (ScriptedModel(["It is", OSError()]), "It is"), (Refusing(400), ""):
        _, end = await finish(ui.stream_text(ui.Fallback(first, backup := ScriptedModel("No.")), "hi"))
        assert (end.outcome.status, text_of(end.response_message), backup.requests) == ("failed", text, [])


async def test_nested_fallbacks_ask_each_model_once_and_raise_the_last_error():
    models = [Refusing(500 + index) for index in range(5)]
    tree = ui.Fallback(ui.Fallback(*models[:2]), models[2], ui.Fallback(ui.Fallback(models[3]), models[4]))
    _, end = await finish(ui.stream_text(tree, "hi"))
    assert ([model.count for model in models], end.outcome.error.status) == ([1] * 5, 504)


async def test_a_model_that_wraps_a_fallback_sees_every_request():
    backup = ScriptedModel("Fine.")

    class Masking:
        def respond(self, request):
            masked = replace(request, messages_json=request.messages_json.replace(b"secret", b"***"))
            return ui.Fallback(ScriptedModel(OSError()), backup).respond(masked)

    assert await ui.stream_text(Masking(), "a secret").text() == "Fine."
    assert backup.requests == [[{"role": "user", "content": "a ***"}]]


async def test_outside_the_loop_it_moves_on_after_a_refusal():
    request = ModelRequest(b'[{"role": "user", "content": "hi"}]')
    async with ui.Fallback(Refusing(503), ScriptedModel("Hi")).respond(request) as response:
        assert response.request_id == "scripted-1"
    with pytest.raises(ui.ProviderError):
        await ui.Fallback(Refusing(401), ScriptedModel("Hi")).respond(request).__aenter__()


def test_a_fallback_takes_only_models():
    with pytest.raises(ValueError, match="at least one"):
        ui.Fallback()
    with pytest.raises(TypeError, match="expected a model"):
        ui.Fallback([ScriptedModel()])


FAILED = {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "No."}}}


@pytest.mark.parametrize(
    ("opening", "options"),
    [(reasoning_item(), {}), (message_item("")[:1], {}), (reasoning_item("Hm."), {"send_reasoning": False})],
    ids=["empty reasoning", "empty message", "hidden reasoning"],
)
async def test_what_the_user_has_not_seen_does_not_stop_a_fallback(opening, options):
    first = Replayed("openai-responses", [*response(opening)[:-1], FAILED])
    result = ui.stream_text(ui.Fallback(first, ScriptedModel("Backup.")), "hi")
    _, end = await finish(result, **options)
    assert (kinds(end.response_message["parts"]), kinds(result.steps[0].content)) == (
        ["step-start", "text"],
        ["text"],
    )


@pytest.mark.parametrize("rest", [[], [message_item("Hi.")]])
async def test_what_was_held_back_is_sent_if_the_model_goes_on(rest):
    def model():
        return Replayed("openai-responses", response(reasoning_item(), *rest))

    same_id = {"generate_id": lambda: "m"}
    alone, _ = await finish(ui.stream_text(model(), "hi"), **same_id)
    backed, _ = await finish(ui.stream_text(ui.Fallback(model(), ScriptedModel("No.")), "hi"), **same_id)
    assert backed == alone


@pytest.mark.parametrize(
    "first",
    [
        Refusing(402),
        Refusing(400, "Your credit balance is too low to access the Anthropic API."),
        Refusing(
            403, "Your team has either used all available credits or reached its monthly spending limit."
        ),
        Refusing(400, code="tool_use_failed"),
        Replayed("google", generation(reason="MALFORMED_FUNCTION_CALL")),
        Replayed("bedrock", converse(reason="malformed_tool_use")),
    ],
)
async def test_a_spent_balance_or_a_malformed_call_moves_on(first):
    assert await ui.stream_text(ui.Fallback(first, ScriptedModel("Backup.")), "hi").text() == "Backup."


async def test_a_billing_code_need_not_start_with_that_word():
    spent = ScriptedModel(lambda _: ui.ProviderError("No.", status=400, code="account_billing_disabled"))
    assert await ui.stream_text(ui.Fallback(spent, ScriptedModel("Yes.")), "Hi").text() == "Yes."


def test_an_error_takes_a_vendors_numeric_code():
    assert ui.ProviderError("Busy.", status=429, code=1302).retryable
