"""A call that a provider ran reaches a later model as it came, as an ordinary call, or not at all."""

import json

import pytest

import uimessage as ui
from chat import assistant, user
from models.chats import HOSTED_OUTPUT, MODELS, chat_with, text
from models.rules import CHECKS
from models.samples import PAGE, RESPONSES, RESULTS, SAMPLES
from models.wire import ALL_MODULES, decode, item, response

X_SEARCH = {
    "type": "custom_tool_call",
    "id": "ctc_1",
    "call_id": "xs_1",
    "name": "x_user_search",
    "input": "{}",
}
SEARCHED = {"type": "web_search_call", "id": "ws_1", "status": "completed"}


def hosted(**fields):
    part = {"type": "tool-look", "toolCallId": "h", "state": "output-available", "input": {"q": "a"}}
    return part | {"providerExecuted": True} | fields


def request(format, *messages, model=""):
    return ALL_MODULES[format].to_request(ui.convert_to_model_messages([user(), *messages]), model=model)


def exchanges(reply):
    """The name, the input and the output of each ordinary call that the reply comes to."""
    messages = request("openai-chat", reply, user())["messages"]
    calls = [call["function"] for each in messages for call in each.get("tool_calls", [])]
    outputs = [each["content"] for each in messages if each["role"] == "tool"]
    return [
        (call["name"], json.loads(call["arguments"]), output)
        for call, output in zip(calls, outputs, strict=True)
    ]


def spoken(sent):
    """All the text in the assistant's role."""
    texts = []
    for entry in sent.get("messages") or sent.get("input") or sent["contents"]:
        if entry.get("role") in ("assistant", "model"):
            content = entry.get("content") or entry.get("parts") or []
            texts += [content] if isinstance(content, str) else [block.get("text", "") for block in content]
    return "".join(texts)


async def test_no_sample_adds_to_the_assistants_words_in_any_format():
    for name, (origin, events) in SAMPLES.items():
        _, end = await decode(origin, events)
        parts = end.response_message["parts"]
        for format, model in MODELS if any(part.get("providerExecuted") for part in parts) else ():
            sent = request(format, end.response_message, user(), model=model)
            CHECKS[format](sent, model)
            said = "".join(part["text"] for part in parts if part["type"] == "text")
            assert "".join(spoken(sent).replace("…", "").split()) == "".join(said.split()), (name, model)


@pytest.mark.parametrize("maker", [model for model in MODELS if model[0] != "openai-chat"], ids="/".join)
async def test_every_model_gets_an_output_once_and_not_as_its_own_words(maker):
    chat = await chat_with([maker] * 4, "hosted", may_stop=False)
    count = json.dumps(chat.messages).count(HOSTED_OUTPUT)
    assert count
    for format, model in MODELS:
        sent = ALL_MODULES[format].to_request(chat.history(user()), model=model)
        assert (json.dumps(sent).count(HOSTED_OUTPUT), HOSTED_OUTPUT in spoken(sent)) == (count, False)


def test_what_the_model_said_after_a_result_follows_it():
    sent = request("openai-chat", assistant(text("Wait."), hosted(output="3"), text("Three.")), user())
    assert [(each["role"], each["content"]) for each in sent["messages"][1:-1]] == [
        ("assistant", "Wait."),
        ("tool", "3"),
        ("assistant", "Three."),
    ]


@pytest.mark.parametrize(
    ("done", "expected"),
    [
        (
            SEARCHED | {"action": {"type": "search", "query": "a", "sources": [{"url": PAGE}]}},
            (
                "web_search",
                {"action": {"type": "search", "query": "a"}},
                f'{{"sources":[{{"url":"{PAGE}"}}]}}',
            ),
        ),
        (
            {"type": "file_search_call", "id": "fs_1", "queries": ["a"], "results": []},
            ("file_search", {"queries": ["a"]}, '{"results":[]}'),
        ),
        (
            {"type": "image_generation_call", "id": "ig_1", "result": "aGk+" * 999, "prompt": "A cat"},
            ("image_generation", {"prompt": "A cat"}, '{"result":"<binary data>"}'),
        ),
        (SEARCHED | {"status": "failed"}, ("web_search", {}, '{"status":"failed"}')),
    ],
    ids=["search", "file search", "image", "failure"],
)
async def test_a_call_has_what_it_was_asked_and_its_result_what_it_found(done, expected):
    _, end = await decode("openai-responses", response(item(done)))
    assert exchanges(end.response_message) == [expected]


@pytest.mark.parametrize(
    "done",
    [
        {"type": "file_search_call", "id": "fs_1", "queries": ["a"], "results": None},
        {"type": "code_interpreter_call", "id": "ci_1", "code": "1", "container_id": "c", "outputs": None},
        SEARCHED | {"status": "searching", "action": {"type": "search", "query": "a"}},
        SEARCHED | {"action": {"type": "search", "query": "a", "sources": []}},
        X_SEARCH,
    ],
    ids=["file search", "code", "searching", "no sources", "search of X"],
)
async def test_a_call_whose_result_was_not_told_is_left_out(done):
    _, end = await decode("openai-responses", response(item(done)))
    assert exchanges(end.response_message) == []
    own = json.dumps(request("openai-responses", end.response_message, user()))
    assert not any(words in own for words in ("function_call", "[]", "failed"))


@pytest.mark.parametrize(
    ("fields", "outputs"),
    [
        ({"state": "output-error", "errorText": '{"b": 1, "a": 2}'}, ['{"a":2,"b":1}']),
        ({"state": "output-error", "errorText": "No."}, ["No."]),
        (
            {"state": "approval-responded", "approval": {"id": "a", "approved": False, "reason": "No."}},
            ["No."],
        ),
        ({"state": "output-error", "errorText": '{"status":"searching"}'}, []),
        ({"state": "input-available"}, []),
        ({"output": {}}, []),
    ],
)
def test_a_failure_is_told_only_if_there_was_one(fields, outputs):
    assert [output for *_, output in exchanges(assistant(hosted(**fields)))] == outputs
    for format, model in MODELS:
        CHECKS[format](request(format, assistant(hosted(**fields)), user(), model=model), model)


async def test_a_file_search_with_its_results_goes_back_as_its_item():
    _, end = await decode("openai-responses", RESPONSES["files"])
    sent = request("openai-responses", end.response_message, user())
    search = {"type": "file_search_call", "id": "fs_1", "status": "completed", "queries": ["a"]}
    assert sent["input"][1] == search | {"results": RESULTS}


@pytest.mark.parametrize(
    "name", ["anthropic/search", "anthropic/code", "google/code", "openai-responses/hosted-shell"]
)
async def test_a_call_that_goes_back_whole_is_no_ordinary_call(name):
    format, events = SAMPLES[name]
    _, end = await decode(format, events)
    sent = json.dumps(request(format, end.response_message, user()))
    assert not any(kind in sent for kind in ('"tool_use"', "functionCall", "function_call"))


def test_an_ordinary_call_has_no_seals_or_blobs_and_one_order_of_keys():
    output = {"z": 1.0, "pages": [{"encryptedContent": "s", "url": "data:image/png;base64," + "AAAA" * 99}]}
    signed = {"google": {"thoughtSignature": "c2VhbGVk"}}
    reply = assistant(hosted(input={"containerId": "c"}, output=output, callProviderMetadata=signed))
    assert exchanges(reply) == [
        ("look", {}, '{"pages":[{"url":"data:image/png;base64,<binary data>"}],"z":1}')
    ]
    assert "c2VhbGVk" not in json.dumps(request("google", reply, user()))


@pytest.mark.parametrize(
    ("output", "sent"), [("ACGT" * 100, None), ("3fa9" * 100, None), ("iVBORw0K" * 50, "<binary data>")]
)
def test_only_base64_is_taken_for_a_blob(output, sent):
    assert exchanges(assistant(hosted(input={}, output=output))) == [("look", {}, sent or output)]


def test_a_long_input_and_output_go_whole():
    reply = assistant(hosted(input={"q": "é " * 9999}, output="🚀" * 9999))
    assert exchanges(reply) == [("look", {"q": "é " * 9999}, "🚀" * 9999)]
