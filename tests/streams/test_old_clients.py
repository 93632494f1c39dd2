"""What clients 5 and 6 get in place of the chunks that they would fail on."""

import pytest

import uimessage as ui
from chat import CLOSE, OPEN, assistant, call, delta, kinds, run

CALL = {"type": "tool-input-available", "toolCallId": "c", "toolName": "f", "input": {}}
ASK = {"type": "tool-approval-request", "toolCallId": "c", "approvalId": "p"}
NO = {"type": "tool-approval-response", "approvalId": "p", "approved": False, "reason": "policy"}
DENIED, STEP_END = {"type": "tool-output-denied", "toolCallId": "c"}, {"type": "finish-step"}


async def sent(version, chunks, **options):
    wire, end = await run(lambda writer: list(map(writer.write, chunks)), client_version=version, **options)
    return wire[1:], end


@pytest.mark.parametrize("version", [5, 6])
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([{"type": "reset-step"}, OPEN, {"type": "custom", "kind": "a.b"}], [OPEN]),
        ([OPEN, STEP_END, delta("a"), CLOSE], [OPEN, delta("a"), CLOSE, STEP_END]),
        (
            [CALL, ASK | {"isAutomatic": True}, NO, DENIED],
            [CALL, {"type": "tool-output-error", "toolCallId": "c", "errorText": "policy"}],
        ),
    ],
    ids=["dropped", "held", "automatic"],
)
async def test_what_is_safe_is_adapted_and_the_saved_message_follows(version, given, expected):
    wire, end = await sent(version, given)
    assert wire == expected
    assert end.response_message["parts"] == ui.assemble(expected)["parts"]
    assert (await sent(7, given))[0] == given


@pytest.mark.parametrize(
    ("version", "given"),
    [
        (5, [CALL, ASK]),
        (6, [CALL, ASK, NO]),
        (6, [CALL, {"type": "reset-step"}]),
        (6, [CALL, {"type": "steering-message", "id": "s", "parts": []}]),
    ],
)
async def test_a_chunk_that_an_old_client_cannot_take_raises(version, given):
    wire, end = await sent(version, given)
    assert wire[:-1] == given[:-1]
    assert f"client {version} fails on `{given[-1]['type']}`" in str(end.outcome.error)


async def test_a_decision_that_the_client_made_is_not_sent_back():
    answered = assistant(
        call(state="approval-responded", output=None, approval={"id": "p", "approved": False})
    )
    wire, _ = await sent(6, [NO, DENIED], original_messages=[answered])
    assert kinds(wire) == ["tool-output-denied"]


def test_the_finish_reason_unknown_is_other():
    assert (
        ui.SSEDecoder().feed(b'data: {"type":"finish","finishReason":"unknown"}\n\n')[0]["finishReason"]
        == "other"
    )


@pytest.mark.parametrize(("version", "fields"), [(5, {}), (6, {"finishReason": "other"})])
async def test_finish_has_only_what_the_client_knows_and_on_end_gets_the_reason(version, fields):
    wire, end = await sent(version, [{"type": "finish", "finishReason": "interrupted"}])
    assert (wire, end.finish_reason) == ([{"type": "finish"} | fields], "interrupted")


async def test_a_refused_reset_step_keeps_two_sources_apart():
    async def second(writer):
        yield OPEN
        with pytest.raises(ui.ProtocolError):
            writer.write({"type": "reset-step"})
        yield delta("second")

    def execute(writer):
        writer.write(OPEN)
        writer.write(delta("first"))
        writer.merge(second(writer))

    _, end = await run(execute, client_version=6)
    assert [part["text"] for part in end.response_message["parts"]] == ["first", "second"]
