"""Nodes that check, change or clear what the graph has just added."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import after_model
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.config import get_stream_writer
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode
from langgraph.types import Overwrite, interrupt

import uimessage as ui
from chat import kinds, user
from integrations.graphs import FakeModel, agent, reply
from integrations.test_langgraph import chain, decided, turn, weather
from integrations.test_langgraph_messages import OSLO, asking, every_client, outline, said, speaking
from models.wire import calls_of, finish
from streams.wirings import Turn
from uimessage.testing import Call

pytestmark = pytest.mark.packages

CLEAR = RemoveMessage(id=REMOVE_ALL_MESSAGES)
CHANGES = {
    "edit": (lambda earlier, last: [AIMessage("***", id=last.id)], ["***"]),
    "replace": (lambda earlier, last: [RemoveMessage(id=last.id), AIMessage("No.")], ["No."]),
    "remove": (lambda earlier, last: [RemoveMessage(id=last.id)], []),
    "pass": (lambda earlier, last: [last], ["A secret."]),
    "overwrite": (lambda earlier, last: Overwrite([*earlier, AIMessage("No.")]), ["No."]),
    "overwrite without it": (lambda earlier, last: Overwrite(earlier), []),
    "overwrite with more": (
        lambda earlier, last: Overwrite([*earlier, last, AIMessage("So.")]),
        ["A secret.", "So."],
    ),
    "rebuild": (lambda earlier, last: [CLEAR, *earlier, AIMessage("No.")], ["No."]),
    "clear": (lambda earlier, last: [CLEAR], ["A secret."]),
    "clear each": (
        lambda earlier, last: [RemoveMessage(id=each.id) for each in (*earlier, last)],
        ["A secret."],
    ),
    "summarize": (lambda earlier, last: [CLEAR, HumanMessage("In short.")], ["A secret."]),
    "overwrite with a summary": (lambda earlier, last: Overwrite([HumanMessage("In short.")]), ["A secret."]),
}


async def run(graph, version, **options):
    chunks, end = await finish(reply(graph, [user()], **options), client_version=version)
    assert (end.outcome.error, ui.assemble(chunks)) == (None, end.response_message)
    return end


@every_client
@pytest.mark.parametrize("asks_a_model", [False, True])
@pytest.mark.parametrize("name", CHANGES)
async def test_a_later_node_may_change_the_last_message(name, asks_a_model, version):
    change, expected = CHANGES[name]

    async def guard(state):
        if asks_a_model:
            await asking("Unsafe.")(state)
        return {"messages": change(state["messages"][:-1], state["messages"][-1])}

    assert said(await run(chain(speaking("A secret."), guard), version)) == expected


@every_client
async def test_answers_with_a_grader_between_them_have_a_step_each(version):
    end = await run(chain(speaking("One."), asking("Fine."), speaking("Two."), asking("Fine.")), version)
    assert [each for each in outline(end) if each != "data-asked"] == [
        "step-start",
        "One.",
        "step-start",
        "Two.",
    ]


@every_client
async def test_a_data_part_that_is_sent_again_keeps_its_latest_value(version):
    async def grade(state):
        get_stream_writer()({"type": "data-status", "id": "s", "data": "checking"})
        await asking("Fine.")(state)
        get_stream_writer()({"type": "data-status", "id": "s", "data": "done"})

    parts = (await run(chain(speaking("One."), grade), version)).response_message["parts"]
    assert [part["data"] for part in parts if part["type"] == "data-status"] == ["done"]


@every_client
async def test_a_message_that_overwrites_list_again_is_shown_once(version):
    def adding(text):
        return lambda state: {"messages": Overwrite([*state["messages"], AIMessage(text)])}

    graph = chain(adding("One."), adding("Two."), speaking("Three."), adding("Four."))
    assert said(await run(graph, version)) == ["One.", "Two.", "Three.", "Four."]


@pytest.mark.parametrize("new", ["Done.", "One", "moment.", "One moment."])
async def test_an_overwrite_after_an_approval_adds_only_what_is_new(new):
    def confirm(state):
        interrupt("Sure?")
        return {"messages": Overwrite([*state["messages"], AIMessage(new)])}

    graph = chain(speaking("One moment."), confirm)
    end = await turn(graph, decided(await turn(graph, [user()]), True))
    assert said(end) == ["One moment.", "dynamic-tool", new]


async def test_an_overwrite_after_an_approval_knows_a_message_of_several_parts_and_one_of_none():
    blocks = [{"type": "text", "text": "One "}, {"type": "text", "text": "moment."}]
    image = {"type": "image", "mime_type": "image/png", "base64": "AAAA"}

    def begin(state):
        return {"messages": [AIMessage(blocks), AIMessage([image])]}

    def confirm(state):
        interrupt("Sure?")
        return {"messages": Overwrite([*state["messages"], AIMessage([image | {"base64": "BBBB"}])])}

    graph = chain(begin, confirm)
    end = await turn(graph, decided(await turn(graph, [user()]), True))
    assert said(end) == ["One ", "moment.", "file", "dynamic-tool", "file"]


@every_client
@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ({"content": "No.", "tool_calls": []}, (["No."], [])),
        (
            {"tool_calls": [{"type": "tool_call", "id": "c", "name": "weather", "args": {"city": "Rome"}}]},
            (["Wait.", "tool-weather", "Cold."], [{"city": "Rome"}]),
        ),
    ],
)
async def test_middleware_may_block_or_change_a_call(update, expected, version):
    @after_model
    def check(state, _):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update=update)]} if last.tool_calls else None

    model = FakeModel(replies=[["Wait.", OSLO], "Cold."])
    end = await run(create_agent(model, [weather], middleware=[check]), version)
    assert (said(end), [call["input"] for call in calls_of(end)]) == expected


@every_client
@pytest.mark.parametrize(("is_late", "expected"), [(False, "***"), (True, {"celsius": 4})])
async def test_a_result_may_be_changed_until_the_next_message(is_late, expected, version):
    def redact(state):
        [result] = (each for each in state["messages"] if each.type == "tool")
        return {"messages": [result.model_copy(update={"content": "***"})]}

    nodes = [speaking("Cold."), speaking("So."), redact] if is_late else [redact, speaking("Cold.")]
    end = await run(chain(speaking(OSLO), ToolNode([weather]), *nodes), version)
    assert [call["output"] for call in calls_of(end)] == [expected]


async def test_the_results_steps_have_a_changed_result_too():
    def redact(state):
        return {"messages": [state["messages"][-1].model_copy(update={"content": "***"})]}

    result = reply(chain(speaking(OSLO), ToolNode([weather]), redact, speaking("Cold.")), [user()])
    await finish(result)
    assert [part["output"]["value"] for part in result.steps[0].content if "output" in part] == ["***"]


async def stopped(nodes, version, wiring="direct", **options):
    """The end of a reply that is stopped when the graph has come to a last node, which asks a model."""
    has_arrived = asyncio.Event()

    async def wait(state):
        await asking("Private.")(state)
        await asyncio.sleep(0.02)
        has_arrived.set()
        await asyncio.Future()

    graph = nodes(wait)
    running = await Turn(wiring).start(reply(graph, [user()], **options), [user()], client_version=version)
    await has_arrived.wait()
    await running.abort()
    end = await running.end()
    assert (running.shown_message(), kinds(running.shown)[-1]) == (end.response_message, "abort")
    return end


@every_client
@pytest.mark.parametrize("wiring", ["direct", "bare", "wrapped", "resumable"])
async def test_a_stop_keeps_a_finished_answer_and_no_graders_words(version, wiring):
    end = await stopped(lambda wait: chain(speaking("Cold."), wait), version, wiring)
    assert said(end) == ["Cold."]


@every_client
async def test_a_stop_keeps_a_subgraphs_calls_with_their_results(version):
    def nodes(wait):
        async def slow():
            """Slow."""
            await wait({})

        return chain(agent(FakeModel(replies=[OSLO, Call("slow", {}, "s")]), weather, slow))

    end = await stopped(nodes, version, subgraphs=True)
    assert [(call["input"], call["state"]) for call in calls_of(end)] == [
        (OSLO.input, "output-available"),
        ({}, "output-error"),
    ]
