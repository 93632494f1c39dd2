"""Timeouts, fallback and transforms over real sockets, where tokens come from the socket's own callback."""

import asyncio

import pytest

import uimessage as ui
from chat import kinds, text_of, until
from models.loopback import HANG, Answer, provider
from models.wire import ALL_EVENTS, EVENTS, MODULES, finish
from streams.clock import moves_the_clock, skip
from uimessage.providers import Endpoint, google
from uimessage.testing import Call

pytestmark = pytest.mark.packages


@pytest.mark.parametrize("format", EVENTS)
@pytest.mark.parametrize(("events", "text"), [(1, "From the backup."), (4, "So far")])
@moves_the_clock
async def test_a_provider_that_stalls_is_hung_up_on(format, events, text):
    sent = EVENTS[format]("So far")[: events - (format == "openai-chat" and events > 1)]
    with provider(Answer(body=[*sent, b": ping\n\n", HANG]), EVENTS[format]("From the backup.")) as upstream:
        endpoint = Endpoint(upstream.url, api_key="key", max_retries=0)
        model = ui.Fallback(*(MODULES[format].Model(endpoint, name) for name in "ab"))
        result = ui.stream_text(model, "hi", timeout=ui.Timeout(first_chunk=1000, chunk=100))
        reply = asyncio.create_task(finish(result, transform=[ui.smooth(0)]))
        await until(lambda: result.steps and (events == 1 or result.steps[0].text == text))
        for seconds in [1000] if events == 1 else [10] * 12:
            skip(seconds)
            await asyncio.sleep(0.001)
        chunks, end = await reply
        await until(upstream.hung_up.is_set)
        await endpoint.aclose()
    assert (text_of(end.response_message), kinds(chunks)[-1]) == (text, "finish" if events == 1 else "error")


async def test_a_body_that_stays_open_after_done_is_hung_up_on_and_one_that_ends_is_reused():
    events = EVENTS["openai-chat"]
    lingering = Answer(body=[*events("Done.")[:-1], b"data: [DONE]\n\n", HANG])
    with provider(events(Call("f", {}, "c")), lingering) as upstream:
        async with Endpoint(upstream.url, api_key="key") as endpoint:
            model, tools = MODULES["openai-chat"].Model(endpoint, "m"), {"f": ui.Tool(execute=lambda: 1)}
            assert await ui.stream_text(model, "hi", tools=tools).text() == "Done."
            await until(upstream.hung_up.is_set)
    assert len({address for address, *_ in upstream.requests}) == 1


@pytest.mark.parametrize("is_setting", [False, True])
async def test_a_required_call_is_asked_for_once(is_setting):
    events, choice = EVENTS["openai-chat"], {"tool_choice": "required"}
    with provider(events(Call("f", {}, "c")), events("Done.")) as upstream:
        endpoint = Endpoint(upstream.url, api_key="key")
        model = MODULES["openai-chat"].Model(endpoint, "m", **choice if is_setting else {})
        tools = {"f": ui.Tool(execute=lambda: 1)}
        assert (
            await ui.stream_text(model, "hi", tools=tools, **{} if is_setting else choice).text() == "Done."
        )
        await endpoint.aclose()
    assert [body.get("tool_choice", "auto") for body in upstream.bodies] == ["required", "auto"]


async def test_geminis_forcing_setting_in_snake_case_is_asked_for_once():
    events = ALL_EVENTS["google"]
    with provider(events(Call("f", {}, "c")), events("Done.")) as upstream:
        async with Endpoint(upstream.url, api_key="key") as endpoint:
            model = google.Model(endpoint, "m", tool_config={"function_calling_config": {"mode": "any"}})
            await ui.stream_text(model, "hi", tools={"f": ui.Tool(execute=lambda: 1)}).text()
    modes = [body["tool_config"]["function_calling_config"]["mode"] for body in upstream.bodies]
    assert modes == ["any", "AUTO"]
