"""Many clients that vanish, stall or finish."""

import asyncio
import json
import random
import resource
import socket
import struct
from contextlib import suppress

import pytest

from processes import eventually
from serving.servers import body, serve

pytestmark = pytest.mark.packages

STREAMS = 1000


@pytest.fixture(autouse=True)
def enough_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4 * STREAMS)), hard))


async def connect(port, id, text, path="/chat"):
    """A connection whose response has begun, so that the server has a stream to save."""
    loop, connection, content = asyncio.get_running_loop(), socket.socket(), json.dumps(body(id, text))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.setblocking(False)
    await loop.sock_connect(connection, ("127.0.0.1", port))
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(content)}\r\n\r\n"
    await loop.sock_sendall(connection, (head + content).encode())
    assert await loop.sock_recv(connection, 12) == b"HTTP/1.1 200"
    return connection


async def read_to_done(connection):
    data = b""
    while b"[DONE]" not in data:
        data += (piece := await asyncio.get_running_loop().sock_recv(connection, 65536))
        assert piece


@pytest.mark.parametrize(
    ("kind", "path"), [("uvicorn", "/chat"), ("granian", "/chat"), ("uvicorn", "/resumable")]
)
async def test_each_stream_is_saved_once_and_nothing_is_left(tmp_path, kind, path):
    chance, all_open = random.Random(3), asyncio.Barrier(STREAMS)
    fates = chance.choices(["finish", "vanish", "reset", "stall"], k=STREAMS)
    delays = [chance.uniform(0, 1.5) for _ in fates]

    # Most clients race with the end of their reply. One in ten of those who leave has a source with no end.
    endless = {index for index in range(0, STREAMS, 10) if fates[index] != "finish" and path == "/chat"}

    async def client(index, fate):
        text = "gated" if index not in endless else "flood" if fate == "stall" else "silent"
        with await connect(server.port, f"c{index}", text, path) as connection:
            await all_open.wait()
            if index == 0:
                eventually(lambda: server.usage()["sources"] == STREAMS)
                server.open_gate("all")
            if fate == "finish":
                await read_to_done(connection)
            elif fate == "stall":
                await asyncio.sleep(2 + delays[index])
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(read_to_done(connection), delays[index])
            if fate == "reset":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    options = ["--backlog", 2 * STREAMS]
    with serve(tmp_path, kind, *options) as server:
        before = server.usage()
        await asyncio.gather(*(client(index, fate) for index, fate in enumerate(fates)))

        def is_as_before():
            now = server.usage()
            return now["sources"] == 0 and all(now[what] <= before[what] for what in ("tasks", "files"))

        eventually(is_as_before)
        saves = [server.saves(f"c{index}") for index in range(STREAMS)]
        assert [len(each) for each in saves] == [1] * STREAMS
        cancelled = {fate for fate, [save] in zip(fates, saves, strict=True) if save["cancelled"]}
        assert all(saves[index][0]["cancelled"] for index in endless)
        assert cancelled == ({"vanish", "reset", "stall"} if path == "/chat" else set())
        assert "Traceback" not in server.log()


@pytest.mark.parametrize("kind", ["uvicorn", "granian"])
async def test_a_stalled_reader_of_an_endless_source_holds_under_a_mebibyte(tmp_path, kind):
    readers = 40
    with serve(tmp_path, kind) as server:
        with server.post("warm", "rich") as response:
            response.read()
        seen = [server.usage()]
        connections = [await connect(server.port, f"c{index}", "flood") for index in range(readers)]

        def has_paused():
            seen.append(server.usage())
            return [usage["produced"] for usage in seen[-10:]] == [seen[-1]["produced"]] * 10

        try:
            eventually(has_paused)
        finally:
            for connection in connections:
                connection.close()
    assert seen[-1]["sources"] == readers
    assert (seen[-1]["memory"] - seen[0]["memory"]) / readers < 1 << 20
