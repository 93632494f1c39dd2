"""The manual's recipes for other frameworks, run as they are printed."""

import asyncio
import re

import agents
import pytest
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.test import TestModel

import uimessage as ui
from chat import assistant, call, claim_once, kinds, run, text_of, until, user
from models.loopback import client, provider
from models.wire import calls_of, finish, responses_events
from processes import ROOT
from uimessage.testing import Call, ScriptedModel

pytestmark = pytest.mark.packages


def recipe(name):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/integrations.md").read_text(), re.M | re.S)
    [code] = [block for block in blocks if f"def {name}(" in block]
    exec(code, names := {"ui": ui})
    return names[name]


async def with_our_approval():
    """A chat in which one of `stream_text`'s approvals was granted, and then a new question."""
    options = {
        "tools": {"pay": ui.Tool(execute=lambda: "Paid.", needs_approval=True)},
        "approvals": ui.Approvals("k", scope=1, claim=claim_once()),
    }
    model = ScriptedModel(Call("pay"), "Done.")
    _, end = await finish(ui.stream_text(model, "?", **options), original_messages=[user()])
    [part] = calls_of(end)
    part["state"], part["approval"]["approved"] = "approval-responded", True
    result = ui.stream_text(model, ui.convert_to_model_messages(end.messages), **options)
    _, end = await finish(result, original_messages=end.messages)
    return [*end.messages, user("Weather?") | {"id": "u2"}]


async def run_pydantic(agent, messages):
    execute = recipe("run_pydantic_agent")
    chunks, end = await run(
        lambda writer: execute(writer, agent, "chat", messages), original_messages=messages
    )
    assert (kinds(chunks)[0], kinds(chunks)[-1], end.error_text) == ("start", "finish", None)
    return end


async def test_pydantic_ai_runs_its_tools():
    agent = Agent(TestModel(custom_output_text="It is sunny."))

    @agent.tool_plain
    def weather(city: str) -> dict[str, str | None]:
        return {"sky": "clear", "wind": None}

    end = await run_pydantic(agent, [user()])
    assert text_of(end.response_message) == "It is sunny."
    assert [(part["type"], part["output"]) for part in calls_of(end)] == [
        ("tool-weather", {"sky": "clear", "wind": None})
    ]


async def test_pydantic_ai_takes_a_history_with_our_approvals_and_newer_parts():
    newer = assistant(
        {"type": "custom", "kind": "a.b"},
        call(toolMetadata={}),
        {"type": "text", "text": ".", "citations": []},
    )
    messages = [user() | {"id": "u0"}, newer, *await with_our_approval()]
    end = await run_pydantic(Agent(TestModel(custom_output_text="Sunny.")), messages)
    assert (text_of(end.response_message), end.messages[:-1]) == ("Sunny.", messages)
    assert "signature" in str(messages)


async def test_pydantic_ai_asks_for_approval_and_goes_on():
    agent, paid = Agent(TestModel(custom_output_text="Paid."), output_type=[str, DeferredToolRequests]), []
    agent.tool_plain(name="pay", requires_approval=True)(lambda: paid.append(1) or "ok")
    end = await run_pydantic(agent, [user()])
    [part] = calls_of(end)
    assert (part["state"], paid) == ("approval-requested", [])
    part["state"], part["approval"]["approved"] = "approval-responded", True
    end = await run_pydantic(agent, end.messages)
    assert (calls_of(end)[0]["state"], paid) == ("output-available", [1])


def whole(*pieces):
    """A response whose last event lists its items, which is where the Agents SDK reads them."""
    events = responses_events(*pieces)
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    for item in items:
        if item["type"] == "message":
            item |= {
                "role": "assistant",
                "content": [{"type": "output_text", "text": ".", "annotations": []}],
            }
    events[-1]["response"] |= {"output": items, "usage": None}
    return events


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_an_openai_agent_answers_a_chat_or_is_stopped_with_it(is_stopped):
    log, ends, execute = [], [], recipe("run_openai_agent")

    @agents.function_tool
    async def weather(city: str) -> dict:
        log.append("started")
        try:
            await asyncio.sleep(600 * is_stopped)
        finally:
            log.append("ended")
        return {"sky": "clear"}

    messages = await with_our_approval()
    with provider(whole("Wait.", Call("weather", {"city": "Oslo"}, "c")), whole("Clear.")) as upstream:
        async with client("openai-responses", upstream.url) as vendor:
            agent = agents.Agent("a", model=agents.OpenAIResponsesModel("m", vendor), tools=[weather])
            stream = ui.create_ui_message_stream(
                lambda writer: execute(writer, agent, messages), on_end=ends.append
            )
            shown = []

            async def show():
                async for chunk in stream:
                    shown.append(chunk["type"])

            reader = asyncio.create_task(show())
            if is_stopped:
                await until(lambda: log and "tool-input-available" in shown)
                stream.abort()
            await reader
            await until(lambda: "ended" in log)
    [part] = calls_of(ends[0])
    assert (part["input"], "Paid." in str(upstream.bodies[0]["input"])) == ({"city": "Oslo"}, True)
    if is_stopped:
        assert ("may have run" in part["errorText"], len(upstream.bodies)) == (True, 1)
    else:
        assert (part["output"], text_of(ends[0].response_message)) == ({"sky": "clear"}, "Wait.Clear.")
