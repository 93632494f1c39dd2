"""The memory of an idle open stream under uvicorn, beyond that of a bare open response.

Usage: python benches/idle_memory.py [STREAMS]    (Linux; needs starlette and uvicorn)
"""

import asyncio
import gc
import os
import resource
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path

from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

import uimessage as ui
from uimessage.resume import ResumableStreams
from uimessage.starlette import UIMessageStreamResponse

WARM_UP = 200
streams = ResumableStreams()


async def model() -> AsyncIterator[ui.UIMessageChunk]:
    yield {"type": "text-start", "id": "t"}
    yield {"type": "text-delta", "id": "t", "delta": "idle"}
    await asyncio.Future()


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["path"] == "/memory":
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        await PlainTextResponse(f"{pages * os.sysconf('SC_PAGE_SIZE')} idle")(scope, receive, send)
    elif scope["path"] == "/bare":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"idle", "more_body": True})
        await asyncio.Future()
    else:
        stream = ui.create_ui_message_stream(lambda writer: writer.merge(model()), on_end=lambda _: None)
        if scope["path"] == "/resumable":
            stream = await streams.start(ui.generate_id(), stream, owner="me")
        await UIMessageStreamResponse(stream)(scope, receive, send)


def bytes_each(path: str, count: int) -> float:
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        options = ["--fd", str(listener.fileno()), "--lifespan", "off", "--log-level", "error"]
        command = [sys.executable, "-m", "uvicorn", *options, "idle_memory:app"]
        server = subprocess.Popen(command, cwd=Path(__file__).parent, pass_fds=[listener.fileno()])
        stack.callback(server.wait)

        def get(path: str) -> bytes:
            connection = stack.enter_context(socket.create_connection(listener.getsockname(), timeout=60))
            connection.sendall(f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
            data = b""
            while b"idle" not in data:
                if not (piece := connection.recv(4096)):
                    raise ConnectionError("the server hung up")
                data += piece
            return data

        def memory_after(streams: int) -> int:
            for _ in range(streams):
                get(path)
            return int(get("/memory").split()[-2])

        try:
            before = memory_after(WARM_UP)
            return (memory_after(count) - before) / count
        finally:
            server.kill()


def main(count: int = 5000) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2 * count + 1000), hard))
    bare = bytes_each("/bare", count)
    print(f"{count} idle streams; uvicorn's own for a connection: {bare / 1024:.1f} KiB")
    for name in ("plain", "resumable"):
        print(f"{name:>9}: {(bytes_each(f'/{name}', count) - bare) / 1024:.1f} KiB more")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
