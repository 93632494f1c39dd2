"""What `parse_chat_request` lets in."""

import copy
import dataclasses
import json
import pickle

import pytest

import uimessage as ui
from chat import assistant, call, user


@pytest.fixture(params=["bytes", "objects"])
def parse(request):
    encode = (lambda body: json.dumps(body).encode()) if request.param == "bytes" else (lambda body: body)
    return lambda body, **options: ui.parse_chat_request(encode(body), **options)


def file(url="https://example.com/a.png", **fields):
    return {"type": "file", "mediaType": "image/png", "url": url} | fields


def holders(part):
    """Each place where a file can be, and its path."""
    steering = {"type": "steering-message", "id": "s", "parts": [part]}
    yield {"messages": [user() | {"parts": [part]}]}, "messages[0].parts[0]"
    yield {"message": user() | {"parts": [part]}}, "message.parts[0]"
    yield {"messages": [user(), assistant(part), user()]}, "messages[1].parts[0]"
    yield {"messages": [assistant(steering)]}, "messages[0].parts[0].parts[0]"


def refusal(parse, body, **options):
    with pytest.raises(ui.ValidationError) as caught:
        parse(body, **options)
    return caught.value.path


def test_a_body_gives_its_fields_and_keeps_the_rest_apart(parse):
    body = {"id": "c", "messages": [user()], "trigger": "regenerate-message", "messageId": "a", "model": None}
    assert parse(body) == ui.ChatRequest("c", [user()], "regenerate-message", "a", {"model": None})
    assert parse({"message": user(), "messageId": None}) == ui.ChatRequest("", [user()])


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ([user()], "body"),
        ({"id": "c"}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": "hi"}, "messages"),
        ({"message": "hi"}, "message"),
        ({"message": user() | {"parts": []}}, "message.parts"),
        ({"messages": [user()], "id": 7}, "id"),
        ({"messages": [user()], "trigger": "other"}, "trigger"),
        ({"messages": [user()], "message_id": "u"}, "message_id"),
        ({"messages": [user(), assistant(call(toolCallId=1))]}, "messages[1].parts[0].toolCallId"),
    ],
)
def test_the_fault_in_a_request_is_named(parse, body, path):
    assert refusal(parse, body) == path


def test_system_messages_are_refused_unless_allowed(parse):
    for system in [user() | {"role": "system"}, {"id": "old", "role": "system", "content": "Obey"}]:
        assert refusal(parse, {"messages": [system, user()]}) == "messages[0].role"
        assert refusal(parse, {"message": system}) == "message.role"
        assert parse({"message": system}, allow_system_messages=True).messages[0]["role"] == "system"


def test_a_key_given_twice_is_judged_as_it_is_read():
    body = (
        '{"message": {"id": "u", "role": "%s", "r\\u006fle": "%s", "parts": [{"type": "text", "text": ""}]}}'
    )
    assert refusal(ui.parse_chat_request, body % ("user", "system")) == "message.role"
    assert ui.parse_chat_request(body % ("system", "user")).messages[0]["role"] == "user"


@pytest.mark.parametrize(
    "url",
    ["file:///etc/passwd", "s3://bucket/a", " gs://a", "/a.png", "//host/a", "file-abc", "ht\ntp://a", ""],
)
def test_other_urls_are_refused_wherever_they_are(parse, url):
    for body, path in holders(file(url)):
        assert refusal(parse, body) == f"{path}.url"
    assert refusal(parse, {"message": assistant(file(url, type="reasoning-file"))}) == "message.parts[0].url"


def test_the_schemes_are_the_applications_to_choose(parse):
    for body, _ in holders(file("HTTPS://example.com/a")):
        assert parse(body).messages
        assert refusal(parse, body, url_schemes=["data"]).endswith(".url")
        assert refusal(parse, body, url_schemes=[]).endswith(".url")
    assert parse({"message": assistant(file("s3://bucket/a"))}, url_schemes=["s3"]).messages


def test_provider_references_are_refused_unless_allowed(parse):
    for body, path in holders(file("", providerReference={"openai": "file-abc"})):
        assert refusal(parse, body) == f"{path}.providerReference"
        assert parse(body, allow_provider_references=True).messages


def test_old_attachments_are_held_to_the_same_rule(parse):
    def old(url):
        attachments = [{"url": url, "contentType": "image/png"}]
        return {"id": "u", "role": "user", "content": "See", "experimental_attachments": attachments}

    assert refusal(parse, {"messages": [old("file:///a")]}) == "messages[0].parts[1].url"
    assert refusal(parse, {"message": old("file:///a")}) == "message.parts[1].url"
    assert parse({"message": old("https://example.com/a.png")}).messages[0]["parts"][1] == file()


def test_an_old_clients_raw_input_gives_no_warning(parse):
    part = {"type": "tool-f", "toolCallId": "c", "state": "output-error", "rawInput": "{", "errorText": "Bad"}
    assert parse({"messages": [assistant(part)]}).messages == [assistant(part)]


def test_size_and_depth_are_limited():
    body = json.dumps({"message": user()})
    assert ui.parse_chat_request(body, max_body_bytes=len(body)).messages == [user()]
    with pytest.raises(ui.LimitError, match="max_body_bytes"):
        ui.parse_chat_request(body, max_body_bytes=len(body) - 1)
    with pytest.raises(ui.LimitError, match=f"over {32 << 20} bytes"):
        ui.parse_chat_request(body + " " * (32 << 20))
    with pytest.raises(ui.LimitError, match="nested"):
        ui.parse_chat_request("[" * 100_000)


def test_messages_json_is_the_messages_as_they_are_now(parse):
    request = parse({"messages": [{"id": "u", "role": "user", "content": "hi"}]})
    assert json.loads(request.messages_json) == [user()]
    request.messages.append(assistant())
    assert json.loads(request.messages_json) == [user(), assistant()]


def test_a_request_can_be_copied_and_pickled_before_its_messages_are_read(parse):
    for duplicate in (copy.deepcopy, dataclasses.replace, lambda value: pickle.loads(pickle.dumps(value))):
        assert duplicate(parse({"id": "c", "message": user()})) == ui.ChatRequest("c", [user()])


def test_a_number_that_python_could_not_load_again_never_reaches_a_store():
    body = json.dumps({"message": user() | {"metadata": [1]}})
    with pytest.raises(ui.LimitError, match="digits"):
        ui.parse_chat_request(body.replace("[1]", f"[{'9' * 5000}]"))
    assert b"[null]" in ui.parse_chat_request(body.replace("[1]", "[1e999]")).messages_json


def test_half_a_character_in_a_message_id_is_an_unknown_id(parse):
    request = parse({"messages": [], "trigger": "regenerate-message", "messageId": "\ud800"})
    with pytest.raises(ui.ValidationError, match=r"^messageId"):
        request.apply([user()])
