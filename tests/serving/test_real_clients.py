"""What the real chat clients show is what the server saves."""

import json
import signal

import pytest

import uimessage as ui
from chat import text_of
from processes import eventually
from serving.servers import serve

pytestmark = [pytest.mark.packages, pytest.mark.node]


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder) as server:
        yield server


class Browser:
    def __init__(self, node, server, id, version):
        self.node, self.server, self.id, self.version = node, server, id, version

    def do(self, command, **options):
        print(json.dumps({"command": command, **options}), file=self.node.stdin, flush=True)
        state = json.loads(self.node.stdout.readline())
        self.messages, self.error, self.tool_calls = state["messages"], state["error"], state["toolCalls"]

    def open(self, path="/chat", body="whole", messages=(), **options):
        api = self.server.url + path
        self.do("open", version=self.version, api=api, id=self.id, messages=messages, body=body, **options)

    def saved(self):
        return self.server.saves(self.id)[-1]["messages"]

    def finish(self):
        self.do("settle")
        assert self.error is None
        assert self.messages == self.saved()

    def say(self, text, **options):
        self.do("send", message={"text": text, **options})
        self.finish()

    def go_on(self):
        self.server.open_gate(self.id)
        self.do("send", message=None)
        self.finish()

    def stop_at(self, text):
        saves = len(self.server.saves(self.id))
        self.do("until", text=text)
        self.do("stop")
        eventually(lambda: len(self.server.saves(self.id)) > saves)

    def texts(self):
        return [text_of(message) for message in self.messages]

    def call(self):
        return next(part for part in self.messages[1]["parts"] if part.get("toolCallId") == "c")


@pytest.fixture(params=[5, 6, 7])
def browser(request, node, server, id):
    return Browser(node, server, id, request.param)


every_body = pytest.mark.parametrize("body", ["whole", "last", "bare"])
with_approvals = pytest.mark.parametrize("browser", [6, 7], indirect=True)


@every_body
def test_every_kind_of_reply_and_then_edits_and_regenerates(browser, body):
    browser.open(body=body)
    for text in ["one", "rich", "merge", "two"]:
        browser.say(text)
    assert len(browser.messages[3]["parts"]) == 8
    assert browser.texts()[5:] == ["abcxyz", "two", "7: two"]

    replaced = browser.messages[-1]["id"]
    browser.do("regenerate")
    browser.finish()
    assert len(browser.messages) == 8
    assert browser.messages[-1]["id"] != replaced

    browser.do("regenerate", messageId=browser.messages[5]["id"])
    if body == "bare":  # With no `messageId` this looks like a late duplicate, which must erase nothing.
        browser.do("settle")
        assert ("reload" in browser.error, len(browser.saved())) == (True, 8)
    else:
        browser.finish()
        assert len(browser.messages) == 6

    browser.say("edited", messageId=browser.messages[2]["id"])
    assert browser.texts() == ["one", "1: one", "edited", "3: edited"]

    if body != "bare":
        browser.do("regenerate", messageId=browser.messages[0]["id"])
        browser.finish()
        assert browser.texts() == ["one", "1: one"]


@every_body
@pytest.mark.parametrize(
    "result", [{"output": {"city": "Oslo"}}, {"state": "output-error", "errorText": "No"}]
)
def test_a_browsers_tool_result_continues_the_reply(browser, body, result):
    browser.open(body=body)
    browser.say("ask")
    browser.do("output", tool="locate", toolCallId="c", **result)
    browser.go_on()
    assert len(browser.messages) == 2
    assert browser.call().items() >= result.items()


def test_chunks_that_older_clients_fail_on_are_kept_from_them(browser):
    browser.open()
    browser.say("modern")
    assert (browser.texts()[1], len(browser.messages[1]["parts"])) == ("ab", 5 if browser.version == 7 else 3)
    sealed = {"type": "custom", "kind": "a.c", "providerOptions": {"a": {"id": 1}}}
    assert sealed in ui.convert_to_model_messages(browser.messages)[1]["content"]


def test_a_tool_result_that_comes_with_the_next_question_is_kept(browser):
    browser.open()
    browser.say("ask")
    browser.do("output", tool="locate", toolCallId="c", output="Oslo")
    browser.say("next")
    assert browser.call()["output"] == "Oslo"


@with_approvals
@every_body
@pytest.mark.parametrize(("approved", "state"), [(True, "output-available"), (False, "output-denied")])
def test_a_decision_continues_the_reply(browser, body, approved, state):
    browser.open(body=body)
    browser.say("approve")
    browser.do("decide", id="ok?", approved=approved, reason="Because")
    browser.go_on()
    assert browser.call()["state"] == state
    browser.say("next")


@every_body
def test_stop_saves_what_was_shown_and_the_chat_goes_on(browser, body):
    browser.open(body=body)
    browser.do("send", message={"text": "slow"})
    browser.stop_at("before")
    assert browser.messages == browser.saved()
    browser.say("next")
    assert browser.texts() == ["slow", "before", "next", "3: next"]


def test_an_error_saves_what_was_shown_and_can_be_retried(browser):
    browser.open()
    for attempt, (command, options) in enumerate(
        [("send", {"message": {"text": "fail"}}), ("regenerate", {})]
    ):
        browser.do(command, **options)
        browser.do("settle")
        eventually(lambda: len(browser.server.saves(browser.id)) > attempt)  # noqa: B023
        assert (browser.error, browser.texts()) == ("It failed.", ["fail", "so far"])
        assert browser.messages == browser.saved()
    browser.say("next")


def test_a_reply_that_the_browser_never_saw_does_not_block_an_edit(browser):
    browser.open()
    browser.do("send", message={"text": "fail at once"})
    browser.do("settle")
    eventually(lambda: browser.server.saves(browser.id))
    assert (browser.error, len(browser.messages), len(browser.saved())) == ("It failed.", 1, 2)
    browser.say("edited", messageId=browser.messages[0]["id"])


@pytest.mark.parametrize("retry", ["regenerate", "send", "edit", "another"])
def test_a_request_that_never_arrived_can_be_followed_up(browser, retry):
    browser.open()
    browser.say("one")
    browser.do("offline", value=True)
    browser.do("send", message={"text": "lost"})
    browser.do("settle")
    assert browser.error == "fetch failed"
    browser.do("offline", value=False)
    if retry == "edit":
        browser.say("found", messageId=browser.messages[-1]["id"])
    elif retry == "another":
        browser.say("found")
    else:
        browser.do(retry)
        browser.finish()
    assert len(browser.messages) == (5 if retry == "another" else 4)


def reload_at(browser, text, stored):
    browser.do("until", text=text)
    browser.do("stop")
    browser.open("/resumable", messages=stored)
    browser.do("resume")
    browser.do("until", text=text)
    browser.server.open_gate(browser.id)
    browser.do("settle")
    assert browser.error is None


def test_a_reload_resumes_the_reply_and_then_finds_nothing_to_resume(browser):
    browser.open("/resumable")
    browser.do("send", message={"text": "slow"})
    browser.do("until", text="before")
    reload_at(browser, "before", browser.messages[:1])
    browser.finish()
    assert browser.texts() == ["slow", "before after"]
    browser.do("resume")
    browser.finish()


def test_a_reload_resumes_a_continuation_and_runs_no_tool_twice(browser):
    browser.open("/resumable")
    browser.say("ask")
    browser.do("output", tool="locate", toolCallId="c", output="Oslo")
    browser.do("send", message=None)
    reload_at(browser, "before", browser.saved())
    browser.finish()
    assert (len(browser.messages[1]["parts"]), browser.tool_calls) == (12, [])


def test_a_resumed_call_keeps_its_provider_metadata(browser):
    browser.open("/resumable")
    browser.say("ask signed")
    browser.do("output", tool="locate", toolCallId="c", output="Oslo")
    browser.do("send", message=None)
    reload_at(browser, "before", browser.saved())
    assert browser.call().items() >= browser.saved()[1]["parts"][0].items()
    assert "callProviderMetadata" in browser.call()
    assert (browser.call().get("providerExecuted", False), browser.tool_calls) == (False, [])


@with_approvals
@pytest.mark.parametrize("approved", [True, False])
def test_a_reload_resumes_the_reply_to_a_decision(browser, approved):
    browser.open("/resumable")
    browser.say("approve")
    browser.do("decide", id="ok?", approved=approved, reason="Because")
    browser.do("send", message=None)
    reload_at(browser, "before", browser.saved())
    expected = browser.saved()
    if browser.version == 6:
        # No chunk can tell client 6 of a decision.
        call = expected[1]["parts"][9]
        del call["approval"]
        call.update({} if approved else {"state": "output-error", "errorText": "Because"})
    assert browser.messages == expected
    browser.do("send", message={"text": "next"})
    browser.do("settle")
    assert (browser.error, browser.texts()[-1]) == (None, "3: next")


def test_the_stop_route_ends_a_resumable_reply(browser):
    browser.open("/resumable")
    browser.do("send", message={"text": "slow"})
    browser.do("until", text="before")
    assert browser.server.http.post(f"/resumable/{browser.id}/stop").json() is True
    browser.finish()
    browser.say("next")


@pytest.mark.parametrize("version", [6, 7])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_one_approval_across_a_deploy_runs_its_tool_once(node, tmp_path, version, ending):
    with serve(tmp_path, GRACE=0.1, NO_HOOK=1) as server:
        (browser := Browser(node, server, "c", version)).open("/refund", automatic=True)
        browser.do("send", message={"text": "Refund me."})
        browser.do("settle")
        browser.do("decide", id=browser.messages[-1]["parts"][-1]["approval"]["id"], approved=True)
        eventually((tmp_path / "refunds").exists)
        server.process.send_signal(ending)
        server.process.wait(60)
        browser.do("idle")
    assert browser.error
    with serve(tmp_path, port=server.port):
        browser.do("send", message=None)
        browser.do("settle")
    [call] = [part for part in browser.messages[-1]["parts"] if "toolCallId" in part]
    assert ((tmp_path / "refunds").read_text(), "may have run" in call["errorText"]) == ("refund\n", True)
    assert (browser.error, browser.texts()[-1]) == (None, "Please check.")
