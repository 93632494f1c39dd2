"""The vendors' real clients, over real sockets: retries, cuts, cancels and the connection pool."""

import asyncio
import base64
import datetime
import json
import struct
import zlib

import pytest
from anthropic import AsyncAnthropicBedrock
from openai import OpenAI

import uimessage as ui
from chat import kinds, text_of
from models.loopback import CUT, HANG, Answer, client, provider
from models.rules import CHECKS
from models.samples import SAMPLES
from models.sdk_types import is_valid
from models.wire import EVENTS, MODULES, calls_of, choice, decode, finish
from uimessage.providers import anthropic, openai_chat, openai_responses
from uimessage.testing import Call, Reasoning

pytestmark = pytest.mark.packages

each_format = pytest.mark.parametrize("format", MODULES)


@ui.tool
def add(a: int, b: int = 1):
    """Add two numbers."""
    return {"sum": a + b, "on": datetime.date(2030, 1, 1)}


async def ask(format, server, prompt="hi", *, retries=2, **settings):
    async with client(format, server.url, max_retries=retries) as vendor:
        result = ui.stream_text(MODULES[format].Model(vendor, "m", **settings), prompt, tools={"add": add})
        return result, *await finish(result, on_error=str)


@each_format
async def test_a_chat_of_three_steps_uses_one_connection(format):
    steps = [
        (Reasoning("Add."), Call("add", {"a": 1}, "c1"), Call("add", {"a": 2}, "c2")),
        ("And.", Call("add", {"a": 3}, "c3")),
    ]
    with provider(*(EVENTS[format](*step) for step in [*steps, ["Nine."]])) as server:
        result, _, end = await ask(format, server, "hi \ud83d")
    assert [call["output"]["sum"] for call in calls_of(end)] == [2, 3, 4]
    assert (text_of(end.response_message), end.outcome.status, end.finish_reason) == (
        "And.Nine.",
        "completed",
        "stop",
    )
    assert [(step.model, step.request_id) for step in result.steps] == [
        ("m-1", f"req_{n}") for n in (1, 2, 3)
    ]
    assert result.usage == ui.Usage(input_tokens=30, output_tokens=15, cached_tokens=12)
    assert len({address for address, _, _ in server.requests}) == 1
    for body in server.bodies:
        CHECKS[format](body)
        assert is_valid(format, body), body
    assert str(server.bodies[2]).count("2030-01-01") == 3
    assert ("Add." if format == "openai-chat" else "sealed") in str(server.bodies[2])


@each_format
async def test_a_429_is_retried_by_the_client(format):
    with provider(429, EVENTS[format]("Hello")) as server:
        result, _, end = await ask(format, server)
    assert (text_of(end.response_message), len(server.bodies), len(result.steps)) == ("Hello", 2, 1)


@each_format
async def test_a_refused_request_has_its_status_and_cause(format):
    with provider(429) as server:
        _, chunks, end = await ask(format, server, retries=0)
    error = end.outcome.error
    assert (type(error), error.status, error.code) == (ui.ProviderError, 429, "slow_down")
    assert (type(error.__cause__).__name__, kinds(chunks)) == ("RateLimitError", ["start", "error"])


@each_format
async def test_a_cut_connection_fails_and_keeps_the_text(format):
    with provider([*EVENTS[format]("Hello!")[:-2], CUT]) as server:
        _, chunks, end = await ask(format, server)
    error = end.outcome.error
    assert (type(error), error.status) == (ui.ProviderError, None)
    assert type(error.__cause__).__name__ in ("RemoteProtocolError", "APIConnectionError")
    assert (text_of(end.response_message), kinds(chunks)[-1]) == ("Hello!", "error")


@each_format
@pytest.mark.parametrize("how", ["abort", "aclose"])
async def test_a_cancel_closes_the_connection(format, how):
    with provider([*EVENTS[format]("Hello!")[:3], HANG]) as server:
        async with client(format, server.url) as vendor:
            ends = []
            result = ui.stream_text(MODULES[format].Model(vendor, "m"), "hi")
            stream = ui.to_ui_message_stream(result, on_end=ends.append)
            async for chunk in stream:
                if chunk["type"] == "text-delta":
                    stream.abort() if how == "abort" else await stream.aclose()
            assert await asyncio.to_thread(server.hung_up.wait, 60)
    assert text_of(ends[0].response_message).startswith("Hel")
    assert result.steps[0].request_id == "req_1"


async def test_settings_and_defaults_reach_the_provider():
    search = {"type": "web_search"}
    with provider(*(EVENTS[format]("a") for format in MODULES)) as server:
        await ask(
            "openai-chat", server, enable_thinking=True, extra_body={"top_k": 3}, extra_headers={"x-a": "b"}
        )
        await ask("openai-responses", server, tools=[search], temperature=0)
        await ask("anthropic", server, betas=["new"], max_tokens=9)
    chat, responses, messages = server.bodies
    assert chat.items() >= {"enable_thinking": True, "top_k": 3}.items()
    assert (chat["stream_options"], server.requests[0][2]["x-a"]) == ({"include_usage": True}, "b")
    assert (responses["store"], responses["include"], responses["temperature"]) == (
        False,
        ["reasoning.encrypted_content"],
        0,
    )
    assert [tool["type"] for tool in responses["tools"]] == ["web_search", "function"]
    assert (messages["max_tokens"], server.requests[2][2]["anthropic-beta"]) == (9, "new")


def bedrock_frame(event):
    """One of Anthropic's events as a message of AWS's binary event stream."""
    fields = {b":event-type": b"chunk", b":message-type": b"event", b":content-type": b"application/json"}
    head = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    sealed = lambda data: data + struct.pack(">I", zlib.crc32(data))  # noqa: E731
    return sealed(sealed(struct.pack(">II", 16 + len(head) + len(body), len(head))) + head + body)


async def test_anthropics_bedrock_client_streams():
    frames = [bedrock_frame(event) for event in EVENTS["anthropic"]("Hello")]
    with provider(Answer(body=frames, content_type="application/vnd.amazon.eventstream")) as server:
        async with AsyncAnthropicBedrock(
            base_url=server.url, api_key="key", aws_region="us-east-1"
        ) as vendor:
            result = ui.stream_text(anthropic.Model(vendor, "anthropic.m"), "hi")
            _, end = await finish(result)
    assert (text_of(end.response_message), result.usage.output_tokens) == ("Hello", 5)
    assert server.requests[0][1] == "/model/anthropic.m/invoke-with-response-stream"


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [("ftp", {}), ("http", {"extra_headers": 1}), ("http", {"extra_headers": {"a": "\n"}})],
)
async def test_the_callers_mistake_is_not_blamed_on_the_provider(scheme, settings):
    with provider() as server:
        async with client("openai-chat", server.url.replace("http", scheme), max_retries=0) as vendor:
            _, end = await finish(
                ui.stream_text(openai_chat.Model(vendor, "m", **settings), "hi"), on_error=str
            )
    assert end.outcome.status == "failed"
    assert not isinstance(end.outcome.error, ui.ProviderError)


def test_a_sync_client_is_refused():
    with (
        OpenAI(base_url="http://127.0.0.1:9", api_key="key") as vendor,
        pytest.raises(TypeError, match="async"),
    ):
        openai_chat.Model(vendor, "m")


def test_what_is_not_the_formats_client_is_refused():
    with pytest.raises(TypeError, match="async client for anthropic, not str"):
        anthropic.Model("claude", "m")


async def test_the_events_of_openais_stream_helper_are_read():
    with provider(EVENTS["openai-chat"]("Hello")) as server:
        async with (
            client("openai-chat", server.url) as vendor,
            vendor.chat.completions.stream(model="m", messages=[]) as events,
        ):
            _, end = await finish(openai_chat.from_stream(events))
    assert (text_of(end.response_message), end.outcome.status) == ("Hello", "completed")


MISTRAL = [choice({"content": [{"type": "thinking", "thinking": [{"text": "Hm."}]}]}), choice(finish="stop")]
STREAMS = {name: sample for name, sample in SAMPLES.items() if sample[0] in MODULES} | {
    "mistral": ("openai-chat", MISTRAL)
}


@pytest.mark.parametrize(("format", "events"), STREAMS.values(), ids=STREAMS)
async def test_the_sdks_event_objects_read_as_their_bytes_do(format, events):
    history, same_id = [{"role": "user", "content": "hi"}], {"generate_id": lambda: "m"}
    with provider(events) as server:
        async with client(format, server.url) as vendor:
            options = {"model": "m", "stream": True}
            if format == "anthropic":
                objects = vendor.messages.create(max_tokens=1, **options, **anthropic.to_request(history))
            elif format == "openai-chat":
                objects = vendor.chat.completions.create(**options, **openai_chat.to_request(history))
            else:
                objects = vendor.responses.create(**options, **openai_responses.to_request(history))
            chunks, _ = await finish(MODULES[format].from_stream(await objects), **same_id)
    assert chunks == (await decode(format, events, **same_id))[0]
