"""The response under each server, bare and behind middleware."""

import json
import signal
import socket

import pytest

import uimessage as ui
from chat import kinds, of_sse, text_of
from full.serving.servers import Reading, body, eventually, serve


@pytest.fixture(scope="module", params=["uvicorn", "uvicorn+middleware", "granian", "granian+middleware"])
def server(request, folder):
    kind, _, middleware = request.param.partition("+")
    with serve(folder, kind, MIDDLEWARE=middleware) as server:
        yield server
        assert "Traceback" not in server.log()


def test_a_reply_has_the_headers_is_not_held_back_and_is_saved_before_done(server, id):
    with server.post(id, "slow") as response:
        assert dict(response.headers).items() >= ui.UI_MESSAGE_STREAM_HEADERS.items()
        assert "content-encoding" not in response.headers
        reading = Reading(response).until(b"before")
        server.open_gate(id)
        reading.until(b"[DONE]")
        [save] = server.saves(id)
        assert save["messages"][-1] == ui.assemble(reading.rest())
    assert not save["cancelled"]


def test_a_silent_stream_sends_first_bytes_at_once(server, id):
    with server.post(id, "silent", keep_alive=3600) as response:
        assert Reading(response).until(b"\n\n").data == b": stream-open\n\n"


def test_an_idle_stream_is_kept_alive(server, id):
    with server.post(id, "slow", keep_alive=0.05) as response:
        Reading(response).until(b": keep-alive\n\n" * 3)


@pytest.mark.parametrize(("text", "seen", "saved"), [("slow", b"before", "before"), ("silent", b":", "")])
def test_a_disconnect_is_noticed_while_idle(server, id, text, seen, saved):
    with server.post(id, text, keep_alive=3600) as response:
        Reading(response).until(seen)
    [save] = eventually(lambda: server.saves(id))
    assert (text_of(save["messages"][-1]), save["cancelled"]) == (saved, True)
    eventually(lambda: server.usage()["sources"] == 0)


def test_a_stream_that_is_to_finish_does_so_unread(server, id):
    with server.post(id, "slow", on_disconnect="finish") as response:
        Reading(response).until(b"before")
    server.usage()  # Gives the server a turn to see the disconnect.
    server.open_gate(id)
    assert [text_of(save["messages"][-1]) for save in eventually(lambda: server.saves(id))] == [
        "before after"
    ]


def test_a_disconnect_is_noticed_while_the_socket_is_full(server, id):
    with server.post(id, "flood"):
        seen = [0]
        eventually(lambda: seen.append(server.usage()["produced"]) or seen[-5:] == [seen[-1]] * 5)
    assert len(eventually(lambda: server.saves(id))) == 1
    eventually(lambda: server.usage()["sources"] == 0)


def test_a_bad_body_is_a_400_that_names_the_place(server, id):
    bad = body(id, "hi")
    bad["messages"][0]["parts"][0]["text"] = 7
    forged = {"id": id, "message": {"id": "a", "role": "assistant", "parts": []}}
    for content, place in [
        (json.dumps(bad), "messages[0].parts[0].text"),
        ("{", "body"),
        ("[" * 999, "body"),
    ]:
        response = server.http.post("/chat", content=content)
        assert (response.status_code, response.json()["detail"].split(":")[0]) == (400, place)
    response = server.http.post("/chat", json=forged)
    assert (response.status_code, response.json()["detail"].split(":")[0]) == (400, "message.id")
    assert server.saves(id) == []


@pytest.mark.parametrize(
    "rest",
    [b"content-length: 99999999\r\n\r\n{", b"transfer-encoding: chunked\r\n\r\n200000\r\n" + b" " * 0x100010],
    ids=["announced", "chunked"],
)
def test_an_oversized_body_is_a_413_before_its_end(server, rest):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"POST /chat HTTP/1.1\r\nhost: localhost\r\n" + rest)
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("kind", ["uvicorn", "granian"])
def test_sigterm_lets_a_short_reply_finish_and_saves_a_long_one(tmp_path, kind):
    with (
        serve(tmp_path, kind, NO_HOOK=1) as server,
        server.post("short", "slow") as short,
        server.post("long", "slow") as long,
    ):
        readings = [Reading(response).until(b"before") for response in (short, long)]
        server.process.send_signal(signal.SIGTERM)
        server.open_gate("short")
        assert [kinds(of_sse(reading.rest()))[-1] for reading in readings] == ["finish", "abort"]
        server.process.wait(60)
    saved = [text_of(save["messages"][-1]) for id in ("short", "long") for save in server.saves(id)]
    assert saved == ["before after", "before"]


def test_sigterm_saves_a_resumable_stream_that_has_a_reader_with_no_hook(tmp_path):
    with serve(tmp_path, NO_HOOK=1, GRACE=0.5, SAVE_SECONDS=1) as server:
        with server.post("c", "slow", "/resumable") as response:
            reading = Reading(response).until(b"before")
            server.process.send_signal(signal.SIGTERM)
            reading.rest()
        server.process.wait(60)
    assert [text_of(save["messages"][-1]) for save in server.saves("c")] == ["before"]


@pytest.mark.parametrize(
    ("kind", "options", "path"),
    [
        ("uvicorn", ["--timeout-graceful-shutdown", 0], "/chat"),
        ("uvicorn", [], "/resumable"),
        ("granian", [], "/resumable"),
    ],
)
def test_the_lifespan_hook_saves_streams_that_the_server_does_not_wait_for(tmp_path, kind, options, path):
    with serve(tmp_path, kind, *options, GRACE=3600) as server, server.post("c", "slow", path) as response:
        reading = Reading(response).until(b"before")
        if path == "/resumable":
            del reading
            response.close()
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(60)
    assert [text_of(save["messages"][-1]) for save in server.saves("c")] == ["before"]
