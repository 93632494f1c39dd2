"""What would vanish makes a bad record or is counted, and a fault is named where it was stored."""

import asyncio
import json
from pathlib import Path

import pytest

import uimessage as ui
from bulk.transcripts import BAD, fault_of, lines, parsed, record, run, text, through
from chat import CLOSE, OPEN, assistant, call, delta, to_sse, user
from uimessage import bulk

STEP = {"type": "step-start"}
THOUGHT = {"type": "reasoning", "text": "Hm."}
PDF = {"type": "file", "mediaType": "application/pdf", "url": "data:application/pdf;base64,JVBERi0xLjQK"}
ZIP = {"type": "file", "mediaType": "application/zip", "url": "https://example.com/a.zip"}
FAILED = {"type": "tool-f", "toolCallId": "c", "state": "output-error", "input": {}, "errorText": "card 4242"}


def asking(*parts):
    return user() | {"parts": list(parts)}


@pytest.mark.parametrize(
    "key",
    [
        *("chatId", "chat_id", "ConversationID", "threadId", "session_id", "conversation_uuid"),
        *("chat_session_id", "dialog-id", "thread", "conversation", "room_id", "user_id"),
    ],
)
def test_rows_of_two_chats_are_not_one_chat(key):
    fault = fault_of(bulk.convert, [user() | {key: 1}, user() | {key: "1"}, user() | {key: 2}])
    assert (fault.path, fault.reason.split("; ")[1]) == (f"messages[2].{key}", f"use --group-by {key}")


@pytest.mark.parametrize(
    "chat",
    [
        [user() | {"userId": 1}, assistant(text("a")) | {"userId": "bot"}],
        [user() | {"channel": "analysis"}, user() | {"channel": "final"}],
        {"messages": [user() | {"userId": 1}, user() | {"userId": 2}]},
    ],
    ids=["a-bot", "kinds-of-text", "people-in-one-record"],
)
def test_keys_that_differ_within_one_chat_are_no_fault(chat):
    assert through(bulk.upgrade, chat)[0] == [chat]


def test_what_the_parts_of_an_old_message_lack_is_counted():
    kept, lost = (
        {"state": "result", "toolCallId": id, "toolName": "f", "args": {}, "result": 1} for id in "ab"
    )
    parts = [{"type": "tool-invocation", "toolInvocation": kept}, {"type": "reasoning", "reasoning": "Hm."}]
    old = {"id": "a", "role": "assistant", "parts": parts, "toolInvocations": [kept], "reasoning": "Hm."}
    assert through(bulk.upgrade, [old])[1].left_out == {}
    assert through(bulk.upgrade, [old | {"toolInvocations": [kept, lost], "reasoning": "So."}])[
        1
    ].left_out == {
        "`toolInvocations` that the parts beside them lack": 1,
        "`reasoning` texts that the parts beside them lack": 1,
    }


@pytest.mark.parametrize(
    ("content", "lost"), [("a", 0), ("ab", 0), ("a\nb", 0), ("ab and more", 1), ("c", 1)]
)
def test_content_that_says_more_than_the_parts_is_counted(content, lost):
    report = through(bulk.convert, [asking(text("a"), text("b")) | {"content": content}])[1]
    assert sum(report.left_out.values()) == lost


def test_rows_that_wrap_the_messages_of_two_users_are_not_one_chat():
    rows = [{"user_id": id, "message": user()} for id in (1, 2)]
    assert fault_of(bulk.convert, rows).path == "messages[1].user_id"


def test_the_keys_of_a_message_that_became_a_step_are_counted():
    said = {"role": "assistant", "content": "a", "annotations": [{"type": "url_citation"}]}
    report = through(bulk.upgrade, [said, said], from_="openai-chat")[1]
    assert report.left_out == {"`annotations` keys of messages that became steps of one reply": 1}


def test_a_chat_that_says_it_is_one_may_have_several_sessions():
    chat = {"id": 1, "messages": [user() | {"sessionId": 1}, user() | {"sessionId": 2}]}
    assert through(bulk.upgrade, chat)[0] == [chat]


@pytest.mark.parametrize(
    ("message", "path", "kind"),
    [
        (asking(text("a"), {"type": "image"}), "parts[1].type", "parts of the unknown type `image`"),
        (asking(text("a"), call()), "parts[1].type", "`tool-f` parts of user messages"),
        (asking(text("a"), PDF) | {"role": "system"}, "parts[1].type", "`file` parts of system messages"),
        (user() | {"attachments": [{"id": 7}]}, "attachments[0].url", "attachments with no URL"),
        (user() | {"tool_calls": [{}]}, "tool_calls", "`tool_calls` keys of messages"),
        ({"role": "user", "content": "a", "images": ["AA"]}, "images", "`images` keys of messages"),
        (user() | {"attachments": {"url": "a:b"}}, "attachments", "`attachments` keys of messages"),
        (asking() | {"text": "a"}, "text", "`text` keys of messages"),
        ({"role": "user", "content": "", "body": "a"}, "body", "`body` keys of messages"),
    ],
    ids=range(9),
)
def test_content_with_no_place_is_a_bad_record_unless_it_may_be_skipped(message, path, kind):
    assert fault_of(bulk.convert, [message]).path == f"messages[0].{path}"
    assert through(bulk.convert, [message], skip_unknown_parts=True)[1].left_out == {kind: 1}


@pytest.mark.parametrize(
    ("message", "origin"),
    [
        ({"role": "tool", "tool_call_id": "c", "content": "3"}, "openai-chat"),
        ({"role": "user", "content": [{"type": "image_url"}]}, "openai-chat"),
        ({"role": "assistant", "parts": [], "content": [{"type": "tool_use"}]}, "anthropic"),
        ({"role": "assistant", "content": [{"type": "tool-call"}]}, "model"),
        ({"role": "assistant", "content": '[{"type": "tool-call"}]'}, "model"),
    ],
)
def test_another_format_is_named_with_its_option(message, origin):
    assert fault_of(bulk.upgrade, [message]).reason.endswith(f"--from {origin}")


def test_content_under_a_messages_own_keys_is_counted():
    chat = [user() | {"content": "hi", "chatId": 1, "notes": []}, user() | {"content": "else", "notes": [1]}]
    assert through(bulk.convert, chat)[1].left_out == {
        "`content` texts that the parts beside them lack": 1,
        "`notes` keys of messages": 1,
    }


def test_attachments_become_files_once():
    attached = [{"url": PDF["url"]}, {"url": ZIP["url"], "name": "a.zip", "contentType": ZIP["mediaType"]}]
    [[upgraded]], _ = through(bulk.upgrade, [asking(PDF) | {"attachments": json.dumps(attached)}])
    assert upgraded == asking(PDF, ZIP | {"filename": "a.zip"})


def test_what_no_model_sees_is_counted_for_good_records_only():
    source = {"type": "source-url", "sourceId": "s", "url": "https://example.com"}
    data = [{"type": "data-map", "data": 1}, {"type": "data-note", "data": 2}]
    chat = [user(), assistant(source, *data, call(state="input-streaming", output=None), text("Hi"))]
    _, report = through(bulk.convert, chat, chat + BAD["messages"], rejects="rejects")
    counts = {"sources": 1, "`data-map` parts": 1, "tool calls with no result": 1}
    assert report.left_out == counts | {"`data-note` parts": 1}
    shown = through(
        bulk.convert, chat, convert_data_part=lambda part: text("2") if part["data"] == 2 else None
    )
    assert shown[1].left_out == counts


def test_an_old_clients_custom_part_is_converted_and_not_counted_as_left_out():
    sealed = {"kind": "a.b", "providerMetadata": {"a": {"id": 1}}}
    records, report = through(
        bulk.convert, [user(), assistant({"type": "data-uimessage-custom", "data": sealed})]
    )
    assert records == through(bulk.convert, [user(), assistant({"type": "custom"} | sealed)])[0]
    assert not report.left_out


def test_what_a_providers_format_drops_or_needs_is_counted_and_printed():
    hosted = call(toolCallId="h", providerExecuted=True, output={})
    stopped = call(state="input-available", output=None)
    chat = [user(), assistant(STEP, THOUGHT, hosted, text("Hi"), stopped), asking(PDF)]
    result = run("convert", "--to", "openai-chat", input=lines([chat]))
    assert result.stderr.splitlines()[:-1] == [
        "Left out 1: calls of a provider's own tools that the format does not take",
        "Left out 1: reasoning parts that the format does not take",
        "Invented 1: results for tool calls that had none",
    ]


def test_what_a_providers_format_keeps_is_not_counted():
    signed = THOUGHT | {"providerMetadata": {"anthropic": {"signature": "s"}}}
    chat = [asking(PDF), assistant(STEP, signed, call(), STEP, text("Hi")), user()]
    for options in {"to": "anthropic"}, {"to": "openai-chat", "dialect": "deepseek"}:
        _, report = through(bulk.convert, chat, **options)
        assert (report.left_out, report.invented) == ({}, {})


@pytest.mark.parametrize("to", ["openai-chat", "openai-responses", "anthropic", "google", "bedrock"])
def test_an_earlier_file_that_becomes_a_note_is_counted_and_one_that_is_sent_is_not(to):
    chat = [
        asking(PDF, ZIP | {"mediaType": "application/x-unknown", "url": "data:;base64,AAEC"}),
        assistant(text("Hi")),
        user(),
    ]
    [sent], report = through(bulk.convert, chat, to=to)
    assert "JVBERi0xLjQK" in json.dumps(sent)
    assert report.left_out == (
        {} if "AAEC" in json.dumps(sent) else {"files that the format does not take": 1}
    )


def test_placeholders_for_missing_and_empty_messages_are_counted():
    chat = [assistant(text("Hello")), user(" "), assistant(text("…")), user()]
    assert through(bulk.convert, chat, to="anthropic")[1].invented == {
        "placeholder texts that the format needs": 2
    }


def test_an_answer_gets_a_step_of_its_own_after_its_results():
    chat = [user(), assistant(text("Checking."), call(), call(toolCallId="d"), text("Two."))]
    [sent], report = through(bulk.convert, chat, to="openai-chat")
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "tool", "assistant"]
    assert report.invented == {"starts of steps": 1}


def test_an_upgrade_makes_ids_that_differ_and_stay_the_same_on_a_second_run():
    chats = [
        [{"role": "user", "content": words}, {"id": 7, "role": "user", "content": "x"}] for words in "ab"
    ]
    upgraded, report = through(bulk.upgrade, *chats)
    assert (len({chat[0]["id"] for chat in upgraded}), upgraded[0][1]["id"]) == (2, "7")
    assert report.invented == {"message ids": 2}
    assert through(bulk.upgrade, *chats)[0] == through(bulk.upgrade, *upgraded)[0] == upgraded


OLD_THOUGHT = {"type": "reasoning", "details": [text("a"), text("b")]}


@pytest.mark.parametrize(
    ("chat", "options", "path"),
    [
        (
            [user(), assistant(STEP, call(), STEP, text("a")), asking(STEP, ZIP)],
            {"to": "anthropic"},
            "[2].parts[1]",
        ),
        ([assistant(OLD_THOUGHT, text(7))], {}, "[0].parts[1].text"),
        ([user(), assistant(), user(), assistant(text(7))], {"last_turns": 1}, "[3].parts[0].text"),
        ([assistant(THOUGHT, {"type": "text"})], {"drop_reasoning": True}, "[0].parts[1].text"),
        ([user() | {"parts": json.dumps([text("a"), text(7)])}], {}, "[0].parts[1].text"),
        ([user(), user() | {"parts": "[{"}], {}, "[1].parts"),
        ([{"role": "user", "content": {"format": 2, "parts": [text(7)]}}], {}, "[0].content.parts[0].text"),
        (
            [{"role": "tool", "tool_call_id": "c", "content": ""}],
            {"from_": "openai-chat"},
            "[0].tool_call_id",
        ),
    ],
    ids=range(8),
)
def test_a_fault_is_named_where_it_was_stored(chat, options, path):
    assert fault_of(bulk.convert, chat, **options).path.startswith(f"messages{path}")


def test_parts_and_turns_are_dropped_and_counted():
    system = user("Be brief.") | {"role": "system"}
    chat = [system, user("1"), assistant(text("a")), asking(PDF), user("2"), assistant(THOUGHT, text("b"))]
    [kept], report = through(bulk.upgrade, chat, drop_reasoning=True, drop_files=True, last_turns=1)
    assert kept == [system, user("2"), assistant(text("b"))]
    assert report.left_out == {
        "messages of earlier turns": 2,
        "files": 1,
        "reasoning parts": 1,
        "messages that had no part left": 1,
    }
    assert through(bulk.upgrade, chat, last_turns=2)[0] == [chat]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_record_hook_sees_current_messages_and_may_change_or_leave_out_the_record(is_async):
    def edit(record):
        record["messages"][0]["parts"][0]["text"] += "!"
        return record if record.pop("consent") else None

    async def edit_later(record):
        await asyncio.sleep(0)
        return edit(record)

    chats = [{"consent": flag, "messages": [{"id": "u", "role": "user", "content": "hi"}]} for flag in (0, 1)]
    written, report = through(bulk.upgrade, *chats, record=edit_later if is_async else edit)
    assert (written, report.left_out) == ([{"messages": [user("hi!")]}], {"records, by the record hook": 1})


def test_a_record_hook_that_fails_or_returns_no_chat_makes_a_bad_record():
    assert (
        "the record hook raised KeyError" in fault_of(bulk.convert, record(0), record=lambda r: r["x"]).reason
    )
    assert "what the record hook returned" in fault_of(bulk.convert, record(0), record=lambda _: True).reason


@pytest.mark.parametrize(
    ("hook", "shown"),
    [
        (lambda result: {"type": "text", "value": str(result.output).replace("4242", "****")}, "card ****"),
        (lambda result: {"type": "json", "value": {"all": result.output}}, "card 4242"),
        (lambda result: {"type": "json", "value": result.output["rows"]}, "The tool failed."),
    ],
    ids=["masks", "lets it through", "cannot read it"],
)
def test_an_error_shows_no_more_than_its_tools_hook_lets_through(hook, shown):
    [sent], _ = through(bulk.convert, [assistant(FAILED)], tools={"f": ui.Tool(to_model_output=hook)})
    assert sent[1]["content"][0]["output"] == {"type": "error-text", "value": shown}


def test_a_hook_that_is_never_called_is_named():
    tools = dict.fromkeys(["f", "misspelt"], ui.Tool(to_model_output=lambda _: []))
    [note] = through(bulk.convert, record(0), tools=tools)[1].notes
    assert note.startswith("to_model_output of `misspelt` was never called")


def test_async_hooks_of_one_thread_share_an_event_loop_that_is_closed_afterwards():
    loops = set()

    async def hook(_):
        loops.add(asyncio.get_running_loop())
        return []

    through(bulk.convert, *[record(0)] * 9, tools={"f": ui.Tool(to_model_output=hook)}, jobs=1)
    assert [loop.is_closed() for loop in loops] == [True]


def test_stats_counts_what_the_good_records_hold():
    Path("in").write_bytes(lines([record(0), [user(), assistant(FAILED, {"type": "odd"})], [{"parts": []}]]))
    assert json.loads(run("stats", "in", "--json").stdout) == {
        "records": 2,
        "rejected": 1,
        "messages": 4,
        "roles": {"assistant": 2, "user": 2},
        "parts": {"text": 3, "tool-*": 2, "odd": 1},
        "tools": {"f": 2},
        "states": {"output-available": 1, "output-error": 1},
        "errors": {"f: card 4242": 1},
        "faults": {"messages[].role: missing; expected one of system, user, assistant": 1},
    }
    assert "\ntools\n  2  f\n" in run("stats", "in").stdout.decode()


def test_a_copy_of_a_text_does_not_outlive_its_redaction():
    def redact(record):
        record[0]["parts"][0]["text"] = "[hidden]"
        return record

    message = assistant(text("kim@example.org") | {"state": "done"}) | {"content": "kim@example.org"}
    written, report = through(bulk.upgrade, [message], record=redact)
    assert ("kim@" in json.dumps(written), report.left_out) == (False, {})


def test_a_text_is_counted_as_left_out_only_if_the_output_lacks_it():
    message = assistant(text("a") | {"state": "done"}) | {"content": "more"}
    written, report = through(bulk.upgrade, [message])
    assert (written, report.left_out) == ([[message]], {})
    report = through(bulk.convert, [message], record=lambda record: record)[1]
    assert report.left_out == {"`content` texts that the parts beside them lack": 1}


def test_a_hook_that_returns_nothing_empties_no_output_unless_that_is_allowed():
    Path("out").write_text("old")
    assert "--allow-empty" in fault_of(bulk.upgrade, record(0), record=lambda _: None).reason
    assert Path("out").read_text() == "old"
    assert through(bulk.upgrade, record(0), record=lambda _: None, allow_empty=True)[0] == []
    assert "1 rejected" in fault_of(bulk.upgrade, BAD, rejects="bad", allow_empty=True).reason


@pytest.mark.parametrize("command", ["convert", "validate", "stats", "assemble"])
def test_a_quiet_night_is_no_failure_if_that_is_allowed(command):
    assert (run(command).returncode, run(command, "--allow-empty").returncode) == (1, 0)


def test_assembled_replies_can_be_converted():
    assembled = run("assemble", input=to_sse(OPEN, delta("Hi"), CLOSE)).stdout
    [[reply]] = parsed(run("convert", input=assembled).stdout)
    assert reply == {"role": "assistant", "content": [text("Hi")]}


@pytest.mark.parametrize("inputs", [[record(0)], record(0), 7, None])
def test_chats_in_place_of_a_path_are_explained(inputs):
    with pytest.raises(TypeError, match="expected the path of a file"):
        bulk.convert(inputs, "out")
