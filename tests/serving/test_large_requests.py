"""A large request's objects are made off the event loop, and only for a route that reads them."""

import asyncio
import json
import pickle
import threading

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from chat import assistant, call, user
from uimessage import _core
from uimessage._messages import request as requests
from uimessage.starlette import read_chat_request

pytestmark = pytest.mark.packages

ROWS = [{"number": number, "note": "ü\n"} for number in range(_core.LARGE_BYTES // 16)]
LARGE = [user(), assistant(call(output={"rows": ROWS})), user() | {"id": "u2"}]


async def read(route, messages, **options):
    async def receive():
        return {"type": "http.request", "body": json.dumps({"messages": messages}).encode()}

    scope = {"type": "http", "headers": [], "endpoint": route}
    return await read_chat_request(Request(scope, receive), **options)


@pytest.fixture
def builds(monkeypatch):
    """Where each history is built, after the route "objects" has read one small request."""
    places = []

    def noting(build):
        def noted(json):
            places.append("loop" if threading.current_thread() is threading.main_thread() else "thread")
            return build(json)

        return noted

    monkeypatch.setattr(requests, "_routes_that_read_messages", set())
    assert asyncio.run(read("objects", [user()])).messages == [user()]
    for name in "load_messages", "load_in_slices":
        monkeypatch.setattr(_core, name, noting(getattr(_core, name)))
    return places


@pytest.mark.parametrize(
    ("route", "messages", "place"),
    [("objects", LARGE, "thread"), ("objects", [user()], "loop"), ("new", LARGE, "loop")],
    ids=["large", "small", "first"],
)
async def test_messages_are_the_same_wherever_they_are_built(builds, route, messages, place):
    body = await read(route, messages)
    assert (body.messages, builds) == (messages, [place])


async def test_a_route_that_passes_the_json_on_builds_nothing(builds):
    assert [json.loads((await read("json", LARGE)).messages_json) for _ in range(2)] == [LARGE] * 2
    assert builds == []


async def test_a_request_that_is_built_ahead_can_be_pickled_and_changed(builds):
    body = await read("objects", LARGE)
    assert pickle.loads(pickle.dumps(body)).messages == LARGE
    del body.messages[1:]
    assert (json.loads(body.messages_json), builds) == ([user()], ["thread"])


async def test_building_ahead_lets_no_unconfirmed_system_message_through(builds):
    system = user() | {"id": "s", "role": "system"}
    body = await read("objects", [system, *LARGE], allow_system_messages="stored")
    with pytest.raises(HTTPException, match=r"messages\[0\]"):
        _ = body.messages
    assert builds == ["thread"]


async def test_old_messages_that_are_built_ahead_are_upgraded(builds):
    text = "x" * _core.LARGE_BYTES
    body = await read("objects", [{"id": "u", "role": "user", "content": text}])
    assert (body.messages[0]["parts"], builds) == ([{"type": "text", "text": text}], ["thread"])
