"""What an application may decide between steps, and what it is told of them."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import nullcontext

import pytest

import uimessage as ui
from chat import claim_once, kinds, read, source, text_of, turns, until, user
from models.wire import MODULES, Replayed, answer, anthropic_events, calls_of, chat_events, finish, frames
from uimessage.providers import Response
from uimessage.testing import Call, Reasoning, ScriptedModel


@ui.tool
async def add(a: int = 1) -> int:
    return a + 1


TOOLS = {"add": add, "other": ui.Tool(execute=pytest.fail)}


def choices(model):
    return [offer.tool_choice for offer in model.offers]


@pytest.mark.parametrize(
    ("choice", "later"), [("required", None), ("add", None), ("auto", "auto"), (None, None)]
)
async def test_a_forced_choice_holds_for_the_first_step(choice, later):
    model = ScriptedModel(Call("add"), "Two.")
    assert await ui.stream_text(model, "?", tools=TOOLS, tool_choice=choice).text() == "Two."
    assert choices(model) == [choice, later]


@pytest.mark.parametrize("kind", ["approval", "browser"])
async def test_a_reply_that_goes_on_in_a_later_request_is_not_forced_again(kind):
    tool = ui.Tool(execute=lambda: 1, needs_approval=True) if kind == "approval" else ui.Tool()
    model = ScriptedModel(Call("f"), "Done.")
    options = {
        "tools": {"f": tool},
        "tool_choice": "f",
        "approvals": ui.Approvals("k", scope=1, claim=claim_once()),
    }
    _, end = await finish(ui.stream_text(model, "?", **options), original_messages=[user()])
    [call] = calls_of(end)
    if kind == "approval":
        call["state"], call["approval"]["approved"] = "approval-responded", True
    else:
        call |= {"state": "output-available", "output": 1}
    result = ui.stream_text(model, ui.convert_to_model_messages(end.messages), **options)
    assert (await result.text(), choices(model)) == ("Done.", ["f", None])
    assert [message["role"] for message in result.response_messages] == ["tool", "assistant"][
        kind == "browser" :
    ]


async def test_no_tool_runs_under_none_even_if_the_model_calls_it():
    model = ScriptedModel(Call("other"), "Fine.")
    _, end = await finish(ui.stream_text(model, "?", tools=TOOLS, tool_choice="none"))
    assert (calls_of(end)[0]["state"], choices(model)) == ("output-error", ["none", "none"])


def test_a_choice_that_names_no_tool_is_refused_at_once():
    with pytest.raises(ValueError, match=r"\(add, other\), not 'ad'"):
        ui.stream_text(ScriptedModel(), "?", tools=TOOLS, tool_choice="ad")


async def test_what_prepare_step_sets_holds_for_its_step_alone():
    usual, special, seen = ScriptedModel(Call("add"), "End."), ScriptedModel([Call("other"), Call("new")]), []
    new = ui.Tool(execute=lambda: "secret", to_model_output=lambda _: {"type": "text", "value": "shown"})

    async def prepare(step):
        seen.append((step.number, len(step.steps), len(step.messages), len(step.system), [*step.tools]))
        if step.number == 1:
            step.model, step.tool_choice, step.tools["new"] = special, "new", new
            step.system.append({"role": "system", "content": "Now."})
            step.messages[0]["content"] = "Changed."
            del step.tools["other"]

    system = [{"role": "system", "content": "Be brief."}]
    _, end = await finish(ui.stream_text(usual, "Ask.", system=system, tools=TOOLS, prepare_step=prepare))
    assert seen == [(number, number, 1 + 2 * number, 1, ["add", "other"]) for number in range(3)]
    assert special.offers == [(["add", "new"], "new")]
    assert [message["content"] for message in special.requests[0][:3]] == ["Be brief.", "Now.", "Changed."]
    assert [message["content"] for message in usual.requests[1][:2]] == ["Be brief.", "Ask."]
    assert ("shown" in str(usual.requests[1]), "secret" in str(usual.requests[1])) == (True, False)
    assert [call["state"] for call in calls_of(end)] == [
        "output-available",
        "output-error",
        "output-available",
    ]


@pytest.mark.parametrize("messages", [[], b" [ ] ", b' [{"role": "user", "content": "hi"}]'])
async def test_a_system_message_carries_its_cache_mark(messages):
    mark = {"anthropic": {"cacheControl": {"type": "ephemeral"}}}
    model = ScriptedModel("Hi")
    await ui.stream_text(
        model, messages, system={"role": "system", "content": "S", "providerOptions": mark}
    ).text()
    assert model.requests[0][0]["providerOptions"] == mark
    with pytest.raises(TypeError, match="system is a str"):
        ui.stream_text(model, messages, system=[{"role": "user", "content": "S"}])


async def test_stop_when_sees_the_results_and_ends_the_reply():
    model = ScriptedModel(lambda messages: Call("add", {"a": len(messages)}))
    result = ui.stream_text(
        model, "?", tools=TOOLS, stop_when=lambda steps: steps[-1].tool_results[0]["output"]["value"] == 4
    )
    _, end = await finish(result)
    assert (len(result.steps), end.finish_reason, end.outcome.status) == (2, "tool-calls", "completed")


def on_second_step(change):
    return {"prepare_step": lambda step: change(step) if step.number else None}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (on_second_step(lambda step: 1 / 0), "prepare_step failed: ZeroDivisionError"),
        (on_second_step(lambda step: {"model": None}), "prepare_step failed: TypeError: it returned a dict"),
        (on_second_step(lambda step: setattr(step, "model", "gpt")), "prepare_step failed: .*a model"),
        (on_second_step(lambda step: setattr(step, "tools", ["add"])), "prepare_step failed: .*maps names"),
        (
            on_second_step(lambda step: setattr(step, "tool_choice", "x")),
            "prepare_step failed: .*tool_choice",
        ),
        (on_second_step(lambda step: step.messages.append(user())), "prepare_step failed: .*UI message"),
        (on_second_step(lambda step: setattr(step, "toolChoice", "x")), "prepare_step failed: .*toolChoice"),
        ({"stop_when": lambda steps: steps[5]}, "stop_when failed: IndexError"),
    ],
)
async def test_a_hook_that_fails_is_named_and_what_was_streamed_is_saved(options, words):
    chunks, end = await finish(
        ui.stream_text(ScriptedModel(["Wait.", Call("add")]), "?", tools=TOOLS, **options)
    )
    with pytest.raises(ui.HookError, match=words):
        raise end.outcome.error
    assert (kinds(chunks).count("error"), text_of(end.response_message)) == (1, "Wait.")
    assert calls_of(end)[0]["output"] == 2


class Priced:
    def respond(self, request):
        return nullcontext(
            Response(source({"type": "finish", "usage": {"inputTokens": 1, "cost": 2}}), "neutral")
        )


async def test_a_step_has_its_content_its_raw_usage_and_its_times():
    model = Replayed(
        "anthropic", anthropic_events(Reasoning("Hm"), "Wait", Call("add", {}, "c")), anthropic_events("Two")
    )
    result = ui.stream_text(model, "?", tools=TOOLS)
    await finish(result, send_reasoning=False)
    first, second = result.steps
    assert kinds(first.content) == ["reasoning", "text", "tool-call", "tool-result"]
    assert (first.text, first.tool_calls[0]["toolName"], second.text) == ("Wait", "add", "Two")
    own = ui.stream_text(Priced(), "?")
    assert (await own.text(), own.steps[0].raw_usage) == ("", {"inputTokens": 1, "cost": 2})
    assert (first.raw_usage["cache_read_input_tokens"], first.raw_usage["output_tokens"]) == (4, 5)
    assert 0 < second.time_to_first_chunk <= second.duration == result.steps[1].duration


async def test_text_waits_for_a_reply_that_a_stream_is_reading():
    result = ui.stream_text(ScriptedModel(["First.", Call("add")], "Last."), "?", tools=TOOLS)
    stream = ui.to_ui_message_stream(result)
    text = asyncio.create_task(result.text())
    assert len([chunk async for chunk in stream]) > 5
    assert (await text, await result.text()) == ("Last.", "Last.")
    assert await MODULES["openai-chat"].from_stream(frames(chat_events("Alone."))).text() == "Alone."
    with pytest.raises(ui.ProviderError):
        await ui.stream_text(ScriptedModel(["It is", OSError()]), "?").text()


async def test_after_a_stop_the_result_has_what_was_said():
    result = ui.stream_text(ScriptedModel("word " * 1000, delay=0.001), "?")
    reply = asyncio.create_task(finish(result))
    await until(lambda: result.steps and result.steps[0].text)
    reply.cancel()
    assert 0 < len(text := await result.text()) < 5000
    assert result.response_messages == [{"role": "assistant", "content": [{"type": "text", "text": text}]}]
    assert (result.steps[0].finish_reason, result.usage.output_tokens) == (None, None)


async def async_hook(result):
    return {"type": "text", "value": "shown"}


@pytest.mark.parametrize(
    "hook",
    [None, async_hook, lambda result: async_hook(result), lambda _: {"type": "text", "value": "shown"}],
)
@pytest.mark.parametrize("max_steps", [1, 2])
async def test_response_messages_are_what_a_later_turn_would_convert(hook, max_steps):
    tools = {"f": ui.Tool(execute=lambda: {"n": 1}, to_model_output=hook)}
    model = ScriptedModel([Reasoning("Hm."), Call("f")], "Done.")
    result = ui.stream_text(model, "?", system="S", tools=tools, max_steps=max_steps)
    _, end = await finish(result)
    expected = await ui.aconvert_to_model_messages([end.response_message], tools=tools)
    assert result.response_messages == result.response_messages == expected


@pytest.mark.parametrize("transform", [(), ui.smooth(0)])
async def test_response_messages_after_a_stop_have_what_an_async_hook_gave(transform):
    started, release, seen = threading.Event(), threading.Event(), []
    tools = {
        "quick": ui.Tool(execute=lambda: "secret", to_model_output=async_hook),
        "late": ui.Tool(execute=lambda: started.set() or release.wait(60), to_model_output=async_hook),
    }
    result = ui.stream_text(ScriptedModel([Call("quick"), Call("late")]), "?", tools=tools)
    stream = ui.to_ui_message_stream(
        result, transform=transform, on_end=lambda _: seen.extend(result.response_messages)
    )
    reply = asyncio.create_task(read(stream))
    await until(lambda: started.is_set() and result.steps[0].tool_results)
    stream.abort()
    await turns(10)
    release.set()
    await reply
    assert [part["output"]["value"] for part in seen[1]["content"]] == ["shown", "shown"]


async def test_a_result_whose_hook_a_stop_cut_off_is_not_shown_raw():
    called = []

    async def hook(result):
        called.append(result)
        await asyncio.Future()

    tools = {"f": ui.Tool(execute=lambda: "secret", to_model_output=hook)}
    result = ui.stream_text(ScriptedModel(Call("f")), "?", tools=tools, max_steps=1)
    reply = asyncio.create_task(finish(result))
    await until(lambda: called)
    reply.cancel()
    await result.text()
    assert result.response_messages[1]["content"][0]["output"]["type"] == "error-text"


async def test_a_hook_that_fails_on_the_last_step_fails_only_response_messages():
    async def hook(result):
        raise KeyError

    tools = {"f": ui.Tool(execute=lambda: 1, to_model_output=hook)}
    result = ui.stream_text(ScriptedModel(Call("f")), "?", tools=tools, max_steps=1)
    assert (await finish(result))[1].outcome.status == "completed"
    with pytest.raises(KeyError):
        assert result.response_messages


async def approve(model, messages, **options):
    """Get a reply, and approve its last call."""
    messages = await answer(model, messages, **options)
    call = messages[-1]["parts"][-1]
    call["state"], call["approval"]["approved"] = "approval-responded", True
    return messages


@pytest.mark.parametrize("is_allowed", [True, False])
async def test_an_approved_call_runs_only_if_prepare_step_still_offers_its_tool(is_allowed):
    ran, allowed = [], {"refund"}

    def by_permission(step):
        step.tools = {name: tool for name, tool in step.tools.items() if name in allowed}

    options = {
        "tools": {"refund": ui.Tool(execute=lambda: ran.append(1), needs_approval=True)},
        "approvals": ui.Approvals("k", scope=1, claim=claim_once()),
        "prepare_step": by_permission,
    }
    model = ScriptedModel(Call("refund"), "Done.")
    messages = await approve(model, [user()], **options)
    if not is_allowed:
        allowed.clear()
    reply = (await answer(model, messages, **options))[-1]
    state = "output-available" if is_allowed else "output-error"
    assert (len(ran), reply["parts"][1]["state"], text_of(reply)) == (is_allowed, state, "Done.")


async def test_an_approved_call_is_judged_by_the_step_that_made_it():
    ran, seen = [], []
    refund = ui.Tool(execute=lambda: ran.append(1), needs_approval=True)

    def after_adding(step):
        seen.append((step.number, [message["role"] for message in step.messages].count("assistant")))
        if step.steps and step.steps[-1].tool_results[0]["toolName"] == "add":
            step.tools["refund"] = refund

    approvals = ui.Approvals("k", scope=1, claim=claim_once())
    options = {"tools": TOOLS, "approvals": approvals, "prepare_step": after_adding}
    model = ScriptedModel(Call("add"), Call("refund"), Call("add"), Call("refund"), "Done.")
    messages = await approve(model, await approve(model, [user()], **options), **options)
    assert (text_of((await answer(model, messages, **options))[-1]), ran) == ("Done.", [1, 1])
    assert seen == [(0, 0), (1, 1), (1, 1), (0, 2), (1, 3), (1, 3), (0, 4)]


async def test_text_raises_the_failure_of_a_transform_that_cut_the_model_short():
    async def broken(chunks):
        async for chunk in chunks:
            yield chunk if chunk["type"] != "text-delta" else 1 / 0

    result = ui.stream_text(ScriptedModel("word " * 1000, delay=0.01), "?")
    reply = asyncio.create_task(read(ui.to_ui_message_stream(result, transform=broken, on_error=str)))
    with pytest.raises(ui.HookError, match="broken"):
        await result.text()
    await reply


async def test_usage_in_metadata_has_the_ai_sdks_keys():
    result = ui.stream_text(Replayed("openai-chat", chat_events("Hi")), "?")
    _, end = await finish(result, message_metadata=lambda event: {"usage": event.get("totalUsage")})
    assert end.response_message["metadata"]["usage"] == {
        "inputTokens": 10,
        "inputTokenDetails": {"noCacheTokens": 6, "cacheReadTokens": 4},
        "outputTokens": 5,
        "outputTokenDetails": {"textTokens": 5},
        "totalTokens": 15,
    }
    assert json.loads(ui.encode_sse({"type": "data-usage", "data": [ui.Usage()]})[6:])["data"] == [
        {"inputTokenDetails": {}, "outputTokenDetails": {}}
    ]


def test_a_plain_reply_imports_no_optional_package():
    code = """if True:
        import asyncio, sys, uimessage as ui
        from uimessage.testing import Call, ScriptedModel
        tools = {"f": ui.Tool(execute=lambda: 1)}
        assert asyncio.run(ui.stream_text(ScriptedModel(Call("f"), "Hi"), "?", tools=tools).text()) == "Hi"
        assert not {"opentelemetry", "jsonschema", "mcp", "langgraph", "pydantic"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_anthropics_placeholder_is_not_counted_as_output():
    result = ui.stream_text(Replayed("anthropic", anthropic_events("Cut short")[:4]), "?")
    await finish(result)
    assert (result.usage.input_tokens, result.usage.output_tokens) == (10, None)
