"""What Anthropic sends for its own use goes back whole and in place."""

import pytest

import uimessage as ui
from chat import user
from models.samples import RAN, SEARCH
from models.wire import (
    Replayed,
    answer,
    block,
    calls_of,
    decode,
    finish,
    message,
    request_for,
    text_block,
    use_block,
)
from uimessage.providers import anthropic

TOOLS = {"f": ui.Tool(execute=lambda input: "ok")}
DONE = message(text_block("Done."))
CODE = use_block("srvtoolu_1", "code_execution", {"code": "f()"}, "server_tool_use")
RESULT = {"type": "code_execution_result", **RAN}
CODE_RAN = block({"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_1", "content": RESULT})
FALLBACK = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}, "trigger": {"type": "refusal"}}


def thinking(signature):
    return block({"type": "thinking", "thinking": "Hm.", "signature": signature})


def from_code(id):
    return use_block(id, "f", {}, caller={"type": "code_execution_20260120", "tool_id": "srvtoolu_1"})


def in_container(events, expiry="2999-01-01T00:00:00.123456+00:00"):
    events[-2]["delta"]["container"] = {"id": "box", "expires_at": expiry}
    return events


def types(request):
    return [[block["type"] for block in turn["content"]] for turn in request["messages"][1:]]


async def said_next(*events):
    _, end = await decode("anthropic", *events)
    return request_for("anthropic", [user(), end.response_message, user()])["messages"][1]["content"]


async def test_calls_move_behind_text_but_never_past_thinking():
    blocks = [
        thinking("a"),
        use_block("t1", "f", {}),
        thinking("b"),
        use_block("t2", "f", {}),
        text_block("So."),
    ]
    said = await said_next(message(*blocks, reason="tool_use"))
    assert [each["type"] for each in said] == ["thinking", "tool_use", "thinking", "text", "tool_use"]


async def test_code_gets_its_container_while_it_waits_and_its_result_stays_where_it_came():
    steps = [message(CODE, from_code("t1"), reason="tool_use"), message(from_code("t2"), reason="tool_use")]
    model = Replayed("anthropic", *map(in_container, steps), message(CODE_RAN, text_block("Two.")), DONE)
    await answer(model, [*await answer(model, [user()], TOOLS), user()], TOOLS)
    assert [body.get("container") for body in model.bodies] == [None, "box", "box", None]
    assert types(model.bodies[-1])[:-1] == [
        ["server_tool_use", "tool_use"],
        ["tool_result"],
        ["tool_use"],
        ["tool_result"],
        ["code_execution_tool_result", "text"],
    ]


@pytest.mark.parametrize(
    ("expiry", "given", "expected"),
    [
        ("2999-01-01T00:00:00Z", None, "box"),
        ("2999-01-01T00:00:00Z", {"skills": []}, {"skills": [], "id": "box"}),
        ("2999-01-01T00:00:00Z", "mine", "mine"),
        ("2001-01-01T00:00:00Z", None, None),
    ],
)
async def test_a_later_turn_goes_on_in_the_container_while_it_lasts(expiry, given, expected):
    settings = {"tools": [{"type": "code_execution_20260120", "name": "code_execution"}], "container": given}
    model = Replayed(
        "anthropic", in_container(message(CODE, CODE_RAN, text_block("Two.")), expiry), DONE, **settings
    )
    await answer(model, [*await answer(model, [user()]), user()])
    assert model.bodies[1].get("container") == expected


@pytest.mark.parametrize("version", [5, 6])
async def test_an_old_clients_copy_of_the_chat_has_what_goes_back(version):
    compaction = block({"type": "compaction", "content": "So far: a."})
    events = in_container(message(compaction, block(FALLBACK), CODE, from_code("t1"), reason="tool_use"))

    async def next_request(client_version):
        result = ui.stream_text(Replayed("anthropic", events), "Hi", tools={"f": ui.Tool()})
        chunks = [each async for each in ui.to_ui_message_stream(result, client_version=client_version)]
        result = {"type": "tool-output-available", "toolCallId": "t1", "output": "ok"}
        messages = ui.validate_ui_messages([user(), ui.assemble([*chunks, result])], data_schemas={})
        model = Replayed("anthropic", DONE)
        await answer(model, messages, TOOLS)
        return model.bodies[0]

    request = await next_request(version)
    assert (request["container"], types(request)[0][:2]) == ("box", ["compaction", "fallback"])
    assert request == await next_request(7)


async def test_a_caller_that_was_pruned_is_not_named():
    _, end = await decode("anthropic", message(CODE, from_code("t1"), reason="tool_use"))
    history = ui.convert_to_model_messages([user(), end.response_message])
    pruned = ui.prune_messages(history, tool_calls=[{"type": "all", "tools": ["code_execution"]}])
    calls = [anthropic.to_request(each)["messages"][1]["content"][-1] for each in (history, pruned)]
    assert ["caller" in call for call in calls] == [True, False]


@pytest.mark.parametrize("content", ["So far: a.", None])
async def test_a_compaction_goes_back_whole(content):
    start = {
        "type": "compaction",
        "content": None,
        "signature": "s",
        "tool_changes": [{"type": "tool_removal"}],
    }
    delta = {"type": "compaction_delta", "content": content, "encrypted_content": "sealed"}
    said = await said_next(message(block(start, delta), text_block("Next.")))
    assert said[0] == start | {"content": content, "encrypted_content": "sealed"}


async def test_half_a_compaction_does_not_stand_for_the_history():
    events = message(block({"type": "compaction"}, {"type": "compaction_delta", "content": "So"}))[:3]
    _, end = await decode("anthropic", events, on_error=str)
    assert types(request_for("anthropic", [user(), end.response_message])) == [["text"]]


async def test_a_fallback_stays_in_place_without_the_declined_models_thinking_and_calls():
    declined = [thinking("a"), text_block("I"), *SEARCH, CODE, use_block("t1", "f", {})]
    said = await said_next(message(*declined, block(FALLBACK), thinking("b"), text_block("Yes.")))
    assert [each["type"] for each in said] == [
        *["text", "server_tool_use", "web_search_tool_result"],
        *["fallback", "thinking", "text"],
    ]
    assert (said[3], said[4]["signature"]) == (FALLBACK, "b")


async def test_a_call_from_before_a_fallback_does_not_run():
    model = Replayed(
        "anthropic", message(use_block("t1", "f", {}), block(FALLBACK), text_block("Yes.")), DONE
    )
    ran = []
    messages = await answer(model, [user()], {"f": ui.Tool(execute=ran.append)})
    assert (ran, messages[-1]["parts"][1]["state"]) == ([], "output-error")


@pytest.mark.parametrize(
    "ending", [[{"type": "content_block_stop", "incomplete": True}], []], ids=["marked", "open"]
)
async def test_an_incomplete_call_does_not_run_though_its_input_parses(ending):
    model, ran = Replayed("anthropic", message(use_block("t1", "f", {"a": 1})[:-1] + ending), DONE), []
    _, end = await finish(ui.stream_text(model, "hi", tools={"f": ui.Tool(execute=ran.append)}))
    assert (ran, calls_of(end)[0]["state"]) == ([], "output-error")


@pytest.mark.parametrize("again", [SEARCH[0], SEARCH[0][:1], SEARCH[0][:2]], ids=["whole", "start", "half"])
@pytest.mark.parametrize("is_later", [False, True])
async def test_a_hosted_call_that_is_opened_twice_keeps_its_input(again, is_later):
    rest = [again, SEARCH[1], text_block("A.")]
    steps = (
        [message(SEARCH[0], reason="pause_turn"), message(*rest)] if is_later else [message(SEARCH[0], *rest)]
    )
    messages = ui.validate_ui_messages(await answer(Replayed("anthropic", *steps), [user()]))
    [call] = [part for part in messages[-1]["parts"] if "toolCallId" in part]
    assert (call["state"], call["input"]) == ("output-available", {"query": "a"})


DROP = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
STRICT = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("claude-fable-5-1", None, {"type": "adaptive"} | DROP),
        (
            "us.anthropic.claude-opus-6",
            {"type": "adaptive", "display": "omitted"},
            {"type": "adaptive", "display": "omitted"} | DROP,
        ),
        ("claude-fable-5-1", STRICT, STRICT),
        ("claude-opus-5-5", {"type": "disabled"}, {"type": "disabled"}),
        ("claude-opus-5-20260901", None, None),
        ("claude-3-7-sonnet", None, None),
    ],
)
async def test_a_model_that_binds_thinking_is_asked_to_drop_it_and_not_to_fail(name, given, expected):
    model = Replayed("anthropic", message(thinking("a"), text_block("A.")), DONE, name=name, thinking=given)
    await answer(model, [*await answer(model, [user()]), user()])
    assert [body["thinking"] for body in model.bodies] == [given, expected]


def test_the_system_prompts_cache_mark_and_the_last_three_others_are_kept():
    mark = {"providerOptions": {"anthropic": {"cacheControl": {"type": "ephemeral"}}}}
    request = anthropic.to_request(
        [{"role": role, "content": "a", **mark} for role in ["system", *["user"] * 5]]
    )
    blocks = [*request["system"], *request["messages"][0]["content"]]
    assert ["cache_control" in each for each in blocks] == [True, False, False, True, True, True]


async def test_output_is_not_counted_until_the_provider_has_counted_it():
    await finish(stopped := anthropic.from_stream(DONE[:3]), on_error=str)
    assert (stopped.usage.input_tokens, stopped.usage.output_tokens) == (10, None)
