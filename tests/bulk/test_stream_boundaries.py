"""A log with no `[DONE]` never gives one message with the words of two streams."""

from pathlib import Path

import pytest

import uimessage as ui
from bulk.transcripts import lines, parsed
from chat import CLOSE, FINISH, OPEN, START, delta, to_sse
from uimessage import bulk

STEP, STEP_END = {"type": "start-step"}, {"type": "finish-step"}
THOUGHT = {"type": "reasoning-start", "id": "r"}
DATA = {"type": "data-account", "data": "ada"}
WHOLE = [OPEN, delta("two"), CLOSE, FINISH]


@pytest.fixture(params=[lines, lambda chunks: to_sse(*chunks, done=False)], ids=["log", "sse"])
def form(request):
    return request.param


def assemble(data, **options):
    Path("in").write_bytes(data)
    report = bulk.assemble("in", "out", **options)
    return parsed(Path("out").read_bytes()), report


@pytest.mark.parametrize(
    "streams",
    [
        ([OPEN, delta("one")], WHOLE),
        ([THOUGHT], [THOUGHT, *WHOLE]),
        ([STEP, OPEN, delta("one"), CLOSE], [STEP, *WHOLE]),
        ([OPEN, delta("one"), CLOSE, {"type": "error", "errorText": "No."}], WHOLE),
    ],
    ids=["cut in text", "cut in reasoning", "cut in a step", "failed"],
)
def test_an_unfinished_stream_with_no_start_does_not_run_into_the_next(form, streams):
    messages, _ = assemble(form(streams[0] + streams[1]))
    assert messages == [ui.assemble(chunks) for chunks in streams]


def test_steps_that_reuse_a_text_id_are_one_message(form):
    step = [STEP, OPEN, delta("one"), CLOSE, OPEN, delta("two"), STEP_END]
    assert assemble(form([*step, *step, FINISH]))[0] == [ui.assemble([*step, *step])]


@pytest.mark.parametrize("start", [[START], []], ids=["start", "no start"])
def test_data_between_two_streams_goes_to_neither(form, start):
    stream = [*start, *WHOLE]
    messages, report = assemble(form([*stream, DATA, *stream]))
    assert messages == [ui.assemble(stream), ui.assemble([DATA]), ui.assemble(stream)]
    assert report.invented == {"messages for data parts between two streams": 1}


def test_data_after_finish_stays_in_its_message_if_the_stream_ends_there(form):
    stream = [START, *WHOLE, DATA]
    assert assemble(form(stream))[0] == [ui.assemble(stream)]
    assert assemble(to_sse(*stream) * 2)[0] == [ui.assemble(stream)] * 2


def test_data_between_streams_is_set_apart_on_any_number_of_threads(form):
    stream = [START, OPEN, delta("x" * 2000), CLOSE, FINISH]
    messages, _ = assemble(form([*stream, DATA] * 3000 + stream), jobs=4)
    assert messages == [ui.assemble(stream), ui.assemble([DATA])] * 3000 + [ui.assemble(stream)]
