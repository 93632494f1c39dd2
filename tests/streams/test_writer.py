"""What the writer sends, and what the callbacks are told."""

import asyncio
import contextvars

import pytest

import uimessage as ui
from chat import (
    CLOSE,
    FINISH,
    MASKED,
    OPEN,
    START,
    assistant,
    call,
    delta,
    kinds,
    read,
    run,
    source,
    text_of,
    turns,
    user,
)

STEP, STEP_END = {"type": "start-step"}, {"type": "finish-step"}


async def test_the_helpers_own_their_ids_and_brackets():
    def execute(writer):
        writer.data("status", "thinking", transient=True)
        with writer.reasoning() as reasoning, writer.text() as first, writer.text() as second:
            for part, text in (second, "2"), (reasoning, "hm"), (first, "1"):
                part.write(text)
        writer.data("n", 1, id="n")
        writer.data("n", None, id="n")

    chunks, end = await run(execute, original_messages=[user()], generate_id=lambda: "new")
    assert chunks[0] == START | {"messageId": "new"}
    parts = end.response_message["parts"]
    assert [(part["text"], part["state"]) for part in parts[:3]] == [
        ("hm", "done"),
        ("1", "done"),
        ("2", "done"),
    ]
    assert parts[3:] == [{"type": "data-n", "id": "n", "data": None}]
    assert (end.messages, end.is_continuation) == ([user(), end.response_message], False)


async def test_a_continuation_keeps_its_id_and_leaves_the_original_alone():
    originals = [user(), assistant(call(state="input-available", output=None))]

    def execute(writer):
        writer.write(START | {"messageId": "other"})
        writer.write({"type": "tool-output-available", "toolCallId": "c", "output": 1})

    chunks, end = await run(execute, original_messages=originals)
    assert chunks[0]["messageId"] == "a"
    assert (end.messages, end.is_continuation) == ([user(), assistant(call())], True)
    assert originals[1]["parts"][0]["state"] == "input-available"


async def test_a_fault_raises_on_its_line_and_the_stream_goes_on():
    def execute(writer):
        with pytest.raises(ui.ProtocolError):
            writer.write(delta("early"))
        with pytest.raises(ui.ValidationError):
            writer.write({"type": "text-start"})
        writer.write(FINISH)

    chunks, end = await run(execute)
    assert (kinds(chunks), end.outcome.status) == (["start", "finish"], "unknown")


async def test_a_value_is_taken_as_it_is_when_written():
    def execute(writer):
        writer.data("rows", rows := [1])
        rows.append(2)

    assert (await run(execute))[1].response_message["parts"][0]["data"] == [1]


async def test_a_generator_in_place_of_execute_is_not_silently_dropped():
    assert "writer.merge" in str((await run(lambda _: source(OPEN)))[1].outcome.error)


async def test_a_model_that_is_stuck_on_one_digit_costs_no_save():
    digits, steps = "1" * 5000, []

    def execute(writer):
        writer.write({"type": "tool-input-start", "toolCallId": "c", "toolName": "t"})
        writer.write({"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": f"[2, {digits}"})
        writer.write({"type": "finish-step"})

    _, end = await run(execute, on_step_end=steps.append)
    assert [event.response_message["parts"][0]["input"] for event in (*steps, end)] == [[2, digits]] * 2


async def test_a_write_after_the_end_does_nothing():
    writers = []
    _, end = await run(writers.append)
    writers[0].write(delta("late"))
    writers[0].write({"type": "?"})
    await writers[0].drain()
    assert end.response_message["parts"] == []


async def test_execute_starts_at_the_first_read_in_its_creators_context():
    who, seen = contextvars.ContextVar("who"), []
    who.set("creator")
    stream = ui.create_ui_message_stream(
        lambda _: seen.append(who.get()), on_end=lambda _: seen.append(who.get())
    )
    who.set("reader")
    await turns()
    assert seen == []
    await read(stream)
    assert seen == ["creator", "creator"]
    with pytest.raises(ui.UIMessageError, match="read once"):
        stream.sse()


async def test_steps_are_reported_in_order_as_they_stood():
    seen = []

    async def on_step_end(step):
        await asyncio.sleep(0.001)
        seen.append(text_of(step.response_message))
        raise OSError

    def execute(writer):
        for chunk in STEP, OPEN, delta("a"), STEP_END, STEP, delta("b"), STEP_END, delta("c"):
            writer.write(chunk)

    errors = []
    stream = ui.create_ui_message_stream(
        execute,
        on_step_end=on_step_end,
        on_end=lambda _: seen.append("end"),
        on_error=lambda e: errors.append(e) or "",
    )
    assert "error" not in kinds(await read(stream))
    assert (seen, len(errors)) == (["a", "ab", "end"], 2)


async def test_a_step_is_reported_while_the_stream_goes_on():
    reported = asyncio.Event()

    async def execute(writer):
        writer.write(STEP_END)
        await reported.wait()
        writer.write(FINISH)

    chunks, _ = await run(execute, on_step_end=lambda _: reported.set())
    assert chunks[-1] == FINISH


@pytest.mark.parametrize(
    ("declared", "fails", "status"),
    [
        (["unknown", "completed", "aborted"], False, "completed"),
        (["completed"], True, "failed"),
        ([], False, "unknown"),
    ],
)
async def test_the_first_outcome_stays_unless_the_work_fails(declared, fails, status):
    def execute(writer):
        writer.write({"type": "error", "errorText": "soft"})
        for outcome in declared:
            writer.set_outcome(outcome)
        assert not fails

    assert (await run(execute))[1].outcome.status == status


async def test_a_failure_is_logged_and_not_leaked(caplog):
    def execute(writer):
        raise OSError("hunter2")

    assert (await run(execute))[0] == [MASKED]
    assert [(record.name, str(record.exc_info[1])) for record in caplog.records] == [("uimessage", "hunter2")]


@pytest.mark.parametrize(
    ("on_error", "error"), [(lambda _: {}["hunter2"], KeyError), (lambda _: None, TypeError)]
)
async def test_a_broken_on_error_leaks_nothing(on_error, error):
    chunks, end = await run(lambda _: 1 / 0, on_error=on_error)
    assert chunks == [MASKED]
    assert isinstance(end.outcome.error, error)


async def test_on_end_finishes_before_done_and_its_failure_is_sent():
    log = []

    async def save(_):
        await asyncio.sleep(0.001)
        log.append(b"saved")
        raise OSError

    async for piece in ui.create_ui_message_stream(lambda writer: writer.write(FINISH), on_end=save).sse():
        log.append(piece)
    assert log[1:] == [b"saved", ui.encode_sse(MASKED), b"data: [DONE]\n\n"]


async def test_on_finish_is_on_end_and_warns():
    ends = []
    with pytest.warns(DeprecationWarning, match="on_end"):
        stream = ui.create_ui_message_stream(lambda _: None, on_finish=ends.append)
    await read(stream)
    assert len(ends) == 1


async def test_ready_chunks_go_together_and_none_waits():
    heard = asyncio.Event()

    async def execute(writer):
        writer.write(OPEN)
        writer.write(delta("a"))
        await heard.wait()
        writer.merge(source(CLOSE))

    reader = ui.create_ui_message_stream(execute).sse()
    assert (await anext(reader)).count(b"data: ") == 3
    heard.set()
    assert await read(reader) == [ui.encode_sse(CLOSE), b"data: [DONE]\n\n"]


async def test_silence_is_filled_with_comments():
    reader = ui.create_ui_message_stream(lambda _: asyncio.Event().wait()).sse(keep_alive=0.002)
    assert [await anext(reader) for _ in range(3)] == [b": keep-alive\n\n"] * 3
    await reader.aclose()


@pytest.mark.parametrize(
    "options",
    [
        {"on_disconnect": "wait"},
        {"client_version": 4},
        {"original_messages": [{"role": "assistant", "parts": 1}]},
    ],
)
def test_a_bad_option_raises_where_the_stream_is_made(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ui.create_ui_message_stream(print, **options)
