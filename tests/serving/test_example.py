"""examples/chat in headless Chromium. With SCREENSHOT=docs/chat.png, it also takes that picture."""

import json
import os
import re
import shutil
import signal
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from chat import text_of, to_sse
from processes import ROOT, free_port, running

pytestmark = [pytest.mark.packages, pytest.mark.browser]

FLAGS = "gpu quic background-networking component-update sync"
UNSET = dict.fromkeys(
    ["OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "CHAT_MODEL", "CHAT_TOOLS"], ""
)
expect.set_options(timeout=60_000)


@contextmanager
def example(folder, port, **environment):
    command = [sys.executable, ROOT / "examples/chat", "--port", port]
    settings = UNSET | {"CHAT_DB": folder / "chats.db"} | environment
    with running(command, port, folder / f"{port}.log", **settings) as process:
        yield process


@pytest.fixture(scope="module")
def url(folder):
    with example(folder, port := free_port()):
        yield f"http://127.0.0.1:{port}"
    assert "Traceback" not in (folder / f"{port}.log").read_text()


@pytest.fixture(scope="module")
def provided(tmp_path_factory):
    """The example on a provider that gives the next of `replies`, each a list of deltas; `None` hangs up.

    A `str` is a refusal, and an `Event` is silence until it is set.
    """
    requests, replies = [], []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            if isinstance(replies[0], str):
                self.send_response(401)
                self.end_headers()
                self.wfile.write(json.dumps({"error": {"message": replies.pop(0)}}).encode())
                return
            if isinstance(replies[0], threading.Event):
                replies.pop(0).wait(60)
                return
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for delta in (reply := replies.pop(0)):
                if delta is None:
                    return
                self.wfile.write(to_sse({"choices": [{"delta": delta}]}, done=False))
            reason = "tool_calls" if "tool_calls" in reply[-1] else "stop"
            self.wfile.write(to_sse({"choices": [{"delta": {}, "finish_reason": reason}]}))

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        settings = {"OPENAI_BASE_URL": f"http://127.0.0.1:{provider.server_port}", "CHAT_MODEL": "small"}
        with example(
            tmp_path_factory.mktemp("provided"), port := free_port(), NO_PROXY="127.0.0.1", **settings
        ):
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", requests=requests, replies=replies)
        provider.shutdown()


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or pytest.fail("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in FLAGS.split())]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(chromium, url):
    errors = []
    with chromium.new_context(viewport={"width": 900, "height": 620}, device_scale_factor=1.5) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        page = context.new_page()
        page.goto(url)
        yield page
        assert page.get_by_role("alert").all_inner_texts() == errors == []


def second_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    return tab


def tab_left_at_an_approval(page):
    """A second tab that still asks about an email which the page has approved."""
    say(page, "email")
    settled(page, "Approve")
    old = second_tab(page)
    settled(old, "Approve")
    press(page, "Approve")
    settled(page, "It is sent.")
    return old


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def idle(page):
    expect(page.get_by_role("log")).to_have_attribute("aria-busy", "false")


def shown(page):
    idle(page)
    return page.locator("article").all_inner_texts()


def stored(page):
    return page.request.get(api(page)).json()["messages"]


def offline(page, pattern="**/api/**"):
    page.route(pattern, lambda route: route.abort())


def say(page, text):
    idle(page)
    page.get_by_label("Message").fill(text)
    press(page, "Send")


def reply(page):
    return page.locator("article.assistant").last


def settled(page, text):
    expect(reply(page)).to_contain_text(text)
    idle(page)


def api(page):
    return page.url.replace("/?chat=", "/api/chat/")


def numbers(text):
    return [int(word) for word in text.split()]


def test_a_reply_streams_and_survives_a_reload(page):
    say(page, "count to 120")
    expect(reply(page)).to_contain_text("1 2 3")
    page.reload()
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    settled(page, "120")
    assert shown(page) == ["count to 120", " ".join(map(str, range(1, 121)))]


def test_after_stop_a_reload_shows_the_same_text(page):
    say(page, "count to 9999")
    expect(reply(page)).to_contain_text("1 2 3")
    press(page, "Stop")
    settled(page, "This reply was stopped.")
    before = shown(page)
    page.reload()
    settled(page, "This reply was stopped.")
    assert shown(page) == before


def test_a_stop_that_fails_says_so_and_can_be_pressed_again(page):
    say(page, "count to 9999")
    offline(page, "**/stop")
    press(page, "Stop")
    expect(page.get_by_role("alert")).to_have_text("The reply could not be stopped.")
    page.unroute_all()
    press(page, "Stop")
    settled(page, "This reply was stopped.")


def test_markup_is_shown_as_text(page):
    markup = "<img src=x onerror=\"document.title='run'\"><b>bold</b></script>"
    say(page, markup)
    settled(page, "what you have seen.")
    for _ in range(2):
        expect(page.locator("article p")).to_have_text([markup, re.compile(re.escape(f"You said: {markup}"))])
        assert (page.locator("article img, article b").count(), page.title()) == (0, "uimessage chat")
        page.reload()


@pytest.mark.parametrize(("button", "outcome"), [("Approve", "Sent to team@example.com"), ("Deny", "Denied")])
def test_a_tool_runs_and_an_approval_is_decided_after_a_reload(page, button, outcome):
    if "SCREENSHOT" in os.environ:
        say(page, "Count to 3")
        settled(page, "1 2 3")
        page.get_by_role("link", name="New chat").click()
    say(page, "What is the weather in Oslo?")
    settled(page, "with a clear sky.")
    expect(reply(page).locator(".tool")).to_contain_text('"celsius":18')
    say(page, "Email that to the team")
    settled(page, "Approve")
    page.reload()
    settled(page, "Approve")
    if "SCREENSHOT" in os.environ:
        page.screenshot(path=os.environ["SCREENSHOT"])
    press(page, button)
    settled(page, "It is sent." if button == "Approve" else "I have not done it.")
    expect(reply(page).locator(".tool")).to_contain_text(outcome)
    expect(page.locator("article")).to_have_count(4)


def test_an_approval_that_was_passed_over_says_so(page):
    say(page, "email")
    settled(page, "Approve")
    say(page, "count to 2")
    settled(page, "1 2")
    expect(page.locator(".tool")).to_contain_text("Passed over, so it was not run.")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_retry_in_an_old_tab_catches_up_and_erases_nothing(page):
    say(page, "count to 9999")
    press(page, "Stop")
    settled(page, "This reply was stopped.")
    old = second_tab(page)
    settled(old, "This reply was stopped.")
    say(page, "count to 3")
    settled(page, "1 2 3")
    before = stored(page)
    press(old, "Go on")
    expect(old.locator("article")).to_have_count(4)
    assert (shown(old), stored(page)) == (shown(page), before)


def test_an_old_approve_catches_up_and_leaves_the_other_tabs_reply_alone(page):
    say(page, "email")
    settled(page, "Approve")
    old = second_tab(page)
    settled(old, "Approve")
    say(page, "count to 60")
    expect(reply(page)).to_contain_text("1 2 3")
    press(old, "Approve")
    expect(old.get_by_role("alert")).to_contain_text("went on in another tab")
    settled(page, "59 60")
    assert shown(old) == shown(page)
    assert "Sent to" not in json.dumps(stored(page))


def test_a_deny_in_an_old_tab_adds_no_false_reply(page):
    old = tab_left_at_an_approval(page)
    before = stored(page)
    press(old, "Deny")
    expect(old.get_by_role("alert")).to_contain_text("went on in another tab")
    assert (shown(old), stored(page)) == (shown(page), before)


def test_retry_after_the_connection_fails_shows_the_tool_that_ran(page):
    say(page, "email")
    settled(page, "Approve")
    page.route("**/api/**", lambda route: (route.fetch(), route.abort()))
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    page.unroute_all()
    before = stored(page)
    press(page, "Retry")
    settled(page, "It is sent.")
    expect(page.locator(".tool")).to_contain_text("Sent to team@example.com")
    assert stored(page) == before


def test_after_the_model_fails_the_chat_goes_on_from_the_tools_result(page, provided):
    function = {"name": "send_email", "arguments": '{"to":"a@example.com","subject":"Hi"}'}
    provided.replies[:] = [
        [{"tool_calls": [{"index": 0, "id": "c", "function": function}]}],
        [None],
        [{"content": "Done."}],
    ]
    page.goto(provided.url)
    say(page, "email")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator(".tool")).to_contain_text("Sent to a@example.com")
    press(page, "Go on")
    settled(page, "Done.")
    expect(page.locator(".tool")).to_have_count(1)
    assert [message["role"] for message in provided.requests[-1]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]
    assert provided.requests[-1]["model"] == "small"


def test_a_reply_that_a_provider_cut_says_so_after_a_reload_and_can_go_on(page, provided):
    provided.replies[:] = [[{"content": "Half of"}, None], [{"content": "The rest."}]]
    page.goto(provided.url)
    say(page, "Tell me")
    expect(page.get_by_role("alert")).to_be_visible()
    page.reload()
    settled(page, "This reply was cut off.")
    press(page, "Go on")
    settled(page, "The rest.")
    assert [text_of(message) for message in stored(page)] == ["Tell me", "Half of", "Go on.", "The rest."]


def test_a_reply_that_another_tab_cut_says_so(page):
    say(page, "count to 9999")
    expect(reply(page)).to_contain_text("1 2 3")
    message = {"id": "elsewhere", "role": "user", "parts": [{"type": "text", "text": "count to 2"}]}
    address, _, id = api(page).rpartition("/")
    assert page.request.post(address, data={"id": id, "message": message}).ok
    for _ in range(2):
        expect(page.locator("article")).to_have_count(4)
        expect(page.locator("article").nth(1)).to_contain_text("This reply was stopped.")
        page.reload()


def test_a_deploy_marks_the_cut_reply_and_a_message_sent_meanwhile_is_not_lost(page, tmp_path):
    with example(tmp_path, port := free_port()) as server:
        page.goto(f"http://127.0.0.1:{port}")
        say(page, "count to 9999")
        expect(reply(page)).to_contain_text("1 2 3")
        server.send_signal(signal.SIGTERM)
        server.wait(60)
    expect(page.get_by_role("alert")).to_contain_text("The server is restarting")
    say(page, "while it was down")
    expect(page.locator("article").last).to_have_text(re.compile("while it was down.*Not sent"))
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    with example(tmp_path, port, CHAT_TOOLS="off"):
        tab = second_tab(page)
        settled(tab, "This reply was cut off.")
        expect(tab.get_by_role("button", name="Retry")).to_be_visible()
        say(page, "count to 2")
        expect(page.locator("article")).to_have_count(5)
        before = shown(page)
        page.reload()
        expect(page.locator("article")).to_have_count(5)
        assert shown(page)[2:] == before[2:] == ["while it was down", "count to 2", "1 2"]


def test_retry_sends_a_message_that_never_arrived(page):
    idle(page)
    offline(page)
    say(page, "count to 2")
    expect(page.locator("article")).to_contain_text("Not sent.")
    page.unroute_all()
    press(page, "Retry")
    settled(page, "1 2")
    assert shown(page) == ["count to 2", "1 2"]


def test_a_double_click_on_send_sends_one_message_and_keeps_the_focus(page):
    idle(page)
    page.get_by_label("Message").fill("count to 20")
    page.get_by_role("button", name="Send").dblclick(delay=150)
    settled(page, "19 20")
    assert len(shown(page)) == len(stored(page)) == 2
    expect(page.get_by_label("Message")).to_be_focused()


def test_several_lines_and_right_to_left_text_are_shown_as_typed(page):
    idle(page)
    page.keyboard.insert_text("שלום world!\n  indented")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("last")
    page.keyboard.press("Enter")
    text = page.locator("article.user p")
    expect(text).to_be_visible()
    assert text.inner_text() == "שלום world!\n  indented\nlast"
    left_of = """(p, at) => {
        const range = document.createRange();
        range.setStart(p.firstChild, at);
        range.setEnd(p.firstChild, at + 1);
        return range.getBoundingClientRect().left;
    }"""
    hebrew, latin, mark = (text.evaluate(left_of, at) for at in (0, 5, 10))
    assert mark < latin < hebrew


def test_a_new_message_is_scrolled_to(page):
    say(page, "count to 1" + "\nline" * 60)
    settled(page, "1")
    page.locator("main").evaluate("view => view.scrollTo(0, -9999)")
    expect(reply(page)).not_to_be_in_viewport()
    say(page, "count to 2")
    settled(page, "1 2")
    expect(reply(page)).to_be_in_viewport()


def test_an_earlier_chat_is_found_in_the_list(page):
    say(page, "count to 2 <b>")
    settled(page, "1 2")
    page.get_by_role("link", name="New chat").click()
    say(page, "count to 3")
    settled(page, "1 2 3")
    expect(page.get_by_role("link")).to_have_text(["New chat", "count to 3", "count to 2 <b>"])
    page.get_by_role("link", name="count to 2").click()
    expect(page.locator("article")).to_have_text(["count to 2 <b>", "1 2"])


@pytest.mark.parametrize(("status", "sentence"), [(400, "refused that request."), (413, "too long.")])
def test_a_refused_message_gets_a_sentence_and_goes_back_to_the_field(page, status, sentence):
    idle(page)
    page.route("**/api/chat", lambda route: route.fulfill(status=status, json={"detail": "x"}), times=1)
    say(page, "refused")
    expect(page.get_by_role("alert")).to_contain_text(sentence)
    expect(page.get_by_label("Message")).to_have_value("refused")
    say(page, "count to 2")
    settled(page, "1 2")
    assert shown(page) == ["count to 2", "1 2"]


def test_a_history_that_does_not_load_gets_a_sentence_and_retry(page):
    say(page, "count to 2")
    settled(page, "1 2")
    page.route("**/api/chat/*", lambda route: route.fulfill(status=500, body="{}"), times=1)
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("The server has a problem.")
    press(page, "Retry")
    settled(page, "1 2")
    assert shown(page) == ["count to 2", "1 2"]


def test_another_user_can_neither_read_nor_stop_a_chat(page):
    say(page, "count to 9999")
    expect(reply(page)).to_contain_text("1 2 3")
    with httpx.Client(cookies={"chat_user": "another"}, trust_env=False, timeout=60) as other:
        assert other.get(api(page)).json()["messages"] == []
        assert other.get(api(page).rpartition("/")[0]).json() == []
        assert other.get(f"{api(page)}/stream").status_code == 204
        other.post(f"{api(page)}/stop")
    expect(reply(page)).to_contain_text(str(numbers(reply(page).inner_text())[-1] + 10))
    press(page, "Stop")


def test_a_model_that_is_slow_to_start_is_waited_for_and_can_be_stopped(page, provided):
    provided.replies[:] = [silence := threading.Event()]
    page.goto(provided.url)
    say(page, "Hello?")
    expect(page.get_by_role("status")).to_have_text("Waiting…")
    press(page, "Stop")
    idle(page)
    silence.set()
    assert page.request.get(api(page)).json()["status"] == "aborted"


def test_a_providers_refusal_is_shown_with_its_reason(page, provided):
    provided.replies[:] = ["This key has been revoked.", [{"content": "Hello."}]]
    page.goto(provided.url)
    say(page, "Hi")
    expect(page.get_by_role("alert")).to_contain_text("This key has been revoked.")
    expect(page.get_by_role("log")).to_contain_text("No reply came.")
    press(page, "Go on")
    settled(page, "Hello.")


def test_a_stale_tab_shows_the_result_of_what_another_approved(page):
    old = tab_left_at_an_approval(page)
    say(old, "count to 9999")
    expect(reply(old)).to_contain_text("1 2 3")
    assert "Sent to team@example.com" in old.locator(".tool").inner_text()
    press(old, "Stop")


def test_a_message_that_was_not_sent_outlasts_a_reload(page):
    idle(page)
    offline(page)
    say(page, "count to 2")
    idle(page)
    page.reload()
    expect(page.locator("article")).to_have_text(re.compile("count to 2.*Not sent"))
    page.unroute_all()
    page.reload()
    press(page, "Retry")
    settled(page, "1 2")
    assert shown(page) == ["count to 2", "1 2"]


@pytest.mark.parametrize(("button", "outcome"), [("Approve", "It is sent."), ("Deny", "I have not done it.")])
def test_retry_sends_a_decision_that_was_dropped(page, button, outcome):
    say(page, "email")
    settled(page, "Approve")
    page.route("**/api/chat", lambda route: route.abort(), times=1)
    press(page, button)
    press(page, "Retry")
    settled(page, outcome)
    assert len(stored(page)) == 2


def test_a_decision_that_was_refused_has_no_retry(page):
    say(page, "email")
    settled(page, "Approve")
    page.route("**/api/chat", lambda route: route.fulfill(status=400), times=1)
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("refused")
    expect(page.get_by_role("button", name=re.compile("Retry|Go on"))).to_have_count(0)
    page.reload()
    settled(page, "Approve")


def test_the_list_is_there_in_mid_reply_and_reaches_the_oldest_chat(page):
    address = api(page).rpartition("/")[0]
    for number in range(101):
        message = {
            "id": "q",
            "role": "user",
            "parts": [{"type": "text", "text": f"count to 0, chat {number}"}],
        }
        assert page.request.post(address, data={"id": f"old-{number}", "message": message}).ok
    say(page, "count to 9999")
    expect(reply(page)).to_contain_text("1 2 3")
    page.reload()
    for count in 51, 101:
        expect(page.get_by_role("link")).to_have_count(count)
        press(page, "Older chats")
    expect(page.get_by_role("link").last).to_have_text("count to 0, chat 0")
    press(page, "Stop")


def test_an_edit_and_a_regenerate_give_versions_to_pick_from_after_a_reload(page):
    say(page, "count to 2")
    settled(page, "1 2")
    press(page, "Edit")
    page.get_by_label("Edited text").fill("count to 3")
    press(page, "Save")
    settled(page, "1 2 3")
    press(page, "Regenerate")
    expect(page.locator("footer", has_text="2 of 2")).to_have_count(2)
    page.reload()
    page.get_by_label("Previous version").first.click()
    expect(page.locator("article")).to_have_text(["count to 2", "1 2"])
    say(page, "count to 1")
    expect(page.locator("article")).to_have_count(4)
    assert (
        shown(page)
        == [text_of(message) for message in stored(page)]
        == ["count to 2", "1 2", "count to 1", "1"]
    )
