"""A tool's schema and name reach each provider in a form that it takes."""

import json

import pytest

import uimessage as ui
from chat import user
from models.wire import ALL_EVENTS, Replayed, answer
from uimessage import _core
from uimessage.testing import Call

HI = b'[{"role":"user","content":"hi"}]'
TEXT, NUMBER = {"type": "string"}, {"type": "number"}
PLACES = {
    "anthropic": lambda body: body["tools"][0]["input_schema"],
    "openai-chat": lambda body: body["tools"][0]["function"]["parameters"],
    "openai-responses": lambda body: body["tools"][0]["parameters"],
    "google": lambda body: body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"],
    "bedrock": lambda body: body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"],
}


def sent(schema, format="anthropic", model="claude-opus-5"):
    body, *_ = _core.request_body(format, HI, model=model, tools=[("f", None, schema)])
    return PLACES[format](json.loads(body))


def fields(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": [*required]} if required else {})


@pytest.mark.parametrize("format", PLACES)
def test_a_union_on_top_becomes_one_object(format):
    by_id = fields(["kind", "id"], kind={"const": "id"}, id=NUMBER)
    by_name = fields(["kind", "name"], kind={"const": "name"}, name={"$ref": "#/oneOf/0/properties/id"})
    kind = {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert sent({"oneOf": [by_id, by_name]}, format) == fields(
        ["kind"], kind=kind, id=NUMBER, name=NUMBER
    ) | {"description": "Also required: id; or name."}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({}, fields()),
        ({"allOf": [fields("a", a=TEXT), fields("b", b=TEXT)], "not": {}}, fields("ab", a=TEXT, b=TEXT)),
        (
            {"$ref": "#/$defs/A", "$defs": {"A": fields(a=TEXT)}},
            fields(a=TEXT) | {"$defs": {"A": fields(a=TEXT)}},
        ),
        (fields(a={"type": "array"}), fields(a={"type": "array", "items": {}})),
        (
            fields(a={"items": [TEXT], "additionalItems": False}),
            fields(a={"prefixItems": [TEXT], "items": False}),
        ),
        (fields(a={"minimum": 0, "exclusiveMinimum": True}), fields(a={"exclusiveMinimum": 0})),
        (fields(a=TEXT | {"nullable": True}), fields(a={"type": ["string", "null"]})),
        (fields(items={"default": {"type": "array"}}, anyOf=TEXT),) * 2,
    ],
)
def test_a_schema_is_written_in_the_latest_draft(schema, expected):
    assert sent(schema) == expected


def test_a_tuple_in_the_latest_draft_does_not_claim_to_be_in_draft_7():
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    assert "$schema" not in sent(fields(a={"items": [TEXT], "additionalItems": False}) | draft)
    assert sent(fields(a=TEXT) | draft) == fields(a=TEXT) | draft


def test_a_field_that_claude_refuses_is_told_in_words():
    schema = fields(["$top", "a"], a=TEXT, **{"$top": NUMBER}) | {"additionalProperties": False}
    told = sent(schema)
    assert ('"$top":{"type":"number"}' in told.pop("description"), told) == (True, fields("a", a=TEXT))
    assert sent(schema, "openai-chat", "gpt-5") == schema


def test_nova_gets_three_keys_and_no_reference():
    node = fields(next={"$ref": "#/$defs/Node"})
    schema = fields(a={"$ref": "#/$defs/Node"}) | {"title": "T", "$defs": {"Node": node}}
    assert sent(schema, "bedrock", "amazon.nova-pro-v1:0") == fields(a=fields(next={}))


def test_references_that_double_at_each_level_are_filled_only_so_far():
    twice = lambda level: {name: {"$ref": f"#/$defs/{level}"} for name in "ab"}  # noqa: E731
    schema = fields(**twice(0)) | {"$defs": {str(level): fields(**twice(level + 1)) for level in range(60)}}
    assert len(json.dumps(sent(schema, "bedrock", "amazon.nova-pro-v1:0"))) < 100_000


@pytest.mark.packages
@pytest.mark.parametrize(
    ("schema", "input", "runs"),
    [
        ({"oneOf": [fields("a", a=TEXT), fields("b", b=TEXT)]}, {"a": "x", "b": "y"}, False),
        (fields(a={"multipleOf": 0.01}), {"a": 19.99}, True),
        (fields(a={"multipleOf": 0.01}), {"a": 19.995}, False),
        (fields(a=TEXT | {"nullable": True, "enum": ["x"]}), {"a": None}, True),
        (fields(a=TEXT), {"a": None}, False),
    ],
)
async def test_the_input_is_checked_against_the_original(schema, input, runs):
    ran = []
    model = Replayed(
        "anthropic", ALL_EVENTS["anthropic"](Call("f", input, "c")), ALL_EVENTS["anthropic"]("So.")
    )
    await answer(model, [user()], {"f": ui.Tool(input_schema=schema, execute=ran.append)})
    assert ran == [input] * runs


async def test_a_name_that_starts_with_a_digit_gets_an_underscore_and_loses_it_again():
    model = Replayed("google", ALL_EVENTS["google"](Call("_3d", {}, "c")), ALL_EVENTS["google"]("So."))
    messages = await answer(model, [user()], {"3d": ui.Tool(execute=lambda: 1)})
    assert (messages[-1]["parts"][1]["type"], '"3d"' in json.dumps(model.bodies)) == ("tool-3d", False)


SEARCH = {"googleSearch": {}}


@pytest.mark.parametrize(
    ("model", "has_function", "choice", "offers_search", "config"),
    [
        ("gemini-3-pro", True, None, True, ("VALIDATED", True)),
        ("gemini-3-pro", True, "required", True, ("ANY", True)),
        ("gemini-3-pro", True, "none", False, ("NONE", None)),
        ("gemini-3-pro", False, "none", False, (None, None)),
        ("gemini-3-pro", False, "auto", True, (None, None)),
        ("gemini-2.5-pro", True, "auto", True, ("AUTO", None)),
    ],
)
def test_geminis_search_goes_with_the_tool_choice(model, has_function, choice, offers_search, config):
    options = {
        "tools": [("f", None, {})] * has_function,
        "tool_choice": choice,
        "settings": {"tools": [SEARCH]},
    }
    body = json.loads(_core.request_body("google", HI, model=model, **options)[0])
    said = body.get("toolConfig", {})
    assert (SEARCH in body.get("tools", [])) == offers_search
    assert (
        said.get("functionCallingConfig", {}).get("mode"),
        said.get("includeServerSideToolInvocations"),
    ) == config
