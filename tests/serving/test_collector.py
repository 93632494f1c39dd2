"""A history is hidden from the garbage collector while a reply holds it, and given back afterwards."""

import gc
import json
import sys
import weakref

import pytest

import uimessage as ui
from chat import assistant, call, read, turns, user
from uimessage._untracked import MAX_HOLDS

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


def stored_in_its_messages():
    request = ui.parse_chat_request(BODY)
    request.messages[0]["request"] = request
    return request


def stored_in_its_history():
    request = ui.parse_chat_request(BODY)
    request.apply(None)[0]["request"] = request
    return request


def stored_in_its_reply():
    event = ui.StepEndEvent([], json.dumps(assistant()).encode(), False)
    event.response_message["metadata"] = {"event": event}
    return event


@pytest.mark.parametrize("make", [stored_in_its_messages, stored_in_its_history, stored_in_its_reply])
def test_an_owner_that_its_messages_lead_back_to_is_collected_after_later_requests(make):
    owner = weakref.ref(make())
    for _ in range(MAX_HOLDS):
        assert ui.parse_chat_request({"message": user()}).apply(None)
    gc.collect()
    assert owner() is None


async def test_an_ended_stream_that_its_messages_lead_back_to_is_collected():
    class History(list):
        pass

    history = History([user()])
    history.stream = ui.create_ui_message_stream(lambda _: None, original_messages=history)
    await read(history.stream)
    stream = weakref.ref(history.stream)
    del history
    await turns()
    gc.collect()
    assert stream() is None
