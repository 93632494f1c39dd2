"""What the last transform gives is what is sent and saved, and nothing goes around it."""

import asyncio
import gc
import json
import random
import threading
import weakref
from unicodedata import category

import pytest

import uimessage as ui
from chat import CLOSE, OPEN, delta, kinds, read, source, text_of, turns, until, user
from models.test_fallback import Refusing
from models.wire import calls_of, finish
from streams.wirings import passed_on
from uimessage.providers import openai_chat
from uimessage.testing import Call, Reasoning, ScriptedModel


def replacing(old, new):
    async def replace(chunks):
        async for chunk in chunks:
            yield json.loads(json.dumps(chunk).replace(old, new))

    return replace


def reply():
    model = ScriptedModel([Reasoning("A secret."), "The secret.", Call("f", id="c")], "No secret.")
    return ui.stream_text(model, "?", tools={"f": ui.Tool(execute=lambda: "secret")})


@pytest.mark.parametrize("client_version", [5, 6, 7])
@pytest.mark.parametrize("send_start", [True, False])
async def test_a_transform_that_passes_chunks_on_changes_nothing(client_version, send_start):
    options = {"generate_id": lambda: "mine", "client_version": client_version, "send_start": send_start}
    options |= {"original_messages": [user()], "message_metadata": {"a": 1}}
    assert await finish(reply(), transform=[passed_on], **options) == await finish(reply(), **options)


async def test_transforms_apply_in_order_to_what_is_sent_and_saved():
    chunks, end = await finish(reply(), transform=[replacing("secret", "x-1"), replacing("x-1", "***")])
    assert (text_of(end.response_message), calls_of(end)[0]["output"]) == ("The ***.No ***.", "***")
    assert "secret" not in str(chunks)


async def test_a_sync_tools_late_result_is_redacted_and_not_held_up_by_smooth():
    started, release, ends = threading.Event(), threading.Event(), []
    tools = {"f": ui.Tool(execute=lambda: started.set() or (release.wait(60) and "secret"))}
    result = ui.stream_text(ScriptedModel(["Wait", Call("f")]), "?", tools=tools)
    stream = ui.to_ui_message_stream(
        result, transform=[ui.smooth(100), replacing("secret", "***")], on_end=ends.append
    )
    reader = asyncio.create_task(read(stream))
    await until(started.is_set)
    stream.abort()
    release.set()
    assert kinds(await reader)[-2:] == ["tool-output-available", "abort"]
    assert calls_of(ends[0])[0]["output"] == "***"


async def raising(chunks):
    async for chunk in chunks:
        if chunk["type"] == "tool-input-available":
            raise KeyError("k")
        yield chunk


async def garbling(chunks):
    async for chunk in chunks:
        yield {"type": "text-delta"} if chunk["type"] == "tool-input-available" else chunk


async def not_a_generator(chunks):
    return chunks


@pytest.mark.parametrize(
    ("transforms", "words", "text"),
    [
        ([passed_on, raising, passed_on], "transform[1] (raising) failed: KeyError", "The secret."),
        ([garbling], "transform[0] (garbling) failed: ValidationError: chunk", "The secret."),
        (
            [lambda chunks: not_a_generator(chunks)],
            "transform[0] (<lambda>) failed: TypeError: it gave a coroutine",
            "",
        ),
        ([ui.smooth], "transform[0] (smooth) failed: TypeError: delay is a number", ""),
    ],
)
async def test_a_transform_that_fails_is_named_and_no_tool_runs(transforms, words, text):
    model = ScriptedModel(["The secret.", Call("f")])
    runs = []
    result = ui.stream_text(model, "?", tools={"f": ui.Tool(execute=runs.append)})
    chunks, end = await finish(result, transform=transforms)
    assert (type(end.outcome.error), words in str(end.outcome.error)) == (ui.HookError, True)
    assert (kinds(chunks).count("error"), text_of(end.response_message), runs) == (1, text, [])
    with pytest.raises(ui.HookError):
        await result.text()


async def test_a_transform_that_ends_early_stops_the_model():
    async def first_words(chunks):
        async for chunk in chunks:
            yield chunk
            if chunk.get("delta") == " two":
                return

    result = ui.stream_text(ScriptedModel("one two " + "more " * 10_000, delay=0.001), "?")
    _, end = await finish(result, transform=first_words)
    assert (text_of(end.response_message), end.outcome.status) == ("one two", "completed")
    assert result.steps[0].finish_reason is None


async def test_a_failure_counts_even_if_a_transform_rewrites_its_chunk():
    result = ui.stream_text(ScriptedModel(["It is", OSError("secret")]), "?")
    chunks, end = await finish(result, transform=[replacing("secret", "***")], on_error=str)
    assert (type(end.outcome.error), chunks[-1]["errorText"][-3:]) == (ui.ProviderError, "***")


async def deltas(transform, *texts):
    chunks = await read(transform(source(OPEN, *map(delta, texts), CLOSE)))
    return [chunk["delta"] for chunk in chunks if "delta" in chunk]


async def test_smooth_sends_whole_words():
    assert await deltas(ui.smooth(0), "He", "llo big", " world\n\nBye") == [
        "Hello ",
        "big ",
        "world\n\n",
        "Bye",
    ]
    assert await deltas(ui.smooth(0), "今日は晴れ") == ["今日", "は晴", "れ"]
    assert [*map(len, await deltas(ui.smooth(0), *["x" * 150] * 4))] == [299, 300, 1]


async def test_smooth_waits_after_each_word(monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    await deltas(ui.smooth(0.25), "a b c")
    assert waits.count(0.25) == 2


@pytest.mark.parametrize("pieces", [["漢" * 2000], ["漢"] * 2000], ids=["whole", "in pieces"])
async def test_smooth_catches_up_with_a_burst(pieces, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    assert "".join(await deltas(ui.smooth(1000), *pieces)) == "漢" * 2000
    assert 90 < waits.count(1000) < 100


@pytest.mark.parametrize("text", ["สวัสดีที่นี่น้ำดื่ม", "ខ្ញុំស្រឡាញ់", "ကခဂဃငစ", "𠮷𠮷𠮷𠮷", "はか\u3099き"])
async def test_smooth_keeps_marks_with_their_letters(text):
    for pieces in [text], [*text]:
        sent = await deltas(ui.smooth(0), *pieces)
        assert ("".join(sent), len(sent) > 1) == (text, True)
        assert not any(category(each[0])[0] == "M" or each[0] == "ำ" or each[-1] == "\u17d2" for each in sent)


@pytest.mark.parametrize(
    "grapheme", ["👍🏽", "🇳🇴", "👩\u200d👩\u200d👧", "\u1112\u1161\u11ab", "ｶﾞ", "e\u0301"]
)
@pytest.mark.parametrize("before", ["", "漢", "漢字"])
async def test_smooth_cuts_only_between_graphemes(grapheme, before):
    text = before + grapheme * 450
    for pieces in [text], [*text]:
        sent = await deltas(ui.smooth(0), *pieces)
        left = "".join(each.replace(grapheme, "") for each in sent)
        assert ("".join(sent), left, len(sent) > 1) == (text, before, True)


async def test_smooth_passes_on_a_pair_that_comes_in_halves():
    assert await deltas(ui.smooth(0), "a\ud83d", "\ude00 b") == ["a\ud83d\ude00 ", "b"]


def cut(text, seed):
    places = sorted(random.Random(seed).sample(range(len(text) + 1), min(len(text), seed % 12)))
    return [text[start:end] for start, end in zip([0, *places], [*places, len(text)], strict=True)]


async def test_smooth_changes_no_message():
    signed = delta("") | {"providerMetadata": {"p": {"signature": "s"}}}
    for seed in range(100):
        chunks = [OPEN, OPEN | {"id": "u"}]
        for index, piece in enumerate(cut("  Two words,\n 日本語 and  more ", seed)):
            chunks.append(delta(piece) | {"id": "tu"[(index * seed) % 3 == 1]})
        chunks += [signed, delta("tail")]
        assert ui.assemble(await read(ui.smooth(0)(source(*chunks))))["parts"] == ui.assemble(chunks)["parts"]


@pytest.mark.parametrize(
    ("text", "options", "parts"),
    [
        ("<think>Hm.</think>Yes.", {}, [("reasoning", "Hm."), ("text", "Yes.")]),
        ("\n<think>a < b</think>\n", {}, [("reasoning", "a < b")]),
        (
            "A<think>B</think>C<think>D",
            {},
            [("text", "A"), ("reasoning", "B"), ("text", "C"), ("reasoning", "D")],
        ),
        ("<think>\n\n</think>Hi", {}, [("text", "Hi")]),
        ("1 <2 <<thin </think> <think", {}, [("text", "1 <2 <<thin </think> <think")]),
        ("<<r>x</r>", {"tag": "r"}, [("text", "<"), ("reasoning", "x")]),
        ("Hm.</think>Yes.", {"starts_inside": True}, [("reasoning", "Hm."), ("text", "Yes.")]),
        (" ", {}, [("text", " ")]),
    ],
)
async def test_extract_reasoning_finds_its_tags_wherever_the_text_is_cut(text, options, parts):
    for seed in range(60):
        chunks = source(OPEN, *map(delta, cut(text, seed)), CLOSE)
        message = ui.assemble(await read(ui.extract_reasoning(**options)(chunks)))
        assert [(part["type"], part["text"]) for part in message["parts"]] == parts
        assert {part["state"] for part in message["parts"]} == {"done"}


async def test_extract_reasoning_keeps_the_providers_metadata_on_the_text():
    first, last = {"p": {"itemId": "i"}}, {"p": {"signature": "s"}}
    for start, end, kept in ({"providerMetadata": first}, {}, first), ({}, {"providerMetadata": last}, last):
        chunks = source(OPEN | start, delta("<think>Hm.</think>Yes."), CLOSE | end)
        parts = ui.assemble(await read(ui.extract_reasoning()(chunks)))["parts"]
        assert [part.get("providerMetadata") for part in parts] == [None, kept]


async def test_a_reply_with_every_control_is_freed_without_the_cycle_collector(caplog):
    caplog.set_level("ERROR", "uimessage")  # A kept record holds its exception.

    class Context:
        pass

    gc.disable()
    try:
        model = ui.Fallback(Refusing(529), ScriptedModel(Call("f"), "Done."))
        tools, held = {"f": ui.Tool(execute=lambda: 1)}, weakref.ref(context := Context())
        options = {"context": context, "prepare_step": lambda _: None, "timeout": ui.Timeout(tool=600)}
        await finish(ui.stream_text(model, "?", tools=tools, **options), transform=[ui.smooth(0), passed_on])
        del context, options
        await turns()
        assert held() is None
    finally:
        gc.enable()


async def test_a_stream_with_transforms_that_is_never_read_closes_its_source():
    class Opened:
        is_closed = False

        def __aiter__(self):
            pytest.fail("it was read")

        async def aclose(self):
            self.is_closed = True

    await ui.to_ui_message_stream(openai_chat.from_stream(opened := Opened()), transform=passed_on).aclose()
    assert opened.is_closed
