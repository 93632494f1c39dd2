"""Refusals, retries, redirects and broken replies, and that no error shows a credential."""

import asyncio
import email.utils
import itertools
import pickle
import socket
import time

import pytest

import uimessage as ui
from chat import text_of
from endpoint.asking import HELLO, HELLO_BYTES, HI, KEY, all_that_shows, body_of, chat_model, error_of
from models.loopback import CUT, DROP, HANG, Answer, client, provider, refusal
from models.wire import frames
from uimessage.providers import openai_chat

pytestmark = pytest.mark.packages

SOON = {"retry_after_ms": "1"}


@pytest.mark.parametrize(
    ("status", "should_retry", "attempts"),
    [
        *((status, "", 3) for status in (408, 409, 429, 500, 503, 529)),
        *((status, "", 1) for status in (400, 401, 403, 404, 413, 422)),
        (400, "true", 3),
        (500, "false", 1),
    ],
)
async def test_what_is_retried_is_what_the_vendors_sdk_retries(status, should_retry, attempts):
    answers = [refusal(status, x_should_retry=should_retry, **SOON)] * 3
    with provider(*answers) as ours, provider(*answers) as theirs:
        async with client("openai-chat", theirs.url) as vendor:
            errors = [await error_of(chat_model(ours.url)), await error_of(openai_chat.Model(vendor, "m"))]
    assert len(ours.requests) == len(theirs.requests) == attempts
    for error in errors:
        facts = error.status, error.code, error.reason, error.retryable, error.retry_after
        assert facts == (status, "slow_down", "Not now.", attempts > 1, 0.001)


async def test_retries_share_a_connection_and_end_in_the_reply():
    with provider(429, 503, HELLO) as server:
        assert await body_of(chat_model(server.url)) == HELLO_BYTES
    assert len({address for address, _, _ in server.requests}) == 1


@pytest.mark.parametrize(("headers", "least"), [({"retry_after": "0.7"}, 0.7), ({}, 0.37)])
async def test_a_retry_waits_as_long_as_the_provider_asks(headers, least):
    with provider(refusal(429, **headers), HELLO) as server:
        await body_of(chat_model(server.url))
    assert server.times[1] - server.times[0] >= least - 0.01


async def test_a_wait_of_over_two_minutes_is_left_to_the_caller():
    in_an_hour = email.utils.formatdate(time.time() + 3600, usegmt=True)
    with provider(refusal(429, retry_after=in_an_hour)) as server:
        error = await error_of(chat_model(server.url))
    assert (len(server.requests), error.retryable) == (1, True)
    assert 3000 < error.retry_after <= 3600


@pytest.mark.parametrize("value", ["soon", "-1", "nan", "inf", "Mon, 01 Jan 99999999999 00:00:00 GMT"])
async def test_a_retry_after_that_means_nothing_is_ignored(value):
    with provider(refusal(429, retry_after=value)) as server:
        assert (await error_of(chat_model(server.url, max_retries=0))).retry_after is None


@pytest.mark.parametrize(
    ("body", "headers", "code", "reason"),
    [
        ({"error": {"message": "Long.", "type": "invalid", "code": "too_long"}}, {}, "too_long", "Long."),
        ({"type": "error", "error": {"type": "invalid", "message": "No."}}, {}, "invalid", "No."),
        (
            [{"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": "No."}}],
            {},
            "INVALID_ARGUMENT",
            "No.",
        ),
        (
            {"message": "No."},
            {"x_amzn_errortype": "ValidationException:http://a/"},
            "ValidationException",
            "No.",
        ),
        (
            {"object": "error", "message": "No.", "type": "BadRequestError", "code": 400},
            {},
            "BadRequestError",
            "No.",
        ),
        ({"error": "model not found"}, {}, None, "model not found"),
        ({"detail": "Not Found"}, {}, None, "Not Found"),
        (b"<h1>Bad\r\n\x1b\xffRequest</h1>", {}, None, "<h1>Bad \ufffdRequest</h1>"),
        (b"[" * 50_000, {}, None, "[" * 1000),
        (b"", {}, None, ""),
    ],
    ids=["openai", "anthropic", "google", "aws", "vllm", "ollama", "fastapi", "page", "deep", "empty"],
)
async def test_a_refusal_has_the_providers_code_and_reason(body, headers, code, reason):
    with provider(refusal(400, body, **headers)) as server:
        error = await error_of(chat_model(server.url))
    assert (error.status, error.code, error.reason) == (400, code, reason)
    assert str(error).startswith("the provider answered with status 400")
    assert reason in str(error)


@pytest.mark.parametrize("body", [itertools.repeat(b"x" * 8192), [b"xxx", CUT]], ids=["endless", "cut"])
async def test_a_refusal_whose_body_never_ends_keeps_its_status(body):
    with provider(Answer(400, body)) as server:
        error = await error_of(chat_model(server.url))
    assert (error.status, error.reason[:3]) == (400, "xxx")
    assert len(str(error)) < 1100


@pytest.mark.parametrize(
    ("body", "content_type", "facts"),
    [
        (b"<html>Sign in</html>", "text/html", (200, False, "<html>Sign in</html>")),
        (b'{"choices": []}', "application/json", (200, False, '{"choices": []}')),
        (b'{"error": {"code": 429, "message": "Busy."}}', "application/json", (429, True, "Busy.")),
        (b"", "text/plain", (200, False, "")),
    ],
)
async def test_a_success_that_is_no_stream_says_what_it_is(body, content_type, facts):
    with provider(Answer(200, body, content_type=content_type)) as server:
        error = await error_of(chat_model(server.url, max_retries=0))
    assert (error.status, error.retryable, error.reason) == facts


async def test_a_stream_under_the_wrong_content_type_is_read():
    with provider(Answer(200, [b"d", HELLO_BYTES[1:]], content_type="application/json")) as server:
        assert await body_of(chat_model(server.url)) == HELLO_BYTES


async def test_a_redirect_within_the_origin_is_followed():
    with provider(Answer(308, headers={"location": "/new/completions"}), HELLO) as server:
        assert await body_of(chat_model(server.url)) == HELLO_BYTES
    _, path, headers = server.requests[1]
    assert (path, headers["authorization"]) == ("/new/completions", f"Bearer {KEY}")
    assert server.bodies[0] == server.bodies[1]


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_to_another_origin_is_not_followed(status):
    with provider(HELLO) as other, provider(Answer(status, headers={"location": other.url})) as server:
        error = await error_of(chat_model(server.url))
    assert (other.requests, error.status, error.retryable) == ([], status, False)
    assert other.url in error.reason


async def test_redirects_in_a_circle_end():
    with provider(*[Answer(307, headers={"location": "/again"})] * 6) as server:
        assert (await error_of(chat_model(server.url))).status == 307


async def test_a_refused_connection_is_retryable():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = await error_of(chat_model(f"http://127.0.0.1:{unused.getsockname()[1]}", max_retries=0))
    assert (error.status, error.retryable) == (None, True)
    assert "127.0.0.1" in error.reason


async def test_a_dropped_request_is_sent_again_only_within_max_retries():
    with provider(DROP, HELLO, DROP) as server:
        assert await body_of(chat_model(server.url)) == HELLO_BYTES
        assert (await error_of(chat_model(server.url, max_retries=0))).retryable
    assert len(server.requests) == 3


async def test_a_slow_reader_gets_all_that_came_before_a_break_and_nothing_is_retried():
    received = []
    with provider([*HELLO[:3], CUT]) as server:
        async with chat_model(server.url).respond(HI) as response:
            await asyncio.to_thread(server.closed.acquire)
            await asyncio.sleep(0.05)
            with pytest.raises(ui.ProviderError) as caught:  # noqa: PT012
                async for piece in response.pieces:
                    received.append(piece)
    assert b"".join(received) == b"".join(frames(HELLO[:3]))
    assert (caught.value.retryable, len(server.requests)) == (True, 1)


@pytest.mark.parametrize("answer", [Answer(500, [HANG]), Answer(200, [HANG], content_type="text/plain")])
async def test_a_cancel_before_the_reply_closes_the_connection(answer):
    with provider(answer) as server:
        model = chat_model(server.url)
        asking = asyncio.create_task(body_of(model))
        while not server.requests:
            await asyncio.sleep(0.01)
        asking.cancel()
        assert await asyncio.to_thread(server.hung_up.wait, 60)
    assert asking.cancelled()


@pytest.mark.parametrize(
    "answer",
    [
        refusal(401, {"error": {"message": f"Incorrect key: {KEY}.", "code": KEY}}),
        refusal(401, b"x" * 980 + KEY.encode()),
        Answer(200, f"<p>Bearer {KEY}</p>".encode(), content_type="text/html"),
        Answer(302, headers={"location": f"/login/{KEY}"}),
        f"not HTTP {KEY}\r\n\r\n".encode(),
        DROP,
    ],
    ids=["echoed", "cut-short", "page", "redirect", "garbage", "dropped"],
)
@pytest.mark.parametrize("place", ["api_key", "headers", "auth", "query"])
async def test_no_error_shows_the_key(answer, place):
    options = {
        "api_key": {"api_key": KEY},
        "headers": {"headers": {"X-Gateway-Token": KEY}},
        "auth": {"auth": lambda *_: {"Authorization": f"Bearer {KEY}"}},
    }.get(place, {})
    with provider(answer) as server:
        url = f"{server.url}?key={KEY}" if place == "query" else server.url
        model = chat_model(url, max_retries=0, **{"api_key": None} | options)
        error = await error_of(model)
    assert KEY[:14] not in all_that_shows(error) + repr(model) + repr(model.client)


def test_an_error_survives_pickling():
    error = ui.ProviderError("Busy.", status=429, code="slow", retryable=False, retry_after=1.5)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (ui.ProviderError, "Busy.", vars(error))
    assert (copy.status, copy.code, copy.retryable, copy.retry_after) == (429, "slow", False, 1.5)


@pytest.mark.parametrize("closes", [True, False])
async def test_a_malformed_http_chunk_fails_the_reply_at_once_and_keeps_its_text(closes):
    has_text, text = asyncio.Event(), b"".join(frames(HELLO[:-2]))

    async def answer(reader, writer):
        await reader.readuntil(b'"stream"')
        writer.write(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        )
        writer.write(b"%x\r\n%b\r\n" % (len(text), text))
        await has_text.wait()
        writer.write(b"not a size\r\n")
        if not closes:
            await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server, asyncio.timeout(60):
        model, ends = chat_model(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"), []
        async for chunk in ui.to_ui_message_stream(ui.stream_text(model, "hi"), on_end=ends.append):
            if chunk["type"] == "text-delta":
                has_text.set()
    error = ends[0].outcome.error
    assert (type(error), error.retryable, text_of(ends[0].response_message)) == (
        ui.ProviderError,
        True,
        "Hello",
    )
