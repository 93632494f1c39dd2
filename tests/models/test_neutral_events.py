"""The events that a model written in Python yields."""

from contextlib import asynccontextmanager

import pytest

import uimessage as ui
from chat import kinds, read, source, user
from models.wire import calls_of, finish, request_for
from uimessage.providers import Response

EVERY_KIND = [
    {"type": "reasoning", "text": "Hm.", "providerMetadata": {"own": {"a": 1}}},
    {"type": "text", "text": "It is"},
    {"type": "source-url", "url": "https://example.com"},
    {"type": "text", "text": " so."},
    {"type": "file", "mediaType": "image/png", "url": "https://example.com/a.png"},
    {"type": "tool-call", "toolName": "f", "input": {"a": 1}},
    {"type": "tool-input-start", "toolCallId": "c", "toolName": "f"},
    {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": '{"a":2}'},
    {"type": "finish", "model": "m", "usage": {"inputTokens": 3, "outputTokens": 4}},
]
HOSTED_CALLS = [
    {"type": "tool-input-start", "toolCallId": "a", "toolName": "f", "providerExecuted": True},
    {"type": "tool-input-delta", "toolCallId": "a", "inputTextDelta": '{"q":1}'},
    {"type": "tool-call", "toolCallId": "a", "toolName": "f", "providerExecuted": True},
    {"type": "tool-call", "toolCallId": "b", "toolName": "f", "providerExecuted": True, "input": {}},
    {"type": "tool-result", "toolCallId": "a", "output": [1]},
    {"type": "tool-result", "toolCallId": "b", "error": {"code": "busy"}},
]


def reply(*events):
    class Model:
        @asynccontextmanager
        async def respond(self, request):
            yield Response(source(*events), "neutral")

    return ui.stream_text(Model(), "hi", tools={"f": ui.Tool()})


async def test_each_kind_of_event_becomes_its_part():
    result = reply(*EVERY_KIND)
    _, end = await finish(result)
    _, reasoning, text, *others = end.response_message["parts"]
    assert (reasoning["providerMetadata"], text["text"]) == ({"own": {"a": 1}}, "It is so.")
    assert [part["type"] for part in others] == ["source-url", "file", "tool-f", "tool-f"]
    assert [call["input"] for call in calls_of(end)] == [{"a": 1}, {"a": 2}]
    assert (end.finish_reason, result.usage, result.steps[0].model) == ("tool-calls", ui.Usage(3, 4), "m")


async def test_a_call_that_the_provider_ran_has_its_result_and_ends_the_reply():
    result = reply(*HOSTED_CALLS)
    _, end = await finish(result)
    found, failed = calls_of(end)
    assert (found["input"], found["output"], found["providerExecuted"]) == ({"q": 1}, [1], True)
    assert (failed["errorText"], failed["providerExecuted"]) == ('{"code":"busy"}', True)
    assert (end.finish_reason, len(result.steps)) == ("stop", 1)


def hosted(id):
    return {
        "type": "tool-call",
        "toolCallId": id,
        "toolName": "search",
        "input": {},
        "providerExecuted": True,
    }


@pytest.mark.parametrize("error", ["Busy.", {"code": "busy"}])
async def test_a_hosted_calls_error_goes_back_where_it_came(error):
    failure = {"type": "tool-result", "toolCallId": "a", "error": error}
    _, end = await finish(reply(hosted("a"), failure, {"type": "text", "text": "It failed."}))
    turns = request_for("anthropic", [user(), end.response_message, user()])["messages"]
    assert [kinds(turn["content"]) for turn in turns[1:-1]] == [["tool_use"], ["tool_result"], ["text"]]


async def test_a_hosted_calls_id_may_be_used_again_after_its_late_result():
    first, second = ({"type": "tool-result", "toolCallId": "a", "output": each} for each in ("1st", "2nd"))
    steps = [[hosted("a"), {"type": "tool-call", "toolName": "f", "input": {}}], [first, hosted("a"), second]]

    class Model:
        @asynccontextmanager
        async def respond(self, request):
            yield Response(source(*steps.pop(0)), "neutral")

    _, end = await finish(ui.stream_text(Model(), "hi", tools={"f": ui.Tool(execute=lambda input: "ok")}))
    assert [call["output"] for call in calls_of(end)] == ["1st", "ok", "2nd"]
    turns = request_for("openai-chat", [user(), end.response_message, user()])["messages"]
    assert [turn["content"] for turn in turns if turn["role"] == "tool"] == ["ok", "1st", "2nd"]


async def test_a_model_cannot_give_the_result_of_the_applications_call():
    call = {"type": "tool-call", "toolCallId": "c", "toolName": "f", "input": {}}
    with pytest.raises(ui.ProviderError, match=r"toolCallId: .*`providerExecuted` first"):
        await read(reply(call, {"type": "tool-result", "toolCallId": "c", "output": 1}))


async def test_a_model_that_just_stops_has_finished():
    assert (await finish(reply({"type": "text", "text": "a"})))[1].finish_reason == "stop"


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"type": "text-delta", "delta": "a"}, "type: expected text, reasoning"),
        ({"type": "tool-call", "tool_name": "f"}, "spell it `toolName`"),
        ({"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": "{"}, "tool-input-start"),
        ({"type": "finish", "usage": {"inputTokens": -1}}, "usage.inputTokens"),
        ({"type": "file", "mediaType": "image/png", "url": "/a.png"}, "url: expected an absolute URL"),
        ({"type": "error", "message": "Busy.", "status": 503}, "Busy."),
    ],
)
async def test_a_wrong_event_or_an_error_fails_the_reply_and_says_why(event, words):
    with pytest.raises(ui.ProviderError, match=words):
        await read(reply(event))
