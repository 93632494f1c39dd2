"""examples/chat in headless Chromium. With SCREENSHOT=docs/chat.png, it also takes that picture."""

import json
import os
import re
import shutil
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import uimessage as ui
from chat import text_of, to_sse
from full.serving.servers import ROOT, body, eventually, free_port, running

FLAGS = "gpu quic background-networking component-update sync"
UNSET = dict.fromkeys(
    ["OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "CHAT_MODEL", "CHAT_TOOLS"], ""
)
expect.set_options(timeout=60_000)


@contextmanager
def example(folder, **environment):
    command = [sys.executable, ROOT / "examples/chat", "--port", port := free_port()]
    with running(command, port, folder / "chat.log", CHAT_DB=folder / "chats.db", **UNSET | environment):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def url(folder):
    with example(folder) as url:
        yield url
    assert "Traceback" not in (folder / "chat.log").read_text()


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or pytest.fail("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in FLAGS.split())]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(chromium, url):
    errors = []
    with chromium.new_context(viewport={"width": 760, "height": 620}, device_scale_factor=1.5) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        yield page
        assert page.get_by_role("alert").all_inner_texts() == errors == []


def say(page, text):
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def reply(page):
    return page.locator("article.assistant").last


def settled(page, text):
    expect(reply(page)).to_contain_text(text)
    expect(page.get_by_role("log")).to_have_attribute("aria-busy", "false")


def api(page):
    return page.url.replace("/?chat=", "/api/chat/")


def numbers(text):
    return [int(word) for word in text.split()]


def test_a_reply_streams_survives_a_reload_and_stops(page):
    say(page, "count to 9999")
    expect(reply(page)).to_contain_text("1 2 3")
    page.reload()
    expect(reply(page)).to_contain_text("1 2 3")
    expect(reply(page)).to_contain_text(str(numbers(reply(page).inner_text())[-1] + 10))
    expect(page.locator("article")).to_have_count(2)

    page.get_by_role("button", name="Stop").click()
    settled(page, "1 2 3")
    shown = numbers(reply(page).inner_text())
    [answer] = eventually(lambda: page.request.get(api(page)).json()[1:])
    saved = numbers(text_of(answer))
    assert shown == saved[: len(shown)] == list(range(1, len(shown) + 1))
    assert len(saved) < 9999

    say(page, "count to 40")
    expect(page.locator("article")).to_have_count(4)
    page.reload()
    whole = [text_of(answer), " ".join(map(str, range(1, 41)))]
    expect(page.locator("article.assistant")).to_have_text(whole)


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
    say(page, "What is the weather in <b>Oslo</b>?")
    settled(page, "with a clear sky.")
    expect(reply(page).locator(".tool")).to_contain_text('"celsius":18')
    say(page, "Email that to the team")
    settled(page, "Approve")
    page.reload()
    settled(page, "Approve")
    if "SCREENSHOT" in os.environ:
        page.screenshot(path=os.environ["SCREENSHOT"])
    page.get_by_role("button", name=button).click()
    settled(page, "It is sent." if button == "Approve" else "I have not done it.")
    expect(reply(page).locator(".tool")).to_contain_text(outcome)
    expect(page.locator("article")).to_have_count(4)


def test_another_user_can_neither_read_nor_stop_a_chat(page):
    say(page, "count to 9999")
    expect(reply(page)).to_contain_text("1 2 3")
    with httpx.Client(cookies={"chat_user": "another"}, trust_env=False, timeout=60) as other:
        assert other.get(api(page)).json() == []
        assert other.get(f"{api(page)}/stream").status_code == 204
        other.post(f"{api(page)}/stop")
    expect(reply(page)).to_contain_text(str(numbers(reply(page).inner_text())[-1] + 10))
    page.get_by_role("button", name="Stop").click()


def test_the_environment_chooses_a_provider(tmp_path):
    requests = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(to_sse({"choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}]}))

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.handle_request, daemon=True).start()
        address = f"http://127.0.0.1:{provider.server_port}"
        with (
            example(tmp_path, OPENAI_BASE_URL=address, CHAT_MODEL="small", CHAT_TOOLS="off") as url,
            httpx.Client(cookies={"chat_user": "me"}, trust_env=False, timeout=60) as http,
        ):
            assert text_of(ui.assemble(http.post(f"{url}/api/chat", json=body("c", "Hi")).content)) == "Hello"
    assert [(request["model"], "tools" in request) for request in requests] == [("small", False)]
