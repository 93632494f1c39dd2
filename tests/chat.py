"""Short ways to write chunks, messages and streams in tests."""

import asyncio
import json
from collections import Counter

import uimessage as ui

START, FINISH = {"type": "start"}, {"type": "finish"}
OPEN, CLOSE = {"type": "text-start", "id": "t"}, {"type": "text-end", "id": "t"}
MASKED = {"type": "error", "errorText": "An error occurred."}


def delta(text):
    return {"type": "text-delta", "id": "t", "delta": text}


def user(text="hi"):
    return {"id": "u", "role": "user", "parts": [{"type": "text", "text": text}]}


def assistant(*parts):
    return {"id": "a", "role": "assistant", "parts": list(parts)}


def call(**fields):
    return {
        "type": "tool-f",
        "toolCallId": "c",
        "state": "output-available",
        "input": {},
        "output": 1,
    } | fields


def to_sse(*chunks, done=True):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode() + b"data: [DONE]\n\n" * done


def of_sse(data):
    return [json.loads(line[6:]) for line in data.split(b"\n") if line.startswith(b"data: {")]


def kinds(chunks):
    return [chunk["type"] for chunk in chunks]


def text_of(message):
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


def accepted_by(add):
    """Whether `add` takes a chunk in its order."""

    def accepts(chunk):
        try:
            add(chunk)
        except ui.ProtocolError:
            return False
        return True

    return accepts


def claim_once():
    """A `claim` for `Approvals`, which grants only the first request for each approval."""
    requests = Counter()

    def claim(approval_id):
        requests[approval_id] += 1
        return requests[approval_id] == 1

    return claim


async def source(*items):
    for item in items:
        await asyncio.sleep(0)
        yield item


async def read(items):
    return [item async for item in items]


async def run(execute, **options):
    """Read a stream to its end: its chunks, and the one event that `on_end` got."""
    ends = []
    chunks = await read(ui.create_ui_message_stream(execute, on_end=ends.append, **options))
    [end] = ends
    return chunks, end


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def turns(count=20):
    for _ in range(count):
        await asyncio.sleep(0)
