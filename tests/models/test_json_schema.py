"""A tool whose schema is a JSON Schema."""

import copy
import json
import socket
from contextlib import asynccontextmanager

import pytest

import uimessage as ui
from chat import assistant, call, claim_once, user
from models.wire import calls_of, finish
from uimessage.testing import Call, ScriptedModel

pytestmark = pytest.mark.packages

SCHEMA = {
    "type": "object",
    "properties": {"to": {"$ref": "#/$defs/city"}, "days": {"type": "integer", "minimum": 1, "default": 2}},
    "required": ["to"],
    "additionalProperties": False,
    "$defs": {"city": {"type": "string", "maxLength": 9}},
}


async def call_with(schema, input, **options):
    tools = {"go": ui.Tool(input_schema=schema, execute=lambda input: input)}
    _, end = await finish(ui.stream_text(ScriptedModel(Call("go", input), "."), "?", tools=tools), **options)
    return calls_of(end)[0]


async def test_a_json_schema_reaches_the_model_as_written():
    class Watching(ScriptedModel):
        @asynccontextmanager
        async def respond(self, request):
            self.schema = json.dumps(request.tools[0].input_schema)
            async with super().respond(request) as response:
                yield response

    await ui.stream_text(model := Watching("Hi"), "?", tools={"go": ui.Tool(input_schema=SCHEMA)}).text()
    assert model.schema == json.dumps(SCHEMA)


@pytest.mark.parametrize(
    ("input", "words"),
    [
        ({}, "input: 'to' is a required property"),
        ({"to": "Oslo", "days": 0}, "days: 0 is less than the minimum of 1"),
        ({"to": "Oslo", "x": 1}, "'x' was unexpected"),
        ({"to": "O" * 100_000}, "is too long"),
        ([1], "is not of type 'object'"),
    ],
)
async def test_bad_input_is_told_to_the_model_and_runs_nothing(input, words):
    text = (await call_with(SCHEMA, input))["errorText"]
    assert (words in text, len(text) < 400) == (True, True)


async def test_a_schema_that_was_changed_in_place_is_checked_as_it_is_now():
    schema = copy.deepcopy(SCHEMA)
    assert (await call_with(schema, {"to": "Oslo"}))["output"] == {"to": "Oslo"}
    schema["required"].append("days")
    assert "'days' is a required" in (await call_with(schema, {"to": "Oslo"}))["errorText"]


async def test_a_reference_to_a_url_is_not_fetched():
    errors = []
    with socket.create_server(("127.0.0.1", 0)) as host:
        url = f"http://127.0.0.1:{host.getsockname()[1]}/city.json"
        schema = {"type": "object", "properties": {"to": {"$ref": url}}}
        call = await call_with(schema, {"to": "Oslo"}, on_error=lambda error: errors.append(error) or "No.")
        host.setblocking(False)
        with pytest.raises(BlockingIOError):
            host.accept()
    assert (call["errorText"], "input_schema of the tool go" in errors[0].__notes__[0]) == ("No.", True)


async def test_a_hook_that_changes_the_input_does_not_break_its_approval():
    tools = {
        "go": ui.Tool(input_schema=SCHEMA, execute=lambda input: input, needs_approval=lambda i: i.pop("to"))
    }
    options = {"tools": tools, "approvals": ui.Approvals("k", scope=1, claim=claim_once())}
    model = ScriptedModel(Call("go", {"to": "Oslo"}), ".")
    _, end = await finish(ui.stream_text(model, "?", **options), original_messages=[user()])
    [call] = calls_of(end)
    call["state"], call["approval"]["approved"] = "approval-responded", True
    result = ui.stream_text(model, ui.convert_to_model_messages(end.messages), **options)
    assert calls_of((await finish(result, original_messages=end.messages))[1])[0]["output"] == {"to": "Oslo"}


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "object", "required": "to"}, r"tools.go: input_schema: not a JSON Schema: \$.required"),
        ({"type": "string"}, "tools.go: providers take only an object"),
        (socket.socket, "tools.go: input_schema: Unable to generate"),
    ],
)
def test_a_schema_that_cannot_work_is_refused_at_once_by_name(schema, words):
    with pytest.raises(ui.ValidationError, match=words):
        ui.stream_text(ScriptedModel(), "?", tools={"go": ui.Tool(input_schema=schema)})


def test_stored_calls_are_validated_against_it_without_quoting_them():
    tools = {"f": ui.Tool(input_schema=SCHEMA, output_schema={"type": "integer"})}
    good = [assistant(call(input={"to": "Oslo"}))]
    assert ui.validate_ui_messages(good, tools=tools) == good
    with pytest.raises(
        ui.ValidationError, match=r"parts\[0\].input.to: does not meet the schema's `maxLength`$"
    ):
        ui.validate_ui_messages(
            [assistant(call(state="input-available", output=None, input={"to": "x" * 10}))], tools=tools
        )


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"pattern": r"^\p{L}+$"}, "é", "1"),
        ({"pattern": "^[^]{3}$"}, "a\nb", "ab"),
        ({"pattern": "^[[:alnum:]]+$"}, "abc", "a c"),
        ({"items": [{"type": "string"}]}, ["s"], [1]),
        ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
    ],
)
async def test_javascripts_patterns_and_unnamed_older_drafts_are_checked(rule, good, bad):
    schema = {"type": "object", "properties": {"a": rule}}
    assert (await call_with(schema, {"a": good}))["output"] == {"a": good}
    assert (await call_with(schema, {"a": bad}))["errorText"].startswith("Invalid input: a")
