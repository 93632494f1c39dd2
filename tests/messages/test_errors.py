"""An error is one short line that names the place and quotes no payload."""

import json
import pickle

import pytest

import uimessage as ui
from chat import START, assistant, call, delta, to_sse, user

SECRET = "hunter2"


@pytest.mark.parametrize("function", [ui.validate_ui_messages, ui.convert_to_model_messages, ui.convert_json])
@pytest.mark.parametrize(
    ("message", "path"),
    [
        (SECRET, "messages[1]"),
        (user() | {"role": SECRET}, "messages[1].role"),
        (user() | {"parts": SECRET}, "messages[1].parts"),
        (assistant({"type": "text", "text": [SECRET]}), "messages[1].parts[0].text"),
        (assistant({"text": SECRET}), "messages[1].parts[0].type"),
        (assistant(call(state=SECRET)), "messages[1].parts[0].state"),
        (assistant(call(state="output-error", output=None)), "messages[1].parts[0].errorText"),
        (assistant(call(approval={"approved": True})), "messages[1].parts[0].approval.id"),
        (assistant(call(provider_executed=True)), "messages[1].parts[0].provider_executed"),
        (assistant(call(callProviderMetadata={"a": SECRET})), "messages[1].parts[0].callProviderMetadata.a"),
    ],
)
def test_a_bad_message_is_named(function, message, path):
    for given in [user(), message], json.dumps([user(), message]):
        with pytest.raises(ui.ValidationError) as caught:
            function(given)
        assert caught.value.path == path
        assert str(caught.value) == f"{path}: {caught.value.reason}"
        assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (b'[{"role": hunter2', "line 1 column 11"),
        (b"", "EOF"),
        (b'["\xff"]', "UTF-8"),
        (None, "got null"),
        ("{}", "missing"),
    ],
)
def test_what_is_no_history_says_why(given, cause):
    with pytest.raises(ui.ValidationError, match=cause) as caught:
        ui.convert_json(given)
    assert caught.value.path == "messages"
    assert SECRET not in str(caught.value)


def test_a_chunk_out_of_order_is_numbered():
    for given in [START, delta("x")], to_sse(START, delta("x")):
        with pytest.raises(ui.ProtocolError, match=r"^chunks\[1\]\.id: .*`text-start`"):
            ui.assemble(given)


@pytest.mark.parametrize(
    ("data", "guess"),
    [
        (b'f:{"messageId":"m"}\n0:"Hi"\n', "AI SDK 4"),
        (b'{"error":"no"}', "JSON"),
        (b"<!doctype html>", "HTML"),
    ],
)
def test_another_format_is_named(data, guess):
    with pytest.raises(ui.ProtocolError, match=guess):
        ui.assemble(data)


@pytest.mark.parametrize("payload", [{"__proto__": 1}, [{"constructor": {"prototype": 1}}]])
def test_a_key_that_clients_refuse_is_refused(payload):
    with pytest.raises(ui.ValidationError, match=r"^chunk\.data: "):
        ui.encode_sse({"type": "data-x", "data": payload})


def test_the_chunks_before_a_bad_one_are_not_lost():
    decoder = ui.SSEDecoder()
    with pytest.raises(ui.ValidationError):
        decoder.feed(to_sse(START, {"type": "?"}, delta("x")))
    assert decoder.close() == [START, delta("x")]


def test_an_error_crosses_processes():
    with pytest.raises(ValueError, match="messages") as caught:
        ui.validate_ui_messages([7])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, ui.UIMessageError)
    assert (type(copy), copy.path, str(copy)) == (ui.ValidationError, "messages[0]", str(caught.value))
