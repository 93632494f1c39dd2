"""pydantic-ai's chunk objects go to `writer.merge` as they are."""

import json

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

from chat import kinds, run, text_of, user
from models.wire import calls_of


async def test_an_agents_run_is_merged():
    agent = Agent(TestModel(custom_output_text="It is sunny."))

    @agent.tool_plain
    def weather(city: str) -> dict[str, str | None]:
        return {"sky": "clear", "wind": None}

    body = json.dumps({"trigger": "submit-message", "id": "chat", "messages": [user()]}).encode()
    adapter = VercelAIAdapter(agent, VercelAIAdapter.build_run_input(body))
    chunks, end = await run(lambda writer: writer.merge(adapter.run_stream()), original_messages=[user()])
    assert (kinds(chunks)[0], kinds(chunks)[-1], end.outcome.error) == ("start", "finish", None)
    assert text_of(end.response_message) == "It is sunny."
    assert [(call["type"], call["output"]) for call in calls_of(end)] == [
        ("tool-weather", {"sky": "clear", "wind": None})
    ]
