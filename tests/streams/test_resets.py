"""`reset-step` in a reply that several sources write to."""

import asyncio
import random

import pytest

import uimessage as ui
from chat import kinds

STEP, RESET = {"type": "start-step"}, {"type": "reset-step"}


def opened(id, kind="text"):
    return [{"type": f"{kind}-start", "id": "0"}, {"type": f"{kind}-delta", "id": "0", "delta": id}]


def words(message):
    return [part.get("text") or part.get("data") or part.get("input") for part in content(message)]


def content(message):
    return [part for part in message["parts"] if part["type"] != "step-start"]


async def play(script, *, is_nested=False):
    """Send each chunk from the source that is named beside it. The source `writer` is the writer itself."""
    ends = []

    async def drained(queue):
        while (chunk := await queue.get()) is not None:
            yield chunk
            queue.task_done()

    async def execute(writer):
        queues = {name: asyncio.Queue() for name, _ in script if name != "writer"}
        for queue in queues.values():
            writer.merge(drained(queue))
        for name, chunk in script:
            if name == "writer":
                writer.write(chunk)
            else:
                queues[name].put_nowait(chunk)
                await asyncio.wait_for(queues[name].join(), 5)
        for queue in queues.values():
            queue.put_nowait(None)

    stream = inner = ui.create_ui_message_stream(execute, on_end=ends.append)
    if is_nested:
        stream = ui.create_ui_message_stream(lambda writer: writer.merge(inner), on_end=ends.append)
    chunks = [chunk async for chunk in stream]
    assert {end.outcome.error for end in ends} == {None}
    assert ends[0].response_message["parts"] == ends[-1].response_message["parts"]
    return chunks, ends[-1].response_message


def sent_by(name, *chunks):
    return [(name, chunk) for chunk in chunks]


async def test_a_sources_reset_leaves_anothers_open_text_to_go_on():
    more = {"type": "text-delta", "id": "0", "delta": " and more"}
    script = [
        *sent_by("a", STEP, *opened("draft")),
        *sent_by("b", *opened("kept")),
        ("a", RESET),
        ("b", more),
    ]
    chunks, saved = await play(script)
    assert (words(saved), ui.assemble(chunks)) == (["kept and more"], saved)


async def test_a_shared_reset_closes_its_sources_earlier_text_as_the_browser_does():
    more = {"type": "text-delta", "id": "0", "delta": "more"}
    ends = []

    def execute(writer):
        async def source():
            for chunk in (*opened("early"), STEP):
                yield chunk
            writer.data("own", 1)
            yield RESET
            yield more

        writer.merge(source())

    chunks = [chunk async for chunk in ui.create_ui_message_stream(execute, on_end=ends.append)]
    assert (type(ends[0].outcome.error), more in chunks) == (ui.ProtocolError, False)


async def test_the_writers_reset_takes_back_what_it_has_merged():
    chunks, saved = await play([("writer", STEP), *sent_by("a", *opened("draft")), ("writer", RESET)])
    assert (words(saved), ui.assemble(chunks)) == ([], saved)


async def test_a_source_with_no_step_of_its_own_resets_the_last_one():
    chunks, saved = await play([*sent_by("a", STEP, *opened("draft")), ("b", RESET)])
    assert (words(saved), ui.assemble(chunks)) == ([], saved)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("seed", range(100))
async def test_each_source_keeps_all_but_what_it_took_back(seed, is_nested):
    choose = random.Random(seed).choice
    script = [("a", STEP), ("b", STEP)]
    earlier, in_step = [], {"a": [], "b": []}
    growing = {"a": None, "b": None}
    for number in range(20):
        name, word = choose("ab"), f"w{number}"
        action = choose(["text", "reasoning", "data", "call", "more", "more", "reset", "step"])
        if action == "more":
            script += sent_by(name, *filter(None, [growing[name]]))
        elif action in ("reset", "step"):
            script.append((name, RESET if action == "reset" else STEP))
            earlier += in_step[name] if action == "step" else []
            in_step[name], growing[name] = [], None
        else:
            in_step[name].append(word)
            if action == "data":
                script.append((name, {"type": "data-x", "data": word}))
            elif action == "call":
                call = {"type": "tool-input-available", "toolCallId": word, "toolName": "t", "input": word}
                script.append((name, call))
            else:
                script += sent_by(name, *opened(word, action))
                growing[name] = {"type": f"{action}-delta", "id": "0", "delta": ""}
    chunks, saved = await play(script, is_nested=is_nested)
    shown = ui.assemble(chunks)
    assert sorted(words(saved)) == sorted([*earlier, *in_step["a"], *in_step["b"]])
    assert set(words(saved)) <= set(words(shown))
    calls = [chunk["toolCallId"] for chunk in chunks if "toolCallId" in chunk]
    assert len(calls) == len(set(calls))
    if kinds(chunks).count("reset-step") == script.count(("a", RESET)) + script.count(("b", RESET)):
        assert shown == saved
