"""AI SDK 4 messages are read as current ones, and current ones are never taken for them."""

import json
import warnings

import pytest

import uimessage as ui
from bulk.transcripts import lines, run
from chat import OPEN, assistant, call, read, user
from generate import Inputs

STEP = {"type": "step-start"}


def text(words):
    return {"type": "text", "text": words}


def invocation(**fields):
    return {"state": "result", "toolCallId": "c", "toolName": "f", "args": {}, "result": 1} | fields


def old_call(**fields):
    return {"type": "tool-invocation", "toolInvocation": invocation(**fields)}


def file(media_type, url):
    return {"type": "file", "mediaType": media_type, "url": url}


def thought(words, **anthropic):
    return {"type": "reasoning", "text": words} | (
        {"providerMetadata": {"anthropic": anthropic}} if anthropic else {}
    )


DETAILS = [{"type": "text", "text": "a", "signature": "s"}, {"type": "redacted", "data": "r"}]
SOURCE = {"sourceType": "url", "id": "s", "url": "https://example.com"}
WAITING = {"type": "tool-f", "toolCallId": "c"}

CASES = {
    "steps in order, then reasoning and content": (
        {
            "content": "done",
            "reasoning": "hm",
            "toolInvocations": [invocation(step=4, toolCallId="d"), invocation(), invocation(step=0)],
        },
        [STEP, call(), call(), STEP, call(toolCallId="d"), STEP, thought("hm"), text("done")],
    ),
    "calls that never ended": (
        {
            "toolInvocations": [
                WAITING | {"toolName": "f", "state": state} for state in ("partial-call", "call")
            ]
        },
        [STEP, WAITING | {"state": "input-streaming"}, WAITING | {"state": "input-available", "input": {}}],
    ),
    "a tool that returned undefined": (
        {"toolInvocations": [{"state": "result", "toolCallId": "c", "toolName": "f", "args": {}}]},
        [STEP, call(output=None)],
    ),
    "parts win": (
        {"content": "x", "reasoning": "y", "toolInvocations": [invocation()], "parts": [text("z")]},
        [text("z")],
    ),
    "plain text stored twice": ({"content": "ab", "parts": [text("a"), text("b")]}, [text("a"), text("b")]),
    "plain parts win": ({"content": "stale", "reasoning": "stale", "parts": [text("a")]}, [text("a")]),
    "empty parts do not": ({"content": "a", "parts": []}, [STEP, text("a")]),
    "parts with no step-start": (
        {"parts": [text("a"), old_call(), old_call(), old_call(step=1), text("b"), text("c")]},
        [text("a"), call(), call(), STEP, call(), STEP, text("b"), text("c")],
    ),
    "parts with steps": (
        {"parts": [STEP, old_call() | {"own": 1}, text("a")]},
        [STEP, call(own=1), text("a")],
    ),
    "reasoning": (
        {"parts": [{"type": "reasoning", "reasoning": "a", "details": d} for d in (DETAILS, [])]},
        [thought("a", signature="s"), thought("", redactedData="r"), thought("a")],
    ),
    "source and file": (
        {
            "parts": [
                {"type": "source", "source": SOURCE},
                {"type": "file", "mimeType": "a/b", "data": "aGk="},
            ]
        },
        [{"type": "source-url", "sourceId": "s", "url": SOURCE["url"]}, file("a/b", "data:a/b;base64,aGk=")],
    ),
    "attachments with no type": (
        {"experimental_attachments": [{"url": "data:a/b,x", "contentType": ""}, {"url": "https://a.b/c"}]},
        [file("a/b", "data:a/b,x"), file("application/octet-stream", "https://a.b/c")],
    ),
    "the role data": ({"role": "data", "content": "", "data": [1]}, [{"type": "data-custom", "data": [1]}]),
}


@pytest.mark.parametrize(("old", "parts"), CASES.values(), ids=CASES)
def test_the_old_keys_are_replaced_and_others_stay(old, parts):
    kept = {"id": "a", "role": "assistant", "createdAt": "2025-01-01", "annotations": [1]}
    stored, current = [kept | old], [kept | {"parts": parts}]
    for messages in stored, json.dumps(stored), current:
        assert ui.validate_ui_messages(messages) == current
        assert ui.convert_to_model_messages(messages) == ui.convert_to_model_messages(current)


def test_the_upgrade_command_upgrades_an_old_message():
    old = {"id": "u", "role": "user", "content": "hi"}
    assert json.loads(run("upgrade", input=lines([{"k": 1, "messages": [old]}])).stdout) == {
        "k": 1,
        "messages": [user()],
    }


async def test_a_stream_continues_an_old_message():
    ends, old = [], {"id": "a", "role": "assistant", "content": "hi"}
    await read(
        ui.create_ui_message_stream(lambda w: w.write(OPEN), original_messages=[old], on_end=ends.append)
    )
    assert ends[0].messages[0]["parts"][:2] == ui.assemble([], message=old)["parts"] == [STEP, text("hi")]


@pytest.mark.parametrize(
    "message",
    [
        assistant(call(type="tool-invocation")),
        assistant(call(type="tool-invocation", toolInvocation={})),
        assistant(text("a"), call()) | {"content": "a summary", "reasoning": "high"},
        assistant(text("a")) | {"content": {"own": 1}},
        assistant(text("a") | {"state": "done"}) | {"content": "a"},
        assistant(thought("a") | {"details": [], "reasoning": "b"}),
        assistant(file("a/b", "https://a.b") | {"mimeType": "c/d", "data": ""}),
    ],
)
def test_a_current_message_is_left_alone(message):
    assert ui.validate_ui_messages([message]) == [message]


@pytest.mark.parametrize(
    ("old", "path"),
    [
        ({"content": 7}, "content"),
        ({"content": [text("a")]}, "content"),
        ({"toolInvocations": {}}, "toolInvocations"),
        ({"toolInvocations": [invocation(), invocation(toolName=None)]}, "toolInvocations[1].toolName"),
        ({"parts": [STEP, old_call(state="done")]}, "parts[1].toolInvocation.state"),
        ({"parts": [{"type": "reasoning", "details": [{"type": "text"}]}]}, "parts[0].details[0].text"),
        ({"parts": [{"type": "source", "source": {"id": "s"}}]}, "parts[0].source.url"),
        ({"parts": [{"type": "file", "mimeType": "a/b"}]}, "parts[0].data"),
        ({"experimental_attachments": [{"url": "/a.png"}]}, "experimental_attachments[0].url"),
    ],
)
def test_a_fault_is_named_by_its_old_path(old, path):
    with pytest.raises(ui.ValidationError) as caught:
        ui.convert_to_model_messages([user(), {"role": "assistant"} | old])
    assert caught.value.path == f"messages[1].{path}"


def test_generated_current_histories_are_left_alone():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for seed in range(500):
            history = Inputs(seed).history()
            assert ui.validate_ui_messages(history) == history
