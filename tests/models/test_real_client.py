"""From the real chat clients, through a route and the vendor's client, to a provider and back."""

import subprocess

import pytest

from chat import text_of
from models.loopback import provider
from models.rules import check_anthropic
from models.samples import ANTHROPIC
from models.wire import anthropic_events
from processes import ROOT
from serving.servers import serve
from serving.test_real_clients import Browser
from uimessage.testing import Call, Reasoning

pytestmark = [pytest.mark.packages, pytest.mark.node]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, command = tmp_path_factory.mktemp("models"), ["node", ROOT / "tests/node/chat.mjs"]
    with (
        provider() as upstream,
        serve(folder, app="models.app:app", PROVIDER=upstream.url) as first,
        serve(folder, app="models.app:app", PROVIDER=upstream.url) as second,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as node,
    ):
        yield upstream, first, second, node


@pytest.mark.parametrize("version", [6, 7])
def test_one_call_is_approved_and_one_denied_on_another_worker(world, version):
    upstream, first, second, node = world
    (paid := first.folder / "paid").write_text("")
    calls = Call("pay", {"amount": 20.0}, "t1"), Call("pay", {"amount": 30}, "t2")
    upstream.answers += [anthropic_events(Reasoning("Ask."), *calls), anthropic_events("One is paid.")]
    (browser := Browser(node, first, f"approve-{version}", version)).open()
    browser.say("Pay both.")
    asked = [part["approval"]["id"] for part in browser.messages[-1]["parts"] if "approval" in part]
    assert (len(asked), paid.read_text()) == (2, "")

    browser.server = second
    browser.open(messages=browser.messages)
    browser.do("decide", id=asked[0], approved=True)
    browser.do("decide", id=asked[1], approved=False, reason="Too dear.")
    browser.do("send", message=None)
    browser.finish()
    _, reply = browser.messages
    assert [part["state"] for part in reply["parts"] if "approval" in part] == [
        "output-available",
        "output-denied",
    ]
    assert (text_of(reply), paid.read_text()) == ("One is paid.", "20.0\n")
    check_anthropic(request := upstream.bodies[-1])
    assert [block["content"] for block in request["messages"][-1]["content"]] == ["Paid.", "Too dear."]
    assert request["messages"][1]["content"][0]["signature"] == "sealed"


@pytest.mark.parametrize("version", [5, 6, 7])
def test_every_client_follows_tools_reasoning_and_sources(world, version):
    upstream, server, _, node = world
    first_step = anthropic_events(Reasoning("Pay."), Call("pay", {"amount": 1}, "t1"), Call("pay", {}, "t2"))
    upstream.answers += [first_step, ANTHROPIC["search"], ANTHROPIC["mcp"]]
    (browser := Browser(node, server, f"follow-{version}", version)).open()
    browser.do("send", message={"text": "Go."})
    browser.do("settle")
    browser.do("send", message={"text": "More."})
    browser.do("settle")

    def outline(messages):
        return [(part["type"], part.get("state"), part.get("text")) for m in messages for part in m["parts"]]

    assert (browser.error, outline(browser.messages)) == (None, outline(browser.saved()))
    assert version < 7 or browser.messages == browser.saved()
    assert [(save["status"], save["tokens"]) for save in server.saves(browser.id)] == [
        ("completed", 10),
        ("completed", 5),
    ]
    check_anthropic(upstream.bodies[-1])
