"""Several sources, upstream bytes and nested streams in one reply."""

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
    to_sse,
)


async def broken(*items):
    for item in items:
        yield item
    raise OSError("upstream")


async def test_sources_with_one_id_keep_their_own_text():
    def execute(writer):
        writer.write(OPEN)
        writer.merge(source(OPEN, delta("b"), delta("b"), CLOSE))
        writer.merge(ui.from_sse(source(to_sse(OPEN, delta("c"), done=False), to_sse(delta("c"), CLOSE))))
        writer.merge(ui.create_ui_message_stream(lambda inner: inner.merge(source(OPEN, delta("d"), CLOSE))))
        writer.write(delta("a"))

    chunks, end = await run(execute)
    assert [part["text"] for part in ui.assemble(chunks)["parts"]] == ["a", "bb", "cc", "d"]
    assert (kinds(chunks).count("start"), text_of(end.response_message)) == (1, "abbccd")


async def test_a_source_may_be_added_until_the_last_one_ends():
    def execute(writer):
        async def first():
            yield OPEN
            writer.merge(source(delta("late"), CLOSE))

        writer.merge(first())

    assert text_of((await run(execute))[1].response_message) == "late"


async def test_one_failing_source_is_one_error_and_the_others_go_on():
    errors = []

    def execute(writer):
        writer.merge(broken(START))
        writer.merge(source(OPEN, delta("kept")))

    chunks, end = await run(execute, on_error=lambda error: errors.append(error) or "sorry")
    assert [chunk for chunk in chunks if chunk["type"] == "error"] == [
        {"type": "error", "errorText": "sorry"}
    ]
    assert (errors, text_of(end.response_message)) == ([end.outcome.error], "kept")


async def test_what_is_no_source_raises_at_the_merge():
    _, end = await run(lambda writer: writer.merge([OPEN]))
    assert "async iterable" in str(end.outcome.error)


async def test_a_merged_stream_inherits_the_message_and_on_error():
    inner_ends = []

    def inner(writer):
        writer.write({"type": "tool-output-available", "toolCallId": "c", "output": 2})
        raise OSError

    chunks, end = await run(
        lambda writer: writer.merge(ui.create_ui_message_stream(inner, on_end=inner_ends.append)),
        original_messages=[assistant(call())],
        on_error=lambda _: "outer",
    )
    assert chunks[-1] == {"type": "error", "errorText": "outer"}
    assert inner_ends[0].messages == end.messages == [assistant(call(output=2))]


async def test_what_a_merged_stream_wrote_comes_before_its_on_end():
    def execute(writer):
        def on_end(end):
            writer.data("id", end.response_message["id"])
            writer.set_outcome("completed")

        writer.merge(
            ui.create_ui_message_stream(lambda inner: inner.merge(source(OPEN, CLOSE)), on_end=on_end)
        )

    chunks, end = await run(execute, generate_id=lambda: "ours")
    assert chunks[1:] == [OPEN, CLOSE, {"type": "data-id", "data": "ours"}]
    assert end.outcome.status == "completed"


async def test_a_transform_sees_only_its_types_and_on_end_sees_what_was_sent():
    seen = []

    async def transform(chunk):
        seen.append(chunk["type"])
        return delta(chunk["delta"].upper()) if "delta" in chunk else None

    data = to_sse(OPEN, delta("a"), {"type": "data-private", "data": 1}, delta("b"), CLOSE)
    upstream = ui.from_sse(source(data), transform=transform, types=["text-delta", "data-*"])
    chunks, end = await run(lambda writer: writer.merge(upstream))
    assert seen == ["text-delta", "data-private", "text-delta"]
    assert chunks[1:] == [OPEN, delta("A"), delta("B"), CLOSE]
    assert end.response_message["parts"] == [{"type": "text", "text": "AB", "state": "done"}]


def test_a_misspelt_type_would_filter_nothing_and_is_refused():
    with pytest.raises(ui.ValidationError, match="text_delta"):
        ui.from_sse(source(), transform=print, types=["text_delta"])


async def test_an_upstream_is_an_iterable_of_chunks_too():
    assert await read(ui.from_sse(source(to_sse(OPEN, delta("a"))))) == [OPEN, delta("a")]


@pytest.mark.parametrize("tail", [b"", b'data: {"type":"text-de', b"data: {}\n\n", b"data: nonsense\n\n"])
async def test_an_upstream_that_breaks_off_fails_and_keeps_its_text(tail):
    data = to_sse(OPEN, delta("kept"), done=False) + tail
    chunks, end = await run(lambda writer: writer.merge(ui.from_sse(source(data))))
    assert (chunks[-1], end.outcome.status, text_of(end.response_message)) == (MASKED, "failed", "kept")


async def test_an_upstream_needs_no_done_after_its_finish():
    chunks, end = await run(
        lambda writer: writer.merge(ui.from_sse(source(to_sse(FINISH, done=False).strip())))
    )
    assert (chunks[-1], end.outcome.status) == (FINISH, "unknown")


@pytest.mark.parametrize(
    "stream", [lambda: source(OPEN, delta("a"), MASKED), lambda: broken(OPEN, delta("a"))]
)
async def test_a_reader_reports_errors_and_raises_only_on_request(stream):
    errors = []
    assert text_of((await read(ui.read_ui_message_stream(stream(), on_error=errors.append)))[-1]) == "a"
    with pytest.raises(type(errors[0])):
        await read(ui.read_ui_message_stream(stream(), on_error=errors.append, terminate_on_error=True))
    assert len(errors) == 2
