"""What only the provider knows to be stale costs that part of the history, and not the turn."""

from contextlib import asynccontextmanager

import pytest

import uimessage as ui
from chat import assistant, text_of, user
from models.chats import file, text
from models.loopback import client, provider
from models.wire import anthropic_events, finish
from uimessage.providers import Endpoint, anthropic

pytestmark = pytest.mark.packages

THOUGHT = {"type": "reasoning", "text": "Hm.", "providerMetadata": {"anthropic": {"signature": "stale"}}}
OLD, NEW = (
    {"role": "user", "parts": [file("image/png", f"https://example.com/{name}")]} for name in ("gone", "new")
)
CHAT = [OLD, assistant(THOUGHT, text("A cat.")), NEW]
HELLO = anthropic_events("Hello.")
each_way = pytest.mark.parametrize("way", ["endpoint", "vendor"])


@asynccontextmanager
async def reaching(way, url):
    async with (
        Endpoint(url, api_key="key", max_retries=0)
        if way == "endpoint"
        else client("anthropic", url, max_retries=0) as it
    ):
        yield it


async def ask(way, answers, messages, name="claude-opus-5", **settings):
    with provider(*answers) as server:
        async with reaching(way, server.url) as connection:
            model = anthropic.Model(connection, name, **settings)
            _, end = await finish(ui.stream_text(model, ui.convert_to_model_messages(messages)), on_error=str)
    return end, server


def holds(server):
    return [
        [word for word in ("stale", "gone", "/new") if word.encode() in body] for body in server.raw_bodies
    ]


@each_way
@pytest.mark.parametrize("refusals", [1, 2])
async def test_a_refused_request_is_made_again_without_seals_and_then_without_earlier_files(
    way, refusals, caplog
):
    end, server = await ask(way, [*[400] * refusals, HELLO], CHAT)
    assert text_of(end.response_message) == "Hello."
    assert holds(server) == [["stale", "gone", "/new"], ["gone", "/new"], ["/new"]][: refusals + 1]
    assert "asked again without earlier reasoning" in caplog.text


@each_way
@pytest.mark.parametrize(
    ("answers", "messages", "status"),
    [([400, 422, 413], CHAT, 400), ([400, 429], CHAT, 429), ([401], CHAT, 401), ([400], [user()], 400)],
    ids=["always refused", "then busy", "not about content", "nothing to leave out"],
)
async def test_no_request_is_made_again_in_vain(way, answers, messages, status):
    end, server = await ask(way, answers, messages)
    assert (end.outcome.error.status, len(server.bodies)) == (status, len(answers))


@each_way
@pytest.mark.parametrize(
    "settings", [{"betas": ["own"]}, {"extra_headers": {"Anthropic-Beta": "own"}}], ids=["betas", "header"]
)
async def test_the_binding_beta_goes_with_its_field_and_beside_the_callers_own(way, settings):
    _, server = await ask(way, [400, HELLO], CHAT, "claude-fable-5-1", **settings)
    assert ["thinking" in body for body in server.bodies] == [True, False]
    assert [headers.get_all("anthropic-beta") for *_, headers in server.requests] == [
        ["own,thinking-binding-controls-2026-08-01"],
        ["own"],
    ]
