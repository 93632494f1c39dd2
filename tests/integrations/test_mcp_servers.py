"""MCP servers that bend the protocol, lose their sessions or go away."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer
from mcp import MCPError
from mcp.client.streamable_http import streamable_http_client

import uimessage as ui
from chat import user
from models.chats import text
from models.wire import EVENTS, Replayed, answer
from uimessage.testing import Call, ScriptedModel

pytestmark = pytest.mark.packages


def listed(name, **schema):
    return {"name": name, "inputSchema": {"type": "object"} | schema}


class Remote:
    """A server with sessions, which answers as its attributes say."""

    def __init__(self):
        self.pages = {None: {"tools": [listed("get")]}}
        self.result = {"content": [text("3")]}
        self.sessions = []
        self.ran = []
        self.unknown_session = lambda: web.Response(status=404)
        self.drops = 0

    async def handle(self, request):
        asked = await request.json()
        params = asked.get("params", {})
        session = request.headers.get("mcp-session-id")
        if asked["method"] == "initialize":
            session = f"s{id(request)}-{len(self.ran)}"
            self.sessions.append(session)
            info = {"name": "remote", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        elif session not in self.sessions:
            return self.unknown_session()
        elif "id" not in asked:
            return web.Response(status=202)
        elif asked["method"] == "tools/list":
            if params.get("cursor") not in self.pages:
                return web.Response(status=400)
            result = self.pages[params.get("cursor")]
        else:
            self.ran.append(params["name"])
            result = self.result
            if self.drops:
                self.drops -= 1
                request.transport.abort()
        reply = {"jsonrpc": "2.0", "id": asked["id"], "result": result}
        return web.json_response(reply, headers={"mcp-session-id": session})

    @asynccontextmanager
    async def connected(self, transport=str, **options):
        app = web.Application()
        app.router.add_post("/mcp", self.handle)
        async with (
            LoopbackServer(app) as server,
            ui.mcp.connect(transport(str(server.make_url("/mcp"))), **options) as tools,
        ):
            yield tools


@pytest.mark.parametrize("transport", [str, streamable_http_client])
async def test_calls_that_found_their_session_lost_run_once_in_one_new_session(transport):
    remote = Remote()
    async with remote.connected(transport, prefix="a_") as tools:
        remote.sessions.clear()
        outputs = await asyncio.gather(*(tools["a_get"].execute({}) for _ in range(3)))
    assert (outputs, remote.ran, len(remote.sessions)) == ([remote.result] * 3, ["get"] * 3, 1)
    with pytest.raises(RuntimeError, match="has ended"):
        await tools["a_get"].execute({})


@pytest.mark.parametrize("options", [{}, {"keep_open_on_network_error": False}])
async def test_a_call_whose_answer_was_lost_is_not_repeated(options):
    remote = Remote()
    remote.drops = 1
    async with remote.connected(**options) as tools:
        with pytest.raises(MCPError):
            await tools["get"].execute({})
        assert remote.ran == ["get"]
        assert await tools["get"].execute({}) == remote.result


async def test_a_session_that_is_refused_with_400_costs_one_call():
    remote = Remote()
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No valid session ID"}}
    remote.unknown_session = lambda: web.json_response(error, status=400)
    async with remote.connected() as tools:
        remote.sessions.clear()
        with pytest.raises(MCPError):
            await tools["get"].execute({})
        assert await tools["get"].execute({}) == remote.result


async def test_a_failure_to_connect_is_raised():
    remote = Remote()
    remote.pages = {}
    with pytest.raises(MCPError):
        async with remote.connected():
            pass


@pytest.mark.parametrize(
    ("later", "names"),
    [
        ({"": {"tools": [listed("b")]}}, "ab"),
        ({"": {"tools": [listed("a")], "nextCursor": ""}}, "a"),
        ({}, "a"),
    ],
    ids=["a page", "the first page again", "a refusal"],
)
async def test_an_empty_cursor_is_followed(later, names):
    remote = Remote()
    remote.pages = {None: {"tools": [listed("a")], "nextCursor": ""}} | later
    async with remote.connected() as tools:
        assert [*tools] == [*names]


async def test_names_that_collide_reach_their_own_tools():
    remote = Remote()
    remote.pages = {None: {"tools": [listed("a.b"), listed("a_b"), listed("a/b")]}}
    async with remote.connected() as tools:
        await answer(model := Replayed("anthropic", EVENTS["anthropic"]("Hi.")), [user()], tools)
        calls = [Call(tool["name"], {}, f"c{index}") for index, tool in enumerate(model.bodies[0]["tools"])]
        await answer(
            Replayed("anthropic", EVENTS["anthropic"](*calls), EVENTS["anthropic"]("So.")), [user()], tools
        )
    assert sorted(remote.ran) == ["a.b", "a/b", "a_b"]


@pytest.mark.parametrize(
    "field",
    [
        {"type": "string", "required": True},
        {"type": ["number", "string[]"]},
        {"type": "text"},
        "string",
        {"$ref": "#/$defs/Missing"},
        {"$ref": "#/properties/a"},
        {"$ref": "https://example.invalid/a.json"},
    ],
)
async def test_a_fault_in_a_schema_costs_only_its_keyword(field):
    remote = Remote()
    remote.pages = {None: {"tools": [listed("get", properties={"a": field, "n": {"type": "number"}})]}}
    async with remote.connected() as tools:
        await answer(
            ScriptedModel([Call("get", {"a": "x"}), Call("get", {"n": "x"})], "So."), [user()], tools
        )
    assert (remote.ran, [*tools["get"].input_schema["properties"]]) == (["get"], ["a", "n"])


@pytest.mark.parametrize(
    "odd",
    [
        {"inputSchema": {}},
        {"inputSchema": {"type": "string"}, "outputSchema": {"type": "array"}},
        listed("odd", properties={"a": {"$ref": "#/$defs/Missing"}}),
        listed("odd", properties={"a": {"pattern": "(("}}),
    ],
)
async def test_one_odd_tool_costs_neither_the_others_nor_the_turn(odd):
    remote = Remote()
    remote.pages = {None: {"tools": [{"name": "odd"} | odd, listed("get")]}}
    async with remote.connected() as tools:
        await answer(ScriptedModel([Call("odd", {"a": "x"}), Call("get")], "So."), [user()], tools)
    assert "get" in remote.ran


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"pattern": "^(?<name>\\p{L})(?!b)"}}},
        {"patternProperties": {"^\\p{L}+$": {"type": "string"}}, "additionalProperties": False},
    ],
)
async def test_a_pattern_that_cannot_be_compiled_is_left_to_the_server(schema):
    remote = Remote()
    remote.pages = {None: {"tools": [listed("odd", **schema)]}}
    async with remote.connected() as tools:
        await answer(ScriptedModel(Call("odd", {"a": "x"}), "So."), [user()], tools)
    assert remote.ran == ["odd"]


@pytest.mark.parametrize(
    "result",
    [
        {"content": [text("Found one.")], "structuredContent": {"id": "ZX"}},
        {"content": [text('{\n"id": "ZX"}')], "structuredContent": {"id": "ZX"}},
        {"content": [text("ZX"), text("ZY")], "structuredContent": {"result": ["ZX", "ZY"]}},
        {"content": [{"type": "resource", "resource": {"uri": "log://1", "text": "ZX"}}], "isError": True},
        {"content": [], "structuredContent": {"id": "ZX"}, "isError": True},
    ],
)
async def test_the_model_gets_all_of_a_result_once(result):
    remote = Remote()
    remote.result = result
    async with remote.connected() as tools:
        await answer(model := ScriptedModel(Call("get"), "So."), [user()], tools)
    assert json.dumps(model.requests[1]).count("ZX") == 1
