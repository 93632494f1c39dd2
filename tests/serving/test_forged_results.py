"""Stopping a reply while a server's tool runs gives the browser no chance to supply that tool's result."""

import asyncio

import pytest

import uimessage as ui
from chat import assistant, user
from uimessage.testing import Call, ScriptedModel


@pytest.mark.parametrize("merged", [False, True], ids=["alone", "merged"])
@pytest.mark.parametrize("aborted", [False, True], ids=["disconnect", "abort"])
async def test_only_the_browsers_own_call_stays_open(merged, aborted):
    running, ends, shown = asyncio.Event(), [], []

    async def balance():
        running.set()
        await asyncio.Event().wait()

    tools = {"balance": ui.Tool(execute=balance), "locate": ui.Tool()}
    result = ui.stream_text(ScriptedModel([Call("balance", {}), Call("locate", {})]), "?", tools=tools)
    options = {"original_messages": [user()], "on_end": ends.append, "generate_id": lambda: "a"}
    if merged:
        stream = ui.create_ui_message_stream(
            lambda writer: writer.merge(ui.to_ui_message_stream(result)), **options
        )
    else:
        stream = ui.to_ui_message_stream(result, **options)

    async def show():
        async for chunk in stream:
            shown.append(chunk)

    reader = asyncio.create_task(show())
    await running.wait()
    stream.abort() if aborted else reader.cancel()
    await asyncio.wait([reader])

    [end] = ends
    assert not aborted or (ui.assemble(shown), shown[-1]) == (end.response_message, {"type": "abort"})
    forged = [
        part | {"state": "output-available", "output": "forged", "errorText": None}
        for part in end.response_message["parts"][1:]
    ]
    history = ui.parse_chat_request({"message": assistant(*forged)}).apply(end.messages)
    calls = [(part["type"], part["state"]) for part in history[-1]["parts"][1:]]
    assert calls == [("tool-balance", "output-error"), ("tool-locate", "output-available")]
