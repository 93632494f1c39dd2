"""Real graphs with a checkpointer, as replies."""

import asyncio
import copy

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

import uimessage as ui
from chat import assistant, call, kinds, text_of, until, user
from integrations.graphs import FakeModel, agent, reply
from models.wire import calls_of, finish
from serving.servers import serve
from serving.test_real_clients import Browser
from streams.wirings import STOPS, TOLD, WIRINGS, Turn
from uimessage.testing import Call, Reasoning

pytestmark = pytest.mark.packages

every_wiring = pytest.mark.parametrize("wiring", [name for name in WIRINGS if name != "fallback"])


async def weather(city: str):
    """The weather."""
    get_stream_writer()({"type": "status", "city": city})
    return {"celsius": 4}


async def turn(graph, messages, **options):
    _, end = await finish(reply(graph, messages, **options), original_messages=messages)
    assert end.outcome.error is None
    return end


def decided(end, *decisions):
    messages = copy.deepcopy(end.messages)
    asked = [part for part in messages[-1]["parts"] if part.get("state") == "approval-requested"]
    for part, approved in zip(asked, decisions, strict=False):
        part["state"], part["approval"]["approved"] = "approval-responded", approved
    return messages


def states(end):
    return [(ui.tool_name(part), part["state"]) for part in calls_of(end)]


def chain(*nodes):
    graph = StateGraph(MessagesState).add_sequence([(f"n{index}", node) for index, node in enumerate(nodes)])
    return graph.add_edge(START, "n0").compile(checkpointer=InMemorySaver())


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("options", [{}, {"subgraphs": True}, {"version": "v2"}])
async def test_steps_text_reasoning_tools_data_and_usage(options, streams):
    replies = [[Reasoning("Hm."), "Let me see.", Call("weather", {"city": "Oslo"}, "c")], "It is cold."]
    result = reply(
        agent(FakeModel(replies=replies, disable_streaming=not streams), weather), [user()], **options
    )
    chunks, end = await finish(result)
    parts = end.response_message["parts"]
    assert kinds(parts) == [
        "step-start",
        "reasoning",
        "text",
        "tool-weather",
        "data-status",
        "step-start",
        "text",
    ]
    assert (parts[3]["input"], parts[3]["output"], parts[4]["data"]["city"]) == (
        {"city": "Oslo"},
        {"celsius": 4},
        "Oslo",
    )
    assert (kinds(chunks).count("text-delta"), kinds(chunks).count("finish-step")) == (6 if streams else 2, 2)
    assert (end.finish_reason, await result.text(), result.usage.total_tokens) == ("stop", "It is cold.", 30)
    assert kinds(result.steps[0].content) == ["reasoning", "text", "tool-call", "tool-result"]
    assert [(step.model, step.finish_reason) for step in result.steps] == [
        ("fake-1", "tool-calls"),
        ("fake-1", "stop"),
    ]


async def test_with_no_updates_every_message_counts():
    model = FakeModel(replies=[["Wait.", Call("weather", {"city": "Oslo"}, "c")], "Cold."])
    end = await turn(agent(model, weather), [user()], stream_mode=["messages"])
    assert (text_of(end.response_message), states(end)) == ("Wait.Cold.", [("weather", "output-available")])


async def test_langchains_own_fake_model_and_messages_that_a_node_makes():
    model = GenericFakeChatModel(messages=iter(["From a model."]))
    graph = chain(
        lambda state: {"messages": [model.invoke(state["messages"])]},
        lambda state: {"messages": [*state["messages"], AIMessage("An object.")]},
        lambda _: {"messages": [{"role": "assistant", "content": "A dict."}, ("ai", "A pair.")]},
    )
    end = await turn(graph, [user(), assistant({"type": "text", "text": "Old."}), user() | {"id": "u2"}])
    assert text_of(end.response_message) == "From a model.An object.A dict.A pair."


async def test_parallel_nodes_keep_their_texts_apart():
    graph = StateGraph(MessagesState)
    for name in "ab":
        model = FakeModel(replies=[f"{name} " * 20])

        async def speak(state, model=model):
            return {"messages": [await model.ainvoke(state["messages"])]}

        graph.add_node(name, speak).add_edge(START, name)
    parts = (await turn(graph.compile(), [user()])).response_message["parts"]
    assert sorted(part["text"] for part in parts if part["type"] == "text") == [
        " ".join(name * 20) for name in "ab"
    ]


async def test_the_checkpoint_follows_later_turns_and_edits_with_nothing_doubled():
    model = FakeModel(replies=[Call("weather", {"city": "Oslo"}, "c"), "Cold.", "Two.", "Edited."])
    graph = agent(model, weather)
    first = (await turn(graph, [user("One")])).messages
    await turn(graph, [*first, user("Two") | {"id": "u2"}])
    await turn(graph, [user("Other")])
    assert [[(each.type, each.text) for each in request] for request in model.requests[2:]] == [
        [("human", "One"), ("ai", ""), ("tool", '{"celsius":4}'), ("ai", "Cold."), ("human", "Two")],
        [("human", "Other")],
    ]


def test_files_failed_calls_and_open_calls_become_valid_messages():
    image = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,AAAA"}
    calls = (
        call(state="input-available", output=None),
        call(toolCallId="d", state="output-error", errorText="No.", output=None),
    )
    messages = [user() | {"parts": [image, *user()["parts"]]}, assistant(*calls)]
    human, ai, *results = ui.langgraph.to_input(messages, replace=False)["messages"]
    assert (human.id, human.content[0]) == (
        "u",
        {"type": "image", "mime_type": "image/png", "base64": "AAAA"},
    )
    assert {(each.tool_call_id, each.status) for each in results} == {
        (each["id"], "error") for each in ai.tool_calls
    }


class Bank:
    def __init__(self, *replies):
        self.paid = []

        async def pay(amount: int):
            """Pay."""
            if interrupt({"amount": amount}):
                self.paid.append(amount)
                return "Paid."
            return "Not paid."

        self.model = FakeModel(replies=[*replies])
        self.graph = agent(self.model, pay, weather)


@every_wiring
@pytest.mark.parametrize("approved", [True, False])
async def test_an_interrupt_is_an_approval_that_resumes_once(wiring, approved):
    async def run(messages):
        turn = await Turn(wiring).start(reply(bank.graph, messages), messages)
        end = await turn.end()
        assert (turn.shown_message(), end.outcome.error) == (end.response_message, None)
        return end

    bank = Bank(Call("pay", {"amount": 5}, "c"), "Done.")
    asked = await run([user()])
    assert (states(asked), asked.finish_reason) == ([("pay", "approval-requested")], "tool-calls")
    assert calls_of(asked)[0]["approval"]["descriptor"] == {"amount": 5}
    done = await run(messages := decided(asked, approved))
    assert states(done) == [("pay", "output-available" if approved else "output-denied")]
    assert text_of(done.response_message) == "Done."
    assert states(await run(messages)) == [("pay", "output-error" if approved else "output-denied")]
    assert bank.paid == [5] * approved


async def test_an_interrupt_beside_another_call_gets_a_call_of_its_own():
    bank = Bank([Call("pay", {"amount": 5}, "c"), Call("weather", {"city": "Oslo"}, "d")], "Done.", "More.")
    asked = await turn(bank.graph, [user()])
    assert states(asked)[-1] == ("interrupt", "approval-requested")
    done = await turn(bank.graph, decided(asked, True))
    assert (states(done), bank.paid) == (
        [(name, "output-available") for name in ("pay", "weather", "interrupt")],
        [5],
    )
    await turn(bank.graph, [*done.messages, user() | {"id": "u2"}])
    assert "interrupt" not in str(bank.model.requests[-1])


async def test_each_interrupt_of_a_node_takes_a_decision_of_its_own():
    graph = chain(lambda _: {"messages": [AIMessage(str([interrupt("First?"), interrupt("Second?")]))]})
    first = await turn(graph, [user()])
    assert calls_of(first)[0]["approval"]["requestReason"] == "First?"
    second = await turn(graph, yes := decided(first, True))
    replayed = ui.parse_chat_request({"messages": yes}).apply(second.messages)
    assert isinstance(ui.langgraph.to_input(replayed), dict)
    assert text_of((await turn(graph, decided(second, False))).response_message) == "[True, False]"
    assert [
        *ui.langgraph.to_input(yes, resume=lambda approval: approval["requestReason"]).resume.values()
    ] == ["First?"]


async def test_each_action_of_langchains_middleware_is_an_approval_of_its_call():
    paid = []

    def pay(amount: int):
        """Pay."""
        paid.append(amount)
        return "Paid."

    model = FakeModel(replies=[[Call("pay", {"amount": 1}, "c"), Call("pay", {"amount": 2}, "d")], "One."])
    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    graph = create_agent(model, [pay], middleware=middleware, checkpointer=InMemorySaver())
    asked = await turn(graph, [user()])
    assert states(asked) == [("pay", "approval-requested")] * 2
    with pytest.raises(ui.ValidationError, match="every action"):
        ui.langgraph.to_input(decided(asked, True))
    done = await turn(graph, decided(asked, False, True))
    assert (states(done), paid) == ([("pay", "output-denied"), ("pay", "output-available")], [2])


@every_wiring
@pytest.mark.parametrize("stop", STOPS)
async def test_a_stop_cancels_the_graph_and_closes_its_call(wiring, stop):
    log = []

    async def hang():
        """Hang."""
        log.append("started")
        await asyncio.Future()

    graph = agent(FakeModel(replies=[Call("hang", {}, "c")]), hang)

    async def save(event):
        log.append([part["state"] for part in calls_of(event)])

    options = {"on_checkpoint": save, "checkpoint_interval": 600}
    turn = await Turn(wiring).start(reply(graph, [user()]), [user()], **options)
    await until(lambda: "started" in log and "tool-input-available" in kinds(turn.shown))
    await stop(turn)
    end = await turn.end()
    assert (log, "may have run" in calls_of(end)[0]["errorText"]) == ([["output-error"], "started"], True)
    assert stop not in TOLD or turn.shown_message() == end.response_message


@every_wiring
async def test_a_tool_that_fails_the_graph_is_closed_and_masked(wiring):
    def fail():
        """Fail."""
        raise OSError("private")

    graph = agent(FakeModel(replies=[["Wait.", Call("fail", {}, "c")]]), fail)
    turn = await Turn(wiring).start(reply(graph, [user()]), [user()])
    end = await turn.end()
    assert (type(end.outcome.error), states(end)) == (OSError, [("fail", "output-error")])
    assert (text_of(end.response_message), "private" in str(turn.shown)) == ("Wait.", False)


async def test_a_call_that_the_graph_leaves_is_the_browsers():
    model = FakeModel(replies=[Call("locate", {}, "c")])
    end = await turn(chain(lambda state: {"messages": [model.invoke(state["messages"])]}), [user()])
    assert (states(end), end.finish_reason) == ([("locate", "input-available")], "tool-calls")


@every_wiring
async def test_a_stop_after_the_graph_has_ended_leaves_the_browsers_call_pending(wiring):
    model, ends = FakeModel(replies=[Call("locate", {}, "c")]), []
    graph = chain(lambda state: {"messages": [model.invoke(state["messages"])]})

    async def execute(writer):
        writer.merge(WIRINGS[wiring](reply(graph, [user()])))
        await asyncio.Future()

    async for chunk in (stream := ui.create_ui_message_stream(execute, on_end=ends.append)):
        if chunk["type"] == "finish":
            stream.abort()
    assert states(ends[0]) == [("locate", "input-available")]


def paying(tool, **options):
    ask = {"messages": [AIMessage("", tool_calls=[{"id": "c", "name": "pay", "args": {}}])]}
    graph = StateGraph(MessagesState).add_sequence([("ask", lambda _: ask), ("tools", tool)])
    return graph.add_edge(START, "ask").compile(checkpointer=InMemorySaver(), **options)


@pytest.mark.parametrize(("on_error", "is_shown"), [(None, False), (str, True)])
async def test_the_text_of_a_handled_tool_error_goes_through_on_error(on_error, is_shown):
    def pay():
        """Pay."""
        raise OSError("private")

    graph = paying(ToolNode([pay], handle_tool_errors=True))
    chunks, end = await finish(reply(graph, [user()]), on_error=on_error)
    assert (states(end), "private" in str(chunks)) == ([("pay", "output-error")], is_shown)


async def test_a_pause_before_a_tool_is_an_error_and_leaves_no_call_to_the_browser():
    _, end = await finish(reply(paying(lambda _: {}, interrupt_before=["tools"]), [user()]))
    assert (states(end), "use interrupt()" in str(end.outcome.error)) == ([("pay", "output-error")], True)


@pytest.mark.parametrize(
    ("media_type", "later", "kind"),
    [
        ("application/zip", [], "file"),
        ("application/zip", [user()], "file"),
        ("application/zip", [assistant(), user()], "file"),
        ("application/pdf", [user(), user()], "text"),
        ("application/pdf", [user(), assistant(call()), user(), user()], "file"),
        ("audio/wav", [assistant({"type": "text", "text": "A song."}), user()], "audio"),
    ],
)
def test_a_file_that_got_no_answer_twice_becomes_a_note(media_type, later, kind):
    file = {"type": "file", "mediaType": media_type, "url": f"data:{media_type};base64,AAAA"}
    first, *_ = ui.langgraph.to_input([user() | {"parts": [file]}, *later], replace=False)["messages"]
    assert kinds(first.content_blocks) == [kind]


SONG = user() | {"parts": [{"type": "file", "mediaType": "audio/wav", "url": "data:audio/wav;base64,AAAA"}]}


@every_wiring
@pytest.mark.parametrize(
    ("error", "kind"),
    [(ValueError("Block of type audio is not supported."), "text"), (OSError("Down."), "audio")],
)
async def test_only_a_failure_that_is_about_a_file_costs_the_file(wiring, error, kind):
    graph = agent(model := FakeModel(replies=[error, "Fine."]))
    end = await (await Turn(wiring).start(reply(graph, [SONG]), [SONG])).end()
    await turn(graph, [SONG, end.response_message, user() | {"id": "u2"}])
    assert kinds(model.requests[1][0].content_blocks) == [kind]


async def test_a_reply_that_is_tried_again_still_tells_of_the_refusal():
    refusal = ValueError("Block of type audio is not supported.")
    graph = agent(model := FakeModel(replies=[refusal, refusal, "Fine."]))
    messages = [SONG]
    for _ in range(2):
        messages = (await finish(reply(graph, messages), original_messages=messages))[1].messages
    await turn(graph, [*messages, user() | {"id": "u2"}])
    assert [kinds(request[0].content_blocks) for request in model.requests] == [
        ["audio"],
        ["audio"],
        ["text"],
    ]


async def test_the_wrong_stream_mode_is_named():
    _, end = await finish(reply(agent(FakeModel(replies=["Hi"])), [user()], stream_mode="messages"))
    assert "pass stream_mode=" in str(end.outcome.error)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("graph"), app="integrations.graph_app:app") as server:
        yield server


@pytest.mark.node
@pytest.mark.parametrize("version", [6, 7])
@pytest.mark.parametrize("approved", [True, False])
def test_the_real_client_decides_and_the_graph_resumes_once(server, node, version, approved):
    (paid := server.folder / "paid").write_text("")
    (browser := Browser(node, server, f"pay-{version}-{approved}", version)).open()

    def send(message):
        browser.do("send", message=message)
        browser.do("settle")
        assert browser.error is None
        assert version < 7 or browser.messages == browser.saved()

    send({"text": "Pay."})
    assert (browser.call()["state"], paid.read_text()) == ("approval-requested", "")
    browser.do("decide", id=browser.call()["approval"]["id"], approved=approved)
    decision = browser.messages
    for _ in range(1 + (approved or version == 7)):  # The second is a tab that sends the decision again.
        browser.open(messages=decision)
        send(None)
        assert browser.call()["state"] == ("output-available" if approved else "output-denied")
        assert (browser.texts()[-1], paid.read_text()) == (
            "3: Paid." if approved else "3: Not paid.",
            "5\n" * approved,
        )
    send({"text": "Thanks."})
    assert browser.texts()[-1] == "5: Thanks."


@pytest.mark.parametrize("subgraphs", [False, True])
async def test_an_interrupt_in_a_subgraph_resumes_and_repeats_nothing(subgraphs):
    bank = Bank("Hello.", ["Wait.", Call("pay", {"amount": 5}, "c")], "Done.")
    graph = chain(bank.graph.builder.compile())
    first = await turn(graph, [user()], subgraphs=subgraphs)
    asked = await turn(graph, [*first.messages, user() | {"id": "u2"}], subgraphs=subgraphs)
    done = await turn(graph, decided(asked, True), subgraphs=subgraphs)
    assert (text_of(done.response_message), bank.paid) == ("Wait.Done.", [5])
    assert [each for each in states(done) if each[0] != "interrupt"] == [("pay", "output-available")]


async def test_a_chat_goes_on_after_a_stop_in_a_tool():
    async def hang():
        """Hang."""
        stream.abort()
        await asyncio.Future()

    model, ends = FakeModel(replies=[Call("hang", {}, "c"), "Fine."]), []
    stream = ui.to_ui_message_stream(
        reply(graph := agent(model, hang), [user()]), original_messages=[user()], on_end=ends.append
    )
    async for _ in stream:
        pass
    await turn(graph, [*ends[0].messages, user() | {"id": "u2"}])
    assert [message.type for message in model.requests[1]] == ["human", "ai", "tool", "human"]
