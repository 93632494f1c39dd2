"""A history is hidden from the garbage collector while a reply holds it, and given back afterwards."""

import gc
import json
import sys
import weakref

import pytest

import uimessage as ui
from chat import assistant, call, read, turns, user

pytestmark = pytest.mark.skipif(
    not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="nothing is hidden without the GIL"
)

ROWS = [{"number": number, "tags": ["a", {"b": []}]} for number in range(2000)]
HISTORY = [user(), assistant(call(output={"rows": ROWS})), user() | {"id": "u2"}]
BODY = json.dumps({"messages": HISTORY})

SOURCES = {
    "messages": lambda: ui.parse_chat_request(BODY).messages,
    "apply-to-json": lambda: ui.parse_chat_request(BODY).apply(json.dumps(HISTORY[:2])),
    "apply-to-objects": lambda: ui.parse_chat_request(BODY).apply(json.loads(BODY)["messages"][:2]),
    "own": lambda: json.loads(BODY)["messages"],
}


def lists_in(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value] * isinstance(value, list) + [found for child in children for found in lists_in(child)]


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
async def test_the_collector_passes_over_a_history_only_while_its_reply_lasts(make):
    messages, tracked = make(), []
    assert messages == HISTORY

    def execute(_):
        tracked.extend(filter(gc.is_tracked, lists_in(messages)))

    await read(ui.create_ui_message_stream(execute, original_messages=messages))
    await turns()
    gc.collect()
    assert (tracked, all(map(gc.is_tracked, lists_in(messages)))) == ([], True)


def test_a_history_stays_hidden_when_its_request_ends_before_its_reply():
    request = ui.parse_chat_request(BODY)
    stream = ui.create_ui_message_stream(print, original_messages=(messages := request.messages))
    del request
    assert not any(map(gc.is_tracked, lists_in(messages)))
    del stream
    assert all(map(gc.is_tracked, lists_in(messages)))


def test_a_cycle_that_is_tied_through_a_hidden_history_is_collected():
    class Note:
        pass

    request = ui.parse_chat_request(BODY)
    message = request.messages[1]
    message["parts"][0] |= {"parent": message, "note": Note()}
    note = weakref.ref(message["parts"][0]["note"])
    del message
    gc.collect()
    assert request.messages[1]["parts"][0]["note"] is note()
    del request
    gc.collect()
    assert note() is None
