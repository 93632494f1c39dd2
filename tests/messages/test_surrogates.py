"""An emoji that a JavaScript sender cut in two is joined; half of one never reaches storage."""

import json

import pytest

import uimessage as ui
from chat import CLOSE, OPEN, assistant, delta, of_sse, read, run, source, text_of, to_sse, user

HIGH, LOW = "\ud83d", "\ude80"
CASES = [
    (["a" + HIGH, LOW + "b"], "a🚀b"),
    ([HIGH, "", LOW], "🚀"),
    (["a" + HIGH], "a\ufffd"),
    ([HIGH, "b", LOW], "\ufffdb\ufffd"),
    (["\\ud83d", LOW], "\\ud83d\ufffd"),
]


@pytest.mark.parametrize(("deltas", "text"), CASES, ids=ascii)
async def test_every_route_gives_the_same_text(deltas, text):
    chunks = [OPEN, *map(delta, deltas), CLOSE]
    data = to_sse(*chunks)
    assert text_of(ui.assemble(chunks)) == text_of(ui.assemble(data)) == text
    assert "".join(chunk.get("delta", "") for chunk in ui.SSEDecoder().feed(data)) == text
    for merged in (
        source(*chunks),
        ui.from_sse(source(data)),
        ui.from_sse(source(data), transform=lambda chunk: chunk),
        ui.from_sse(source(data), transform=lambda chunk: chunk, types=["text-delta"]),
    ):
        sent, end = await run(lambda writer, merged=merged: writer.merge(merged))
        assert "".join(chunk.get("delta", "") for chunk in sent) == text_of(end.response_message) == text


async def test_halves_stay_halves_on_the_wire():
    chunks = [OPEN, delta(HIGH), delta(LOW)]
    stream = ui.create_ui_message_stream(lambda writer: writer.merge(source(*chunks)))
    assert of_sse(b"".join(await read(stream.sse())))[1:] == chunks


def test_a_half_outside_a_delta_is_replaced():
    assert of_sse(ui.encode_sse({"type": "data-x", "data": {HIGH: LOW}}))[0]["data"] == {"\ufffd": "\ufffd"}
    for given in [user(HIGH)], json.dumps([user(HIGH)]), json.dumps([user(HIGH)], ensure_ascii=False):
        assert json.loads(ui.convert_json(given))[0]["content"][0]["text"] == "\ufffd"
    assert text_of(ui.Assembler(assistant({"type": "text", "text": HIGH + LOW + HIGH})).message) == "🚀\ufffd"


def test_bytes_that_are_not_utf8_are_replaced_as_in_a_browser():
    assert text_of(ui.assemble(to_sse(OPEN, delta("a_b")).replace(b"_", b"\xff"))) == "a\ufffdb"
