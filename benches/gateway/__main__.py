"""A whole gateway under load, on loopback: a mock provider, the gateway with saving on, and 500 clients.

This process is the provider and the clients. Each token is the time at which it was sent, so a client
knows its latency. Figures are taken in a window in which every stream is open and under way.
"""

import asyncio
import contextlib
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import uvloop

STREAMS, TOKENS, INTERVAL = 500, 100, 0.25
WINDOW = (5.0, 20.0)
HERE = Path(__file__).parent
STAMP = re.compile(rb"@(\d{10,})@")


def uvicorn(module):
    return [sys.executable, "-m", "uvicorn", f"{module}:app", "--log-level", "warning", "--port"]


GATEWAYS = {
    "uimessage, aiohttp": (uvicorn("with_uimessage"), "aiohttp"),
    "uimessage, default client": (uvicorn("with_uimessage"), ""),
    "pydantic-ai, aiohttp": (uvicorn("with_pydantic_ai"), "aiohttp"),
    "pydantic-ai, default client": (uvicorn("with_pydantic_ai"), ""),
    "ai (Node)": (["node", "with_node.mjs"], ""),
}


def event(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1798000000, "model": "m"}
    return b"data: %b\n\n" % json.dumps(head | {"choices": [choice]}, separators=(",", ":")).encode()


def framed(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Load:
    def __init__(self):
        self.waiting, self.all_open, self.began = 0, asyncio.Event(), 0.0
        self.latencies = []

    async def provide(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        writer.write(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
            b"connection: close\r\ntransfer-encoding: chunked\r\n\r\n"
        )
        offset, token = self.waiting / STREAMS, event({"content": "@%d@"})
        self.waiting += 1
        if self.waiting == STREAMS:
            self.began = time.monotonic()
            self.all_open.set()
        await self.all_open.wait()
        for index in range(TOKENS):
            await asyncio.sleep(self.began + (index + offset) * INTERVAL - time.monotonic())
            writer.write(framed(token % time.monotonic_ns()))
        writer.write(framed(event({}, "stop") + b"data: [DONE]\n\n") + framed(b""))
        writer.close()

    async def ask(self, port, number):
        message = {"id": "u", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}
        body = json.dumps({"id": str(number), "trigger": "submit-message", "messages": [message]}).encode()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        head = b"POST /chat HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n"
        writer.write(
            head + b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
        )
        count = 0
        while data := await reader.read(1 << 16):
            now = time.monotonic_ns()
            stamps = STAMP.findall(data)
            self.latencies += [(now - int(stamp)) / 1e6 for stamp in stamps]
            count += len(stamps)
        writer.close()
        assert count == TOKENS

    async def measure(self, port, process):
        """CPU seconds for each token in the window, and those tokens' latencies."""
        async with asyncio.TaskGroup() as clients:
            for number in range(STREAMS):
                clients.create_task(self.ask(port, number))
            await self.all_open.wait()
            marks = []
            for moment in WINDOW:
                await asyncio.sleep(self.began + moment - time.monotonic())
                marks.append((sum(process.cpu_times()[:2]), len(self.latencies)))
        (cpu_before, first), (cpu_after, last) = marks
        return (cpu_after - cpu_before) / (last - first), statistics.quantiles(
            self.latencies[first:last], n=100
        )


def saved(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/saved"
    ) as response:
        return json.load(response)


async def trial(command=None, transport=""):
    """With no command, the clients talk straight to the provider."""
    load = Load()
    async with (
        asyncio.timeout(240),
        await asyncio.start_server(load.provide, "127.0.0.1", backlog=2048) as provider,
    ):
        upstream = provider.sockets[0].getsockname()[1]
        if command is None:
            return await load.measure(upstream, psutil.Process())
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        settings = {
            "PROVIDER": f"http://127.0.0.1:{upstream}",
            "TRANSPORT": transport,
            "NO_PROXY": "127.0.0.1",
        }
        with subprocess.Popen([*command, str(port)], cwd=HERE, env=os.environ | settings) as server:
            try:
                while server.poll() is None:
                    await asyncio.sleep(0.2)
                    with contextlib.suppress(OSError):
                        saved(port)
                        break
                figures = await load.measure(port, psutil.Process(server.pid))
                assert [text.count("@") for text in saved(port)] == [2 * TOKENS] * STREAMS
                return figures
            finally:
                server.kill()


async def main(wanted):
    _, direct = await trial()
    print("| Gateway | CPU a token | Added latency, p50 | p99 |\n|---|--:|--:|--:|")
    for name, gateway in GATEWAYS.items():
        if wanted in name:
            cpu, latency = await trial(*gateway)
            added = [f"{latency[at] - direct[at]:.2f} ms" for at in (49, 98)]
            print(f"| {name} | {cpu * 1e6:.0f} µs | {' | '.join(added)} |", flush=True)


uvloop.run(main("".join(sys.argv[1:])))
