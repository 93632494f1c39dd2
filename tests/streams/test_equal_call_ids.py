"""Two models in one reply keep their calls apart, even if their servers give them one id."""

import asyncio

import pytest

import uimessage as ui
from chat import claim_once, run, until, user
from models.wire import calls_of
from streams.wirings import WIRINGS
from uimessage.testing import Call, ScriptedModel


async def merge_both(wiring, results, **options):
    def execute(writer):
        for result in results:
            writer.merge(WIRINGS[wiring](result))

    return (await run(execute, **options))[1]


@pytest.mark.parametrize("wiring", WIRINGS)
async def test_each_of_two_equal_calls_gets_its_own_part_result_and_id(wiring):
    ids = {}

    async def look_up(input, context):
        ids[input["city"]] = context.tool_call_id
        await until(lambda: len(ids) == 2)
        return input["city"].upper()

    tools = {"look_up": ui.Tool(execute=look_up)}
    models = {city: ScriptedModel(Call("look_up", {"city": city}, "call_0"), "") for city in ("Oslo", "Rome")}
    end = await merge_both(wiring, [ui.stream_text(model, "?", tools=tools) for model in models.values()])
    # A client leaves behind a part whose input was still streaming when the other model began its step.
    results = {
        (part["toolCallId"], part["input"]["city"], part["output"])
        for part in calls_of(end)
        if "output" in part
    }
    assert results == {(ids[city], city, city.upper()) for city in models}
    assert len({*ids.values()} - {"call_0"}) == 1
    for city, model in models.items():
        assert [message["content"][0]["toolCallId"] for message in model.requests[1][1:]] == [ids[city]] * 2


async def test_the_approval_of_a_renamed_call_holds_and_runs_only_that_call():
    paid = []
    tools = {"pay": ui.Tool(execute=paid.append, needs_approval=True)}
    options = {"tools": tools, "approvals": ui.Approvals("k", scope=1, claim=claim_once())}
    models = [ScriptedModel(Call("pay", {"amount": amount}, "call_0")) for amount in (1, 2)]
    results = [ui.stream_text(model, "?", **options) for model in models]
    messages = (await merge_both("bare", results, original_messages=[user()])).messages
    for part in messages[-1]["parts"]:
        if "approval" in part:
            part["state"], part["approval"]["approved"] = "approval-responded", part["toolCallId"] != "call_0"
    await ui.stream_text(ScriptedModel("Paid."), ui.convert_to_model_messages(messages), **options).text()
    assert paid == [{"amount": 2}]


async def test_a_model_keeps_its_ids_from_step_to_step_and_beside_another_reply():
    def reply(writer):
        model = ScriptedModel(Call("f", {}, "call_0"), Call("f", {}, "call_0"), "Done.")
        writer.merge(ui.stream_text(model, "?", tools={"f": ui.Tool(execute=lambda: 1)}))

    for _, end in await asyncio.gather(run(reply), run(reply)):
        assert [part["toolCallId"] for part in calls_of(end)] == ["call_0"] * 2
