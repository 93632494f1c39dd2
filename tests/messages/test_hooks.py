"""Conversion hooks: sync or async, and whatever they do."""

import asyncio
import json

import pytest

import uimessage as ui
from chat import assistant, call, user

NOTE = {"type": "data-note", "data": "n"}
HISTORY = [
    user() | {"parts": [NOTE]},
    assistant(call(input={"q": 1}), NOTE, {"type": "step-start"}, NOTE | {"data": ""}),
]


def render(result):
    return [{"type": "text", "text": f"{result.tool_call_id} {result.input} {result.output}"}]


def note(part):
    return {"type": "text", "text": part["data"]} if part["data"] else None


def later(hook):
    async def call_later(argument):
        await asyncio.sleep(0)
        return hook(argument)

    return call_later


@pytest.mark.parametrize("given", [HISTORY, json.dumps(HISTORY)], ids=["dicts", "json"])
async def test_sync_async_and_json_agree(given):
    hooks = {"tools": {"f": ui.Tool(to_model_output=render)}, "convert_data_part": note}
    converted = ui.convert_to_model_messages(given, **hooks)
    assert [message["role"] for message in converted] == ["user", "assistant", "tool"]
    assert converted[0]["content"] == converted[1]["content"][1:] == [{"type": "text", "text": "n"}]
    output = {"type": "content", "value": [{"type": "text", "text": "c {'q': 1} 1"}]}
    assert converted[2]["content"][0]["output"] == output
    assert json.loads(ui.convert_json(given, **hooks)) == converted
    slow = {"tools": {"f": ui.Tool(to_model_output=later(render))}, "convert_data_part": later(note)}
    assert await ui.aconvert_to_model_messages(given, **slow) == converted


def test_an_async_hook_needs_the_async_function():
    with pytest.raises(TypeError, match="aconvert_to_model_messages"):
        ui.convert_to_model_messages(HISTORY, convert_data_part=later(note))


def test_a_hooks_exception_is_its_own():
    with pytest.raises(ZeroDivisionError):
        ui.convert_json(HISTORY, convert_data_part=lambda part: 1 / 0)


@pytest.mark.parametrize(
    "answer",
    ["text", 7, {"type": "image"}, {"type": "text", "value": 7}, ["a"], {"type": "content", "value": "a"}],
)
def test_a_hooks_wrong_answer_is_named(answer):
    with pytest.raises(ui.ValidationError, match=r"messages\[0\]\.parts\[0\]: expected convert_data_part"):
        ui.convert_to_model_messages(HISTORY, convert_data_part=lambda part: answer)
    with pytest.raises(
        ui.ValidationError, match=r"messages\[1\]\.parts\[0\]\.output: expected to_model_output"
    ):
        ui.convert_to_model_messages(HISTORY, tools={"f": ui.Tool(to_model_output=lambda result: answer)})


def test_a_hook_that_returns_nothing_never_lets_the_raw_output_through():
    with pytest.raises(ui.ValidationError, match="to_model_output"):
        ui.convert_to_model_messages(HISTORY, tools={"f": ui.Tool(to_model_output=lambda result: None)})


def test_a_hook_may_convert_and_may_change_its_part():
    def hook(part):
        part.clear()
        return ui.convert_to_model_messages([user("inner")])[0]["content"][0]

    assert ui.convert_to_model_messages(HISTORY, convert_data_part=hook)[0]["content"][0]["text"] == "inner"
    assert HISTORY[0]["parts"] == [{"type": "data-note", "data": "n"}]


@pytest.mark.parametrize("change", [list.clear, list.reverse, lambda parts: parts.append(NOTE)])
def test_a_hook_that_changes_the_history_cannot_misplace_an_answer(change):
    parts = [NOTE | {"data": "first"}, NOTE | {"data": "second"}, {"type": "text", "text": "third"}]

    def hook(part):
        if part["data"] == "first":
            change(parts)
        return note(part)

    [converted] = ui.convert_to_model_messages([assistant() | {"parts": parts}], convert_data_part=hook)
    assert [part["text"] for part in converted["content"]] == ["first", "second", "third"]


@pytest.mark.parametrize("function", [ui.convert_to_model_messages, ui.convert_json, ui.validate_ui_messages])
def test_raw_input_warns_once_at_the_callers_line(function):
    failed = {
        "type": "tool-f",
        "toolCallId": "c",
        "state": "output-error",
        "rawInput": "{",
        "errorText": "bad",
    }
    with pytest.warns(DeprecationWarning, match="rawInput") as seen:
        function([assistant(failed, failed)])
    assert [warning.filename for warning in seen] == [__file__]


@pytest.mark.parametrize("entry", [ui.convert_to_model_messages, ui.validate_ui_messages])
@pytest.mark.parametrize("tools", [[ui.Tool()], {"f": {}}, {"f": len}])
def test_tools_of_the_wrong_shape_are_named(entry, tools):
    with pytest.raises(TypeError, match="tools: expected a dict"):
        entry(HISTORY, tools=tools)
