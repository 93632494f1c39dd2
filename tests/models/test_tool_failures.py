"""The step loop, with tools that are slow, wrong, missing or broken."""

import asyncio
import datetime
import threading
from typing import Annotated

import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypeAliasType

import uimessage as ui
from chat import kinds, read, text_of, until, user
from models.samples import SEARCH
from models.wire import Replayed, call_piece, calls_of, choice, finish, message, text_block, use_block
from uimessage._models.tool_schemas import definitions
from uimessage.testing import Call, Reasoning, ScriptedModel


@ui.tool
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


async def run(tool, input=None, **options):
    """One call and the reply after it: the call's part, and what the model was told."""
    model = ScriptedModel(Call("f", {} if input is None else input), "Done.")
    _, end = await finish(ui.stream_text(model, "hi", tools={"f": tool}, **options))
    assert (text_of(end.response_message), end.outcome.status) == ("Done.", "completed")
    return calls_of(end)[0], model.requests[1][-1]["content"][0]["output"]


def test_a_function_describes_itself():
    @ui.tool
    def book(
        day: datetime.date, call: ui.ToolContext[str], seats: Annotated[int, Field(gt=0)] = 2, json=None
    ):
        """Book a table.

        Args:
            day: The day,
                in the future.
            seats (int): How many.

        It cannot be undone.
        """

    [described] = definitions({"book": book}, None)
    schema = described.input_schema
    assert described.description == "Book a table.\n\nIt cannot be undone."
    assert (list(schema["properties"]), schema["required"]) == (["day", "seats", "json"], ["day"])
    assert schema["properties"]["day"]["description"] == "The day, in the future."
    assert (
        schema["properties"]["seats"].items()
        >= {"default": 2, "exclusiveMinimum": 0, "description": "How many."}.items()
    )


class Node(BaseModel):
    children: list["Node"] = []


def test_an_input_must_be_an_object():
    assert definitions({"f": ui.Tool(input_schema=Node)}, None)[0].input_schema["type"] == "object"
    with pytest.raises(ui.ValidationError, match=r"tools\.f: "):
        ui.stream_text(ScriptedModel(), "hi", tools={"f": ui.Tool(input_schema=int)})


async def test_a_tool_gets_typed_arguments_and_a_context_that_the_model_cannot_set():
    @ui.tool
    async def f(day: datetime.date, call: ui.ToolContext[str], n: int = Field(3)):
        return [day + datetime.timedelta(n), call.context, call.tool_call_id]

    part, told = await run(f, {"day": "2030-01-01", "call": "mallory"}, context="ann")
    assert part["output"] == told["value"] == ["2030-01-04", "ann", part["toolCallId"]]
    plain = ui.Tool(input_schema=Node, execute=lambda node, call: [len(node.children), call.context])
    assert (await run(plain, {"children": [{}]}, context="ann"))[0]["output"] == [1, "ann"]


async def test_the_model_sees_each_step_as_the_next_turn_will():
    hooked = []
    tools = {
        "f": ui.Tool(
            execute=lambda: 7, to_model_output=lambda r: hooked.append(r) or [{"type": "text", "text": "7"}]
        )
    }
    model = ScriptedModel([Reasoning("Hm."), "First.", Call("f")], Call("f"), "Done.")
    result = ui.stream_text(model, "hi", system="Be brief.", tools=tools)
    assert model.requests == []
    chunks, end = await finish(result)
    assert len(hooked) == 2
    assert model.requests[2][2:] == ui.convert_to_model_messages([end.response_message], tools=tools)[:-1]
    assert model.requests[0] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "hi"},
    ]
    assert kinds(chunks).count("start-step") == kinds(chunks).count("finish-step") == 3
    assert [step.finish_reason for step in result.steps] == ["tool-calls", "tool-calls", "stop"]
    assert result.usage == ui.Usage(input_tokens=2 + 4 + 6, output_tokens=4 + 2 + 1)


async def test_reasoning_that_the_client_is_not_sent_still_reaches_the_model():
    model = ScriptedModel([Reasoning("Hm."), Call("add", {"a": 1})], "Two.")
    chunks, _ = await finish(ui.stream_text(model, "hi", tools={"add": add}), send_reasoning=False)
    assert "reasoning-delta" not in kinds(chunks)
    assert model.requests[1][1]["content"][0] == {"type": "reasoning", "text": "Hm."}


async def test_the_loop_ends_at_max_steps():
    model = ScriptedModel(lambda messages: Call("add", {"a": 1}))
    _, end = await finish(ui.stream_text(model, "hi", tools={"add": add}))
    assert ([call["output"] for call in calls_of(end)], end.finish_reason) == ([2] * 10, "tool-calls")


@pytest.mark.parametrize(
    ("input", "said"), [({"a": "x"}, "a: Input should be"), ('{"a": ', "not valid JSON"), ([], "input:")]
)
async def test_bad_input_goes_back_to_the_model(input, said):
    part, told = await run(add, input)
    assert said in part["errorText"]
    assert told == {"type": "error-text", "value": part["errorText"]}


async def test_an_unknown_tool_goes_back_to_the_model():
    model = ScriptedModel(Call("nope"), "Sorry.")
    chunks, _ = await finish(ui.stream_text(model, "hi", tools={"add": add}))
    assert "tool-input-available" not in kinds(chunks)
    assert model.requests[1][-1]["content"][0]["output"]["value"].endswith("The tools are: add.")


def raises(error):
    def execute():
        raise error

    return execute


async def awaits_a_cancelled_future():
    (future := asyncio.Future()).cancel()
    await future


@pytest.mark.parametrize(
    "execute",
    [raises(KeyError("secret")), object, lambda: {"__proto__": "secret"}, awaits_a_cancelled_future],
)
async def test_a_failure_is_logged_and_masked_for_model_and_browser(execute, caplog):
    part, told = await run(ui.Tool(execute=execute))
    assert part["errorText"] == told["value"] == "An error occurred."
    assert len(caplog.records) == 1


async def test_a_tool_error_is_shown_to_both():
    part, told = await run(ui.Tool(execute=raises(ui.ToolError("Sold out."))))
    assert part["errorText"] == told["value"] == "Sold out."


async def test_the_tools_of_a_step_run_at_once_and_sync_ones_off_the_loop():
    barrier = threading.Barrier(3, timeout=60)

    async def waits():
        await asyncio.to_thread(barrier.wait)

    tools = {"sync": ui.Tool(execute=lambda: barrier.wait()), "async": ui.Tool(execute=waits)}
    model = ScriptedModel([Call("sync"), Call("async"), Call("sync")], "Done.")
    _, end = await finish(ui.stream_text(model, "hi", tools=tools))
    assert [call["state"] for call in calls_of(end)] == ["output-available"] * 3


def counts():
    yield from (1, 2)


async def counts_async():
    for count in counts():
        yield count


@pytest.mark.parametrize("function", [counts, counts_async])
async def test_a_generator_gives_preliminary_results(function):
    model = ScriptedModel(Call("f"), "Done.")
    chunks, _ = await finish(ui.stream_text(model, "hi", tools={"f": ui.tool(function)}))
    assert [(c["output"], "preliminary" in c) for c in chunks if "output" in c] == [
        (1, True),
        (2, True),
        (2, False),
    ]
    assert model.requests[1][-1]["content"][0]["output"]["value"] == 2


async def test_a_browsers_tool_ends_the_reply_and_its_output_continues_it():
    tools = {"add": add, "locate": ui.Tool()}
    model = ScriptedModel([Call("locate"), Call("add", {"a": 1})], "Oslo it is.")
    _, end = await finish(ui.stream_text(model, "hi", tools=tools), original_messages=[user()])
    assert [call["state"] for call in calls_of(end)] == ["input-available", "output-available"]
    calls_of(end)[0].update(state="output-available", output="Oslo")
    result = ui.stream_text(model, ui.convert_to_model_messages(end.messages), tools=tools)
    _, end = await finish(result, original_messages=end.messages)
    assert (len(end.messages), text_of(end.response_message)) == (2, "Oslo it is.")


async def test_a_call_in_a_reply_that_was_cut_off_does_not_run():
    model = Replayed("openai-chat", [call_piece(0, "c", "f", ""), choice(finish="length")])
    _, end = await finish(ui.stream_text(model, "hi", tools={"f": ui.Tool(execute=pytest.fail)}))
    assert ("not run" in calls_of(end)[0]["errorText"], end.finish_reason) == (True, "length")


async def test_a_call_in_a_reply_that_failed_does_not_run():
    model = Replayed("anthropic", message(use_block("t", "f", {}))[:-2])
    _, end = await finish(
        ui.stream_text(model, "hi", tools={"f": ui.Tool(execute=pytest.fail)}), on_error=str
    )
    assert ("not run" in calls_of(end)[0]["errorText"], end.outcome.status) == (True, "failed")


async def test_a_hosted_call_may_end_in_a_later_step():
    model = Replayed(
        "anthropic",
        message(SEARCH[0], reason="pause_turn"),
        message(use_block("t1", "add", {"a": 1}), reason="tool_use"),
        message(SEARCH[1], use_block("t2", "add", {"a": 2}), reason="tool_use"),
        message(text_block("Done.")),
    )
    _, end = await finish(ui.stream_text(model, "hi", tools={"add": add}))
    assert [call["state"] for call in calls_of(end)] == ["output-available"] * 3
    assert [[block["type"] for block in turn["content"]] for turn in model.requests[3]["messages"][1:]] == [
        ["server_tool_use", "tool_use"],
        ["tool_result"],
        ["web_search_tool_result", "tool_use"],
        ["tool_result"],
    ]


def route(result, ends, **options):
    def execute(writer):
        writer.merge(ui.to_ui_message_stream(result, on_end=lambda end: writer.set_outcome(end.outcome)))

    return ui.create_ui_message_stream(execute, original_messages=[user()], on_end=ends.append, **options)


@pytest.mark.parametrize(
    ("how", "status"), [("abort", "aborted"), ("cancel", "unknown"), ("finish", "completed")]
)
async def test_stopping_a_route_while_a_tool_runs(how, status):
    log, ends, go_on = [], [], asyncio.Event()

    async def slow():
        log.append("started")
        try:
            await go_on.wait()
        finally:
            log.append("ended")

    model = ScriptedModel(["Wait.", Call("f")], " Done.")
    result = ui.stream_text(model, "hi", tools={"f": ui.tool(slow)})
    stream = route(result, ends, on_disconnect="finish" if how == "finish" else "cancel")
    reader = asyncio.create_task(read(stream.sse()))
    await until(lambda: log)
    stream.abort() if how == "abort" else reader.cancel()
    await asyncio.wait([reader])
    go_on.set()
    await until(lambda: ends)
    assert (log, ends[0].outcome.status) == (["started", "ended"], status)
    assert text_of(ends[0].response_message) == ("Wait. Done." if how == "finish" else "Wait.")
    assert len(result.steps) == len(model.requests) == (2 if how == "finish" else 1)


async def test_a_failure_in_a_later_step_keeps_the_earlier_ones():
    model, ends = ScriptedModel(Call("add", {"a": 1}), ["It is", OSError("reset")]), []
    chunks = await read(
        route(ui.stream_text(model, "hi", tools={"add": add}), ends, on_error=lambda e: type(e).__name__)
    )
    assert [chunk for chunk in chunks if chunk["type"] == "error"] == [
        {"type": "error", "errorText": "ProviderError"}
    ]
    assert isinstance(ends[0].outcome.error.__cause__, OSError)
    assert (calls_of(ends[0])[0]["output"], text_of(ends[0].response_message)) == (2, "It is")


@pytest.mark.parametrize(
    "hint",
    [
        ui.ToolContext | None,
        ui.ToolContext[str] | None,
        Annotated[ui.ToolContext[str], "the caller"],
        TypeAliasType("Caller", ui.ToolContext[str]),
    ],
)
async def test_a_model_cannot_forge_the_context(hint):
    @ui.tool
    def whoami(call: hint = None):
        return call.context

    part, _ = await run(whoami, {"call": {"tool_call_id": "c", "context": "admin"}}, context="guest")
    assert part["output"] == "guest"
    assert definitions({"f": whoami}, None)[0].input_schema["properties"] == {}


async def test_stop_iteration_in_a_sync_tool_is_a_failure_like_any_other():
    part, _ = await run(ui.Tool(execute=lambda: next(iter([]))))
    assert part["state"] == "output-error"


def test_a_models_name_is_not_a_model():
    with pytest.raises(TypeError, match="expected a model"):
        ui.stream_text("gpt-5", "hi")


def test_tools_in_the_wrong_form_are_refused_at_once():
    with pytest.raises(TypeError, match="maps names"):
        ui.stream_text(ScriptedModel(), "hi", tools=[add])
    with pytest.raises(ui.ValidationError, match="@tool"):
        ui.stream_text(ScriptedModel(), "hi", tools={"f": print})


@pytest.mark.packages
def test_a_faulty_json_schema_is_refused_at_once():
    with pytest.raises(ui.ValidationError, match="not a JSON Schema"):
        ui.stream_text(ScriptedModel(), "hi", tools={"f": ui.Tool(input_schema={"type": "objekt"})})
