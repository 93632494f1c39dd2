"""A tool that another server ran across steps, and a file's name."""

import json

import pytest

import uimessage as ui
from chat import START, assistant, call, read, run, source, user
from models.wire import ALL_MODULES
from uimessage import _core

RUNNING = {
    "type": "tool-result",
    "toolCallId": "c",
    "toolName": "f",
    "output": {"type": "text", "value": "running"},
}
STEP = {"type": "step-start"}
REPLY = assistant(
    STEP | {"runningToolResults": [RUNNING]},
    call(output="built"),
    STEP | {"lateToolCallIds": ["c"]},
    {"type": "text", "text": "Waiting.", "state": "done"},
)
BEGUN = [
    START,
    {"type": "start-step"},
    {"type": "tool-input-available", "toolCallId": "c", "toolName": "f", "input": {}},
    {"type": "finish-step", "runningToolResults": [RUNNING]},
    {"type": "start-step"},
    {"type": "finish-step"},
]


def outputs(messages):
    return [
        part["output"]["value"] for each in messages if each["role"] == "tool" for part in each["content"]
    ]


def test_conversion_has_both_results_and_repair_keeps_the_real_one():
    converted = ui.convert_to_model_messages([user(), REPLY])
    assert outputs(converted) == ["running", "built"]
    assert outputs(ui.repair_model_messages(converted)) == ["built"]


@pytest.mark.packages
@pytest.mark.parametrize("format", ALL_MODULES)
def test_each_provider_gets_the_real_result_alone(format):
    sent = json.dumps(ALL_MODULES[format].to_request(ui.convert_to_model_messages([user(), REPLY, user()])))
    assert (sent.count("built"), sent.count("running")) == (1, 0)


def test_a_restored_reply_converts_to_the_same():
    converted = ui.convert_to_model_messages([user(), REPLY])
    assert ui.convert_to_model_messages(ui.to_ui_messages(converted)) == converted


def test_restoring_keeps_both_results_when_the_user_speaks_between_them():
    question, called, running, *rest = ui.convert_to_model_messages([user(), REPLY])
    restored = ui.to_ui_messages([question, called, running, question, *rest])
    step, part = ui.validate_ui_messages(restored)[1]["parts"]
    assert (step, part["output"]) == (REPLY["parts"][0], "built")


def test_a_follower_is_told_what_each_save_adds_to_a_step():
    follower = _core.Follower(b"[]", 7)
    saves = [assistant(STEP, call(output="built")), REPLY | {"parts": [*REPLY["parts"][:2], STEP]}, REPLY]
    events = b"".join(follower.advance(json.dumps(save).encode(), True) for save in saves)
    assert ui.assemble(events + b"data: [DONE]\n\n")["parts"] == REPLY["parts"]


async def test_a_resumed_continuation_is_replayed_with_its_steps():
    from uimessage.resume import ResumableStreams

    streams = ResumableStreams()
    stream = ui.create_ui_message_stream(lambda _: None, original_messages=[user(), REPLY])
    first = await streams.start("c", stream, owner="me")
    resumed = await streams.resume("c", owner="me")
    assert ui.assemble(await read(resumed))["parts"] == REPLY["parts"]
    await read(first)


@pytest.mark.parametrize(("last", "state"), [("abort", "output-error"), ("finish", "input-available")])
async def test_a_relay_that_is_cut_closes_a_call_that_outlasted_its_step(last, state):
    _, end = await run(lambda writer: writer.merge(source(*BEGUN, {"type": last})))
    assert end.response_message["parts"][1]["state"] == state


@pytest.mark.parametrize(("version", "name"), [(5, None), (7, "a.png")])
async def test_a_files_name_is_saved_where_the_client_can_take_it(version, name):
    file = {"type": "file", "mediaType": "image/png", "url": "https://example.com/a", "filename": "a.png"}
    chunks, end = await run(lambda writer: writer.write(file), client_version=version)
    assert chunks[1].get("filename") == end.response_message["parts"][0].get("filename") == name


def test_no_optional_key_goes_out_as_null():
    sent = ui.encode_sse({"type": "data-x", "data": None, "id": None, "fromTheFuture": None, "kept": 1})
    assert sent == b'data: {"type":"data-x","data":null,"kept":1}\n\n'
