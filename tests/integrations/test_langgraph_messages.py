"""The saved reply is what the graph added to its messages, and it goes back as it came."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

import uimessage as ui
from chat import assistant, kinds, until, user
from integrations.graphs import FakeModel, agent, reply
from integrations.test_langgraph import chain, decided, every_wiring, states, turn, weather
from models.wire import calls_of, finish
from streams.wirings import Turn, passed_on, slowed
from uimessage.testing import Call, Reasoning

pytestmark = pytest.mark.packages

OSLO = Call("weather", {"city": "Oslo"}, "c")
AGAIN = user() | {"id": "u2"}


every_client = pytest.mark.parametrize("version", [5, 6, 7])


def outline(end):
    return outline_of(end.response_message)


def outline_of(message):
    return [part.get("text") or part["type"] for part in message["parts"]]


def said(end):
    """The outline without steps and data, whose order depends on when the client can be sent a message."""
    return [each for each in outline(end) if not each.startswith(("step-", "data-"))]


def speaking(*replies):
    model = FakeModel(replies=[*replies])

    async def speak(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    return speak


def asking(*replies):
    """A node that asks a model, and keeps the answer to itself."""
    model = FakeModel(replies=[*replies])

    async def ask(state):
        await model.ainvoke("Which way?")
        get_stream_writer()({"type": "asked"})

    return ask


@every_wiring
async def test_a_routers_words_are_taken_back_and_its_data_and_cost_stay(wiring):
    result = reply(chain(asking(["Left.", Call("Route", {}, "r")]), speaking("One two.")), [user()])
    running = await Turn(wiring).start(result, [user()])
    end = await running.end()
    assert (outline(end), running.shown_message()) == (
        ["step-start", "data-asked", "One two."],
        end.response_message,
    )
    assert ([step.text for step in result.steps], result.usage.total_tokens) == (["One two."], 30)


@pytest.mark.parametrize("carry", [lambda chunks: chunks, passed_on, slowed, ui.smooth(0.001)])
@pytest.mark.parametrize(
    ("written", "reaches_page"),
    [
        ([{"type": "data-own", "data": 1}], True),
        ([{"type": "text-start", "id": "0"}, {"type": "text-delta", "id": "0", "delta": "Own."}], True),
        ([{"type": "start-step"}, {"type": "data-own", "data": 1}], False),
        ([{"type": "tool-input-available", "toolCallId": "o", "toolName": "own", "input": {}}], False),
    ],
)
async def test_a_routers_words_are_taken_back_and_what_other_code_wrote_stays(carry, written, reaches_page):
    ends, seen = [], []

    def execute(writer):
        async def route(state):
            await asking("Left.")(state)
            await until(lambda: "data-asked" in kinds(seen))
            for chunk in written:
                writer.write(chunk)

        writer.merge(carry(reply(chain(route, speaking("Cold.")), [user()])))

    async for chunk in ui.create_ui_message_stream(execute, on_end=ends.append):
        seen.append(chunk)
    own = outline_of(ui.assemble(written))
    assert outline(ends[0]) == ["step-start", *own, "data-asked", "Cold."]
    assert (ui.assemble(seen) == ends[0].response_message, kinds(seen).count("tool-input-available") < 2) == (
        reaches_page,
        True,
    )


async def test_a_message_that_streams_under_another_id_is_shown_once():
    model = FakeModel(replies=[[{"id": "resp_1"}, "Wait.", OSLO], "Cold."])
    chunks, end = await finish(reply(agent(model, weather), [user()]))
    assert (outline(end)[:3], "reset-step" in kinds(chunks)) == (
        ["step-start", "Wait.", "tool-weather"],
        False,
    )


async def test_a_title_made_after_the_answer_is_not_the_answer():
    result = reply(chain(speaking("Cold."), asking("A title")), [user()])
    _, end = await finish(result)
    assert ("A title" in outline(end), await result.text(), end.finish_reason) == (False, "Cold.", "stop")


async def test_a_retry_streams_in_place_of_the_failed_attempt():
    node = speaking(["It is", OSLO, ConnectionError()], "It is cold.")
    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(MessagesState).add_node("n", node, retry_policy=policy).add_edge(START, "n").compile()
    chunks, end = await finish(reply(graph, [user()]))
    assert (outline(end), kinds(chunks).count("text-delta")) == (["step-start", "It is cold."], 5)


@pytest.mark.parametrize("subgraphs", [False, True])
async def test_the_browser_never_gets_what_happens_inside_a_tool(subgraphs):
    inner = agent(FakeModel(replies=[["Private.", OSLO], "Private too."]), weather)

    async def research():
        """Research."""
        await FakeModel(replies=["Private."]).ainvoke("Go.")
        await inner.ainvoke({"messages": ["Go."]})
        return "Found."

    graph = agent(FakeModel(replies=[Call("research", {}, "c"), "Cold."]), research)
    chunks, end = await finish(reply(graph, [user()], subgraphs=subgraphs))
    assert ("Private" in str(chunks), [call["output"] for call in calls_of(end)]) == (False, ["Found."])


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (slice(None), ["step-start", "Wait.", "tool-weather", "data-status", "step-start", "Cold."]),
        (slice(-1, None), ["step-start", "data-status", "Cold."]),
        (slice(0), ["step-start", "data-status"]),
    ],
)
async def test_of_a_subgraphs_messages_those_stay_that_its_node_returns(kept, expected):
    inner = agent(FakeModel(replies=[["Wait.", OSLO], "Cold."]), weather)

    async def delegate(state):
        return {"messages": (await inner.ainvoke(state))["messages"][kept]}

    chunks, end = await finish(reply(chain(delegate), [user()], subgraphs=True))
    assert (
        outline(end),
        kinds(chunks).index("tool-output-available") < kinds(chunks).index("reset-step"),
    ) == (
        expected,
        True,
    )
    assert all(call["output"] == {"celsius": 4} for call in calls_of(end))


@pytest.mark.parametrize(
    "edit", [AIMessage("Edited.", id="a"), {"role": "ai", "content": "Edited.", "id": "a"}]
)
async def test_an_edit_of_an_old_message_is_not_new(edit):
    history = [user(), assistant({"type": "text", "text": "Old."}) | {"id": "a"}, AGAIN]
    end = await turn(chain(lambda _: {"messages": [edit]}, speaking("New.")), history)
    assert outline(end) == ["step-start", "New."]


@every_client
async def test_a_message_that_its_node_builds_anew_is_shown_once(version):
    async def speak(_):
        return {"messages": [AIMessage((await FakeModel(replies=["One two."]).ainvoke("Go.")).text)]}

    chunks, end = await finish(reply(chain(speak), [user()]), client_version=version)
    assert (outline(end), kinds(chunks).count("text-delta")) == (["step-start", "One two."], 2)


@every_wiring
async def test_an_old_client_is_sent_only_what_the_graph_keeps(wiring):
    answer = speaking(["It is", ConnectionError()], "Cold.")
    graph = StateGraph(MessagesState).add_sequence([asking("Left.")]).add_edge(START, "ask")
    graph.add_node(answer, retry_policy=RetryPolicy(initial_interval=0, jitter=False)).add_edge(
        "ask", "speak"
    )
    running = await Turn(wiring).start(reply(graph.compile(), [user()]), [user()], client_version=6)
    end = await running.end()
    assert (said(end), running.shown_message()) == (["Cold."], end.response_message)


@pytest.mark.parametrize("version", [5, 6])
async def test_an_old_client_is_streamed_a_call_that_is_tagged_as_an_answer(version):
    seen = []

    async def speak(state):
        model = FakeModel(replies=["One two."], tags=["uimessage:answer"])
        answer = await model.ainvoke(state["messages"])
        await until(lambda: kinds(seen).count("text-delta") == 3)
        return {"messages": [answer]}

    result = reply(chain(speaking("First."), asking("Left."), speak), [user()])
    async for chunk in ui.to_ui_message_stream(result, client_version=version):
        seen.append(chunk)
    assert [chunk["delta"] for chunk in seen if "delta" in chunk] == ["First.", "One", " two."]


@pytest.mark.parametrize(("pieces", "expected"), [(["Left."], []), (["It is", ConnectionError()], ["It is"])])
async def test_a_node_that_fails_leaves_only_words_that_the_failure_cut_short(pieces, expected):
    async def node(state):
        await asking(pieces)(state)
        raise ValueError

    _, end = await finish(reply(chain(speaking("First."), node), [user()]))
    assert (end.outcome.status, said(end)) == ("failed", ["First.", *expected])


async def test_a_refusal_with_no_words_has_its_finish_reason():
    end = await turn(chain(speaking([{"response_metadata": {"stop_reason": "refusal"}}])), [user()])
    assert end.finish_reason == "content-filter"


async def test_an_old_client_gets_the_last_message_when_a_later_node_fails():
    _, end = await finish(reply(chain(speaking("Cold."), asking([ValueError()])), [user()]), client_version=6)
    assert (end.outcome.status, said(end)) == ("failed", ["Cold."])


@pytest.mark.parametrize(
    ("kept", "expected"), [(slice(None), ["Wait.", "tool-look", "Cold."]), (slice(-1, None), ["Cold."])]
)
async def test_a_subgraphs_call_is_on_record_while_an_old_client_waits_for_it(kept, expected):
    saves, at_the_call = [], []

    async def look():
        """Look."""
        await until(lambda: saves)
        at_the_call.append(saves[-1])

    inner = agent(FakeModel(replies=[["Wait.", Call("look", {}, "c")], "Cold."]), look)

    async def delegate(state):
        return {"messages": (await inner.ainvoke(state))["messages"][kept]}

    result = reply(chain(delegate, lambda _: 1 / 0), [user()], subgraphs=True)
    _, end = await finish(result, client_version=6, on_checkpoint=saves.append)
    assert (outline(at_the_call[0]), said(end)) == (["tool-look"], expected)


@pytest.mark.parametrize("version", [6, 7])
async def test_a_call_does_not_wait_for_a_parallel_message(version):
    has_begun, has_run = asyncio.Event(), asyncio.Event()

    class Slow(FakeModel):
        async def _astream(self, messages, *_, **__):
            for chunk in self._stream(messages):
                yield chunk
                has_begun.set()
                await has_run.wait()

    async def slow(state):
        return {"messages": [await Slow(replies=["One two."]).ainvoke("Go.")]}

    async def act():
        """Act."""
        has_run.set()

    async def quick(state):
        await has_begun.wait()
        return await agent(FakeModel(replies=[Call("act", {}, "c"), "Done."]), act).ainvoke(state)

    graph = (
        StateGraph(MessagesState)
        .add_node(slow)
        .add_node(quick)
        .add_edge(START, "slow")
        .add_edge(START, "quick")
    )
    _, end = await finish(reply(graph.compile(), [user()], subgraphs=True), client_version=version)
    texts = [part["text"] for part in end.response_message["parts"] if "text" in part]
    assert (end.outcome.error, states(end)) == (None, [("act", "output-available")])
    assert sorted(texts) == ["Done.", "One two."]


@pytest.mark.parametrize("version", [6, 7])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_a_denial_beside_an_unguarded_call_is_a_denial(mode, version):
    def pay():
        """Pay."""
        raise AssertionError

    model = FakeModel(replies=[[Call("pay", {}, "p"), OSLO], "As you wish.", "More."])
    middleware = [HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)]
    graph = create_agent(model, [pay, weather], middleware=middleware, checkpointer=InMemorySaver())
    messages = decided(await turn(graph, [user()]), False)
    next(part for part in messages[-1]["parts"] if "approval" in part)["approval"]["reason"] = "Too dear."
    _, done = await finish(reply(graph, messages), original_messages=messages, client_version=version)
    denied = "output-error" if (mode, version) == ("batched", 6) else "output-denied"
    assert (done.outcome.error, states(done)[:2]) == (
        None,
        [("pay", denied), ("weather", "output-available")],
    )
    await turn(graph, [*ui.validate_ui_messages(done.messages), AGAIN])
    assert "Too dear." in [each.text for each in model.requests[-1]]


async def there_and_back(*pieces):
    model = FakeModel(replies=[[*pieces]])
    end = await turn(chain(lambda state: {"messages": [model.invoke(state["messages"])]}), [user()])
    return end, ui.langgraph.to_input(end.messages, replace=False)["messages"][1]


def of(provider, *blocks):
    return [{"content": [block], "response_metadata": {"model_provider": provider}} for block in blocks]


async def test_signed_and_redacted_thinking_go_back_in_their_places():
    thinking = {"type": "thinking", "index": 0}
    pieces = [thinking | {"thinking": "H"}, thinking | {"thinking": "m."}, thinking | {"signature": "c2ln"}]
    pieces += [
        {"type": "redacted_thinking", "data": "eA==", "index": 1},
        {"type": "text", "text": "So.", "index": 2},
    ]
    _, back = await there_and_back(*of("anthropic", *pieces))
    signed, redacted, said = back.content_blocks
    assert signed == {"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "c2ln"}}
    assert (redacted["value"]["data"], said["text"], back.response_metadata["model_provider"]) == (
        "eA==",
        "So.",
        "anthropic",
    )


async def test_plain_reasoning_and_a_calls_signature_go_back_beside_plain_text():
    signatures = {"__gemini_function_call_thought_signatures__": {"c": "c2ln"}}
    _, back = await there_and_back(Reasoning("Hm."), "So.", OSLO, {"additional_kwargs": signatures})
    assert (back.content, back.additional_kwargs) == ("So.", signatures | {"reasoning_content": "Hm."})


async def test_citations_and_files_are_parts_and_go_back():
    cited = {"type": "text", "text": "Six.", "annotations": [{"type": "citation", "url": "https://a.test/"}]}
    image = {"type": "image", "mime_type": "image/png", "base64": "AAAA"}
    end, back = await there_and_back({"content": [cited]}, {"content": [image]})
    assert (outline(end), back.content_blocks) == (
        ["step-start", "Six.", "source-url", "file"],
        [cited, image],
    )


async def test_a_tools_blocks_go_back_as_blocks():
    image = {"type": "image", "mime_type": "image/png", "base64": "AAAA"}

    def chart():
        """Draw."""
        return [image]

    end = await turn(agent(FakeModel(replies=[Call("chart", {}, "c"), "Here."]), chart), [user()])
    assert ui.langgraph.to_input(end.messages, replace=False)["messages"][2].content == [image]


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({"stopReason": "max_tokens"}, "length"),
        ({"finish_reason": "SAFETY"}, "content-filter"),
        ({"incomplete_details": {"reason": "max_output_tokens"}}, "length"),
    ],
)
async def test_a_providers_finish_reason_is_read_as_in_its_own_format(metadata, reason):
    end, _ = await there_and_back("It is", {"response_metadata": metadata})
    assert end.finish_reason == reason


async def test_a_call_that_is_not_json_is_an_error():
    end, _ = await there_and_back(
        {"tool_call_chunks": [{"index": 0, "id": "c", "name": "f", "args": "nope"}]}
    )
    assert states(end) == [("f", "output-error")]
