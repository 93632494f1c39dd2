"""The `TypedDict`s of parts and chunks say what the schema in Rust checks."""

import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import pytest
from typing_extensions import is_typeddict

import uimessage as ui
from chat import assistant, call
from uimessage import types

SCHEMA = Path(__file__).parents[2] / "rust/core/src/schema"
CHUNK_SOURCE, PART_SOURCE = ((SCHEMA / name).read_text() for name in ("chunk.rs", "message.rs"))
RUST_KEYS = set(re.findall(r'(?:required|optional|no|idle)\("(\w+)"', CHUNK_SOURCE + PART_SOURCE))
WRONG = -0.5
"""A value that only a field for any JSON takes."""


def members(union):
    kinds = (each.__default__ if isinstance(each, TypeVar) else each for each in get_args(union.__value__))
    return [get_origin(kind) or kind for kind in kinds]


def names(shape):
    open_families = {types.DataChunk: "data-*", types.DataUIPart: "data-*", types.ToolUIPart: "tool-*"}
    return [open_families[shape]] if shape in open_families else get_args(get_type_hints(shape)["type"])


def values(hint):
    """Values of a type: one for each of its literals and members."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return list(arguments)
    if origin in (Union, UnionType):
        return [value for each in arguments if each is not NoneType for value in values(each)]
    if origin is list:
        return [[value] for value in values(arguments[0])]
    if origin is dict:
        return [{"key": value} for value in values(arguments[1])]
    if is_typeddict(hint):
        return [{key: values(each)[0] for key, each in get_type_hints(hint).items()}]
    return [{str: "a.b", bool: True, int: 1}.get(hint, WRONG)]


def refuses_chunk(chunk):
    try:
        ui.encode_sse(chunk)
    except ui.ValidationError:
        return True
    return False


def refuses_part(part):
    try:
        ui.validate_ui_messages([assistant(part)])
    except ui.ValidationError:
        return True
    return False


def snake_case(key):
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key)


CHUNKS, PARTS = members(types.UIMessageChunk), members(types.UIMessagePart)
TOOL_PARTS = [types.ToolUIPart, types.DynamicToolUIPart]
CASES = [
    pytest.param(shape, name, refuses, id=f"{refuses.__name__[8:]} {name}")
    for shapes, refuses in [(CHUNKS, refuses_chunk), (PARTS, refuses_part)]
    for shape in shapes
    if shape not in TOOL_PARTS
    for name in names(shape)
]


def test_the_unions_have_every_type_and_state_that_rust_has():
    assert {name for shape in CHUNKS for name in names(shape)} == set(
        re.findall(r'^    [A-Z]\w+ "([\w*-]+)"', CHUNK_SOURCE, re.MULTILINE)
    )
    assert {name for shape in PARTS for name in names(shape)} == {
        *re.findall(r'^        "([\w-]+)" =>', PART_SOURCE, re.MULTILINE),
        *(f"{start}*" for start in re.findall(r'_ if kind.starts_with\("(\w+-)"', PART_SOURCE)),
    }
    states = re.findall(r'"([a-z]+-[a-z]+)"', (SCHEMA / "tool_state.rs").read_text())
    assert set(get_args(types.ToolState)) == set(states)
    reasons = re.search(r"FINISH_REASONS[^;]*", CHUNK_SOURCE)[0]
    assert set(get_args(types.FinishReason)) == set(re.findall(r'"([\w-]+)"', reasons))


@pytest.mark.parametrize(("shape", "name", "refuses"), CASES)
def test_a_shape_has_the_fields_that_rust_checks(shape, name, refuses):
    hints = get_type_hints(shape)
    whole = values(shape)[0] | {"type": name}
    del hints["type"]
    for key, hint in hints.items():
        assert not any(refuses(whole | {key: value}) for value in values(hint)), key
        assert refuses(whole | {key: WRONG}) == (hint is not Any and not isinstance(hint, TypeVar)), key
        assert refuses({k: v for k, v in whole.items() if k != key}) == (key in shape.__required_keys__), key
    for key in RUST_KEYS - whole.keys():
        assert not refuses(whole | {key: WRONG, snake_case(key): WRONG}), key


@pytest.mark.parametrize("shape", TOOL_PARTS)
@pytest.mark.parametrize("state", get_args(types.ToolState))
def test_a_tool_part_has_the_fields_that_rust_checks_in_each_state(shape, state):
    hints = get_type_hints(shape)
    approval = values(types.ToolApproval)[0]
    more = {
        "approval-requested": {"approval": {"id": "a"}},
        "approval-responded": {"approval": approval},
        "output-available": {"output": 1},
        "output-error": {"errorText": "e"},
        "output-denied": {"approval": approval | {"approved": False}},
    }
    least = {key: values(hints[key])[0] for key in shape.__required_keys__}
    part = least | {"type": names(shape)[0], "state": state, "input": {}} | more.get(state, {})
    assert not refuses_part(part)
    assert all(refuses_part({k: v for k, v in part.items() if k != key}) for key in least)
    for key in hints.keys() - part.keys() - {"approval", "output", "errorText", "rawInput"}:
        assert not any(refuses_part(part | {key: value}) for value in values(hints[key])), key
    for key in RUST_KEYS - hints.keys():
        assert not refuses_part(part | {key: WRONG, snake_case(key): WRONG}), key
    for key in RUST_KEYS - approval.keys() if "approval" in part else ():
        assert not refuses_part(
            part | {"approval": part["approval"] | {key: WRONG, snake_case(key): WRONG}}
        ), key


def test_the_guards_know_static_and_dynamic_tools_and_data():
    parts = [
        call(type="tool-web-search"),
        call(type="dynamic-tool", toolName="tool-x"),
        {"type": "data-tool-a"},
    ]
    assert [(ui.is_tool_part(part), ui.is_data_part(part)) for part in [*parts, {"type": "text"}]] == [
        (True, False),
        (True, False),
        (False, True),
        (False, False),
    ]
    assert [ui.tool_name(part) for part in parts[:2]] == ["web-search", "tool-x"]
    with pytest.raises(ValueError, match="calls no tool"):
        ui.tool_name(parts[2])
