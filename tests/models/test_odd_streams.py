"""Provider streams that are split, cut, malformed or in a dialect."""

import asyncio
import json
import random

import pytest

import uimessage as ui
from chat import kinds, read, source, text_of, turns
from models.samples import ANTHROPIC, CITED, OTHER, PAGE, SAMPLES, SEARCH
from models.wire import (
    ALL_EVENTS,
    ALL_MODULES,
    call_piece,
    calls_of,
    chat_events,
    choice,
    decode,
    finish,
    frames,
    message,
    on_the_wire,
    text_block,
)
from uimessage.providers import anthropic, openai_chat
from uimessage.testing import Call, Reasoning

each_format = pytest.mark.parametrize("format", ALL_MODULES)
PIECES = (Reasoning("Think é."), 'Say "🚀"\n', Call("f", {"n": 2**70}, "c1"), Call("g", {}, "c2"))
SAME_ID = {"generate_id": lambda: "m"}


@each_format
async def test_any_split_and_any_kind_of_source_give_the_same_chunks(format):
    events = ALL_EVENTS[format](*PIECES)
    chunks, end = await decode(format, events, **SAME_ID)
    assert text_of(end.response_message) == PIECES[1]
    assert [call["input"] for call in calls_of(end)] == [{"n": 2**70}, {}]
    assert (end.outcome.status, end.finish_reason) == ("completed", "tool-calls")
    data = b"".join(on_the_wire(format, events))
    for given in (data, b"".join(frames(events)).decode(), [bytes([byte]) for byte in data], source(*events)):
        assert (await finish(ALL_MODULES[format].from_stream(given), **SAME_ID))[0] == chunks


@each_format
async def test_usage_is_counted_alike_in_every_format(format):
    result = ALL_MODULES[format].from_stream(ALL_EVENTS[format]("a"))
    assert (result.usage, result.steps) == (ui.Usage(), [])
    await finish(result)
    assert result.usage == ui.Usage(input_tokens=10, output_tokens=5, cached_tokens=4)
    assert (result.steps[0].model, result.steps[0].finish_reason) == (
        None if format == "bedrock" else "m-1",
        "stop",
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"x_groq": {"usage": {"prompt_tokens": 3, "completion_tokens": 0}}}, ui.Usage(3, 0)),
        ({"choices": [{"finish_reason": "stop", "usage": {"prompt_tokens": 3}}]}, ui.Usage(3)),
        ({"usage": {"prompt_tokens": 3, "prompt_cache_hit_tokens": 2}}, ui.Usage(3, None, 2)),
        *(
            (
                {"usage": {"prompt_tokens": 3, "completion_tokens": 5, "total_tokens": total} | details},
                ui.Usage(3, total - 3, None, 4),
            )
            for total in (8, 12)
            for details in [{"completion_tokens_details": {"reasoning_tokens": 4}}]
        ),
    ],
)
async def test_usage_is_read_in_each_dialect(fields, expected):
    await finish(result := openai_chat.from_stream([choice(finish="stop", **fields)]))
    assert result.usage == expected


async def test_usage_so_far_survives_an_abort():
    async def stalls():
        for frame in frames(ALL_EVENTS["anthropic"]("Hello")[:3]):
            yield frame
        await asyncio.Event().wait()

    result, ends = anthropic.from_stream(stalls()), []
    stream = ui.to_ui_message_stream(result, on_end=ends.append)
    async for chunk in stream:
        if chunk["type"] == "text-delta":
            assert result.usage.input_tokens == 10
            stream.abort()
    assert (ends[0].outcome.status, result.usage.input_tokens, result.steps[0].finish_reason) == (
        "aborted",
        10,
        None,
    )


@each_format
async def test_a_stream_cut_anywhere_fails_and_keeps_its_text(format):
    events = ALL_EVENTS[format](*PIECES)
    data = b"".join(
        on_the_wire(format, events[:-1] if format in ("openai-chat", "bedrock") else events)
    ).rstrip()
    for cut in range(0, len(data), 7):
        chunks, end = await finish(ALL_MODULES[format].from_stream(data[:cut]), on_error=str)
        assert isinstance(end.outcome.error, ui.ProviderError)
        assert kinds(chunks)[-1] == "error"
        assert "streaming" not in [part.get("state") for part in end.response_message["parts"]]
    assert text_of(end.response_message) == PIECES[1]


@pytest.mark.parametrize(
    ("format", "event", "status", "code"),
    [
        ("openai-chat", {"error": {"message": "Busy\nnow", "code": 502}}, 502, None),
        ("openai-chat", {"error": "Busy now"}, None, None),
        ("openai-chat", {"object": "error", "message": "Busy now", "type": "Bad", "code": 400}, 400, "Bad"),
        ("openai-responses", {"type": "error", "code": "busy", "message": "Busy now"}, None, "busy"),
        (
            "openai-responses",
            {"type": "response.failed", "response": {"error": {"message": "Busy now"}}},
            None,
            None,
        ),
        (
            "anthropic",
            {"type": "error", "error": {"type": "overloaded_error", "message": "Busy now"}},
            529,
            "overloaded_error",
        ),
        (
            "google",
            {"error": {"code": 503, "status": "UNAVAILABLE", "message": "Busy now"}},
            503,
            "UNAVAILABLE",
        ),
        ("bedrock", {"throttlingException": {"message": "Busy now"}}, 429, "throttlingException"),
    ],
)
async def test_an_error_in_mid_stream_reaches_on_error_once(format, event, status, code):
    errors = []
    chunks, end = await decode(
        format,
        [*ALL_EVENTS[format]("Hello")[:2], event],
        on_error=lambda error: errors.append(error) or "masked",
    )
    [error] = errors
    assert (type(error), error.status, error.code) == (ui.ProviderError, status, code)
    assert str(error).endswith("Busy now")
    assert (chunks[-1], end.outcome.error) == ({"type": "error", "errorText": "masked"}, error)


@pytest.mark.parametrize(("data", "reason"), [(b"<html>\n", "HTML"), (b"data: {oops\n\n", "not valid JSON")])
async def test_what_is_no_stream_is_the_providers_failure(data, reason):
    with pytest.raises(ui.ProviderError, match=reason):
        await read(openai_chat.from_stream(data))


async def test_a_connection_that_breaks_after_the_finish_loses_nothing():
    async def breaks():
        yield b"".join(frames(chat_events("Hello")))
        raise ConnectionResetError

    assert (await finish(openai_chat.from_stream(breaks())))[1].outcome.status == "completed"


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([(None, "c1", "f", '{"a":1}'), (None, "c2", "f", '{"a":2}')], [{"a": 1}, {"a": 2}]),
        ([(0, "", "f", '{"a":1}'), (0, "", "f", '{"a":2}')], [{"a": 1}, {"a": 2}]),
        ([(0, "c", "f", '{"a":1}'), (1, "c", "f", '{"a":2}')], [{"a": 1}, {"a": 2}]),
        ([(0, "c1", None, '{"a"'), (0, None, "f", ":1}")], [{"a": 1}]),
        ([(0, "c1", "f", '{"a"'), (None, None, None, ":1}"), (1, "", "", "")], [{"a": 1}]),
        ([(0, "c1", "f", {"a": 1})], [{"a": 1}]),
        ([(0, "c1", "f", None)], [{}]),
    ],
    ids=["no index", "no id", "one id", "late name", "stray pieces", "object", "no arguments"],
)
async def test_the_pieces_of_calls_are_joined_in_each_dialect(pieces, expected):
    _, end = await decode("openai-chat", [*(call_piece(*piece) for piece in pieces), choice(finish="stop")])
    assert [(call["type"], call["input"]) for call in calls_of(end)] == [
        ("tool-f", input) for input in expected
    ]
    assert len({call["toolCallId"] for call in calls_of(end)} - {""}) == len(expected)


async def test_pieces_with_no_index_that_come_together_go_by_their_order():
    heads = [{"id": name, "function": {"name": name}} for name in "fg"]
    inputs = [{"function": {"arguments": json.dumps({name: 1})}} for name in "fg"]
    events = [choice({"tool_calls": heads}), choice({"tool_calls": inputs}, finish="tool_calls")]
    _, end = await decode("openai-chat", events)
    assert [call["input"] for call in calls_of(end)] == [{"f": 1}, {"g": 1}]


@pytest.mark.parametrize("arguments", ['{"a": ', '{"__proto__":{}}', "[" * 300 + "]" * 300])
async def test_input_that_no_client_could_take_is_a_tool_error(arguments):
    _, end = await decode("openai-chat", [call_piece(0, "c", "f", arguments), choice(finish="tool_calls")])
    assert (calls_of(end)[0]["state"], calls_of(end)[0]["input"]) == ("output-error", arguments)


async def test_reasoning_in_each_dialect_and_a_pair_split_between_tokens():
    thinking = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "c"}]}]}
    deltas = [{"reasoning": "a", "reasoning_content": "a"}, {"reasoning": "b"}, thinking]
    deltas += [{"content": "\ud83d"}, {"content": [{"type": "text", "text": "\ude80"}]}]
    _, end = await decode("openai-chat", [*map(choice, deltas), choice(finish="stop")])
    assert [part.get("text") for part in end.response_message["parts"]] == [None, "abc", "🚀"]


async def test_a_repeated_message_start_is_harmless_and_a_foreign_one_fails():
    events = ALL_EVENTS["anthropic"]("Hello")
    assert (await decode("anthropic", [events[0], *events]))[1].outcome.status == "completed"
    foreign = {"type": "message_start", "message": {"id": "other"}}
    assert (await decode("anthropic", [foreign, *events], on_error=str))[1].outcome.status == "failed"


async def test_pages_found_and_pages_cited_are_each_a_source_once():
    _, end = await decode("anthropic", message(*SEARCH, text_block("a", CITED, CITED | {"url": OTHER})))
    assert [part["url"] for part in end.response_message["parts"] if "sourceId" in part] == [PAGE, OTHER]


async def test_a_result_whose_call_came_earlier_gets_a_part():
    _, end = await decode("anthropic", message(SEARCH[1]))
    assert [(call["type"], call["state"]) for call in calls_of(end)] == [
        ("tool-web_search", "output-available")
    ]


async def test_what_is_sent_can_be_narrowed():
    off = dict.fromkeys(["send_start", "send_finish", "send_reasoning", "send_sources"], False)
    for events in (ANTHROPIC["search"], ANTHROPIC["redacted"]):
        chunks, end = await decode("anthropic", events, **off)
        assert {kind.split("-")[0] for kind in kinds(chunks[1:-1])} <= {"tool", "text"}
        assert (chunks[0]["type"], chunks[-1]["type"], end.outcome.status) == (
            "start-step",
            "finish-step",
            "completed",
        )


async def test_message_metadata_is_asked_for_at_the_start_each_step_and_the_finish():
    def metadata(event):
        return (
            {"tokens": event["totalUsage"].output_tokens} if event["type"] == "finish" else {event["type"]: 1}
        )

    for send in (True, False):
        _, end = await decode("openai-chat", chat_events("a"), message_metadata=metadata, send_finish=send)
        assert end.response_message["metadata"] == {"start": 1, "finish-step": 1, "tokens": 5}
    assert (await decode("openai-chat", chat_events("a"), message_metadata={"a": 1}))[0][0][
        "messageMetadata"
    ] == {"a": 1}


async def test_a_source_is_closed_even_if_it_is_never_read():
    class Source:
        closed = 0

        def __aiter__(self):
            raise AssertionError

        async def close(self):
            self.closed += 1

    result = openai_chat.from_stream(given := Source())
    await ui.to_ui_message_stream(result).aclose()
    assert given.closed == 1
    with pytest.raises(ui.UIMessageError, match="read once"):
        ui.to_ui_message_stream(result)


async def test_a_slow_reader_pauses_the_provider():
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1
            yield frames([choice({"content": "x" * 1000})])[0]

    async with ui.to_ui_message_stream(openai_chat.from_stream(endless())) as stream:
        await anext(stream.sse())
        await turns()
        assert 200 < sent < 600


async def test_damaged_events_fail_cleanly_or_not_at_all():
    def damage(value, pick):
        if pick.random() < 0.03:
            return pick.choice([None, "", "x", -1, 1e30, [], {}, [None], True])
        if isinstance(value, dict):
            return {key: damage(item, pick) for key, item in value.items() if pick.random() > 0.02}
        return [damage(item, pick) for item in value] if isinstance(value, list) else value

    for seed in range(1500):
        pick = random.Random(seed)
        format, events = pick.choice(list(SAMPLES.values()))
        data = "".join(f"data: {json.dumps(damage(event, pick))}\n\n" for event in events)
        _, end = await finish(ALL_MODULES[format].from_stream(data), on_error=str)
        assert isinstance(end.outcome.error, ui.ProviderError | None), seed
        ui.validate_ui_messages([end.response_message])
