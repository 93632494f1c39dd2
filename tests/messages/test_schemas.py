"""An application's schemas in validation."""

import datetime
import json
import uuid
from typing import Annotated

import pydantic
import pytest

import uimessage as ui
from chat import assistant, call, user


class Meta(pydantic.BaseModel):
    tokens: int
    model: str = "small"
    at: datetime.datetime | None = None
    key: pydantic.SecretStr | None = None


def test_defaults_and_coercions_apply_and_nothing_is_lost():
    given = {"own": [1], "tokens": "3", "at": "2026-01-02T00:00:00.000Z", "key": "k"}
    messages = [user(), assistant() | {"metadata": given}]
    valid = ui.validate_ui_messages(json.dumps(messages), metadata_schema=Meta | None)
    assert valid == [user(), assistant() | {"metadata": given | {"tokens": 3, "model": "small"}}]


@pytest.mark.parametrize(
    ("message", "options", "path"),
    [
        (user(), {"metadata_schema": Meta}, "messages[0].metadata"),
        (
            user() | {"metadata": {"tokens": "hunter2"}},
            {"metadata_schema": Meta},
            "messages[0].metadata.tokens",
        ),
        (
            assistant({"type": "data-n", "data": [1, "hunter2"]}),
            {"data_schemas": {"n": list[int]}},
            "messages[0].parts[0].data[1]",
        ),
        (
            assistant({"type": "data-other", "data": 1}),
            {"data_schemas": {"n": int}},
            "messages[0].parts[0].data",
        ),
        (
            assistant(call(input={"x": 1})),
            {"tools": {"f": ui.Tool(input_schema=Meta)}},
            "messages[0].parts[0].input.tokens",
        ),
        (assistant(call()), {"tools": {"f": ui.Tool(output_schema=str)}}, "messages[0].parts[0].output"),
        (assistant(call(state="input-available", output=None)), {"tools": {}}, "messages[0].parts[0].input"),
    ],
)
def test_a_mismatch_with_a_schema_is_named(message, options, path):
    with pytest.raises(ui.ValidationError) as caught:
        ui.validate_ui_messages([message], **options)
    assert caught.value.path == path
    assert "hunter2" not in str(caught.value)


def test_the_output_of_a_tool_that_is_gone_is_kept_from_the_model():
    [message] = ui.validate_ui_messages([assistant(call(output="private"))], tools={})
    assert message == assistant(call(output="private", type="dynamic-tool", toolName="f", dynamic=False))
    assert b"private" not in ui.convert_json([message])
    assert b"private" in ui.convert_json([message], tools={"f": ui.Tool()})


def test_an_approved_input_must_be_what_the_schema_makes_of_the_original():
    def validate(tokens):
        approval = {"id": "p", "approved": True, "inputSchemaInput": {"tokens": 1}}
        part = call(input={"tokens": tokens, "model": "small"}, approval=approval)
        return ui.validate_ui_messages([assistant(part)], tools={"f": ui.Tool(input_schema=Meta)})

    assert validate(1)[0]["parts"][0]["type"] == "tool-f"
    with pytest.raises(ui.ValidationError, match="inputSchemaInput"):
        validate(2)


def test_the_typed_dicts_are_schemas_too():
    message = assistant(call(), {"type": "data-n", "data": 1})
    assert pydantic.TypeAdapter(ui.UIMessage).validate_python(message) == message


def checked(schema, data):
    message = assistant({"type": "data-n", "data": data})
    return ui.validate_ui_messages([message], data_schemas={"n": schema})[0]["parts"][0]["data"]


def test_a_schema_that_reorders_a_list_changes_no_item():
    assert checked(Annotated[list[int], pydantic.AfterValidator(sorted)], [9, "1"]) == [9, "1"]


def refuse(value):
    raise ValueError("too long")


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (Annotated[str, pydantic.AfterValidator(int)], "a validator of the schema refuses this value"),
        (Annotated[str, pydantic.AfterValidator(refuse)], "Value error, too long"),
        (uuid.UUID, "Input should be a valid UUID"),
    ],
)
def test_a_validators_words_are_kept_unless_they_quote_the_value(schema, reason):
    with pytest.raises(ui.ValidationError) as caught:
        checked(list[schema], ["hunter2"])
    assert (caught.value.path, caught.value.reason) == ("messages[0].parts[0].data[0]", reason)


@pytest.mark.parametrize("data", [{}, {"tokens": []}])
def test_a_path_leaves_out_the_members_of_a_union(data):
    with pytest.raises(ui.ValidationError) as caught:
        checked(Meta | int, data)
    assert caught.value.path == "messages[0].parts[0].data.tokens"
