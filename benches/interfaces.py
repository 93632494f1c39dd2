"""Ranks each public function and interface by its distance from a floor. usage: interfaces.py [WORD]

A floor is the least that Python could spend on the same data, with orjson and no checks. The inputs have a
seed and a language that the other benchmarks do not use.
"""

import asyncio
import json
import sqlite3
import sys
import tempfile
import time
from functools import partial
from typing import Any

import orjson
from pydantic import BaseModel
from starlette.websockets import WebSocket

import uimessage as ui
from jobs import flow, gather, run, save
from traffic import ENGLISH, KOREAN, Traffic
from uimessage import providers
from uimessage.chats import Chats
from uimessage.providers import anthropic, bedrock, google, openai_chat, openai_responses
from uimessage.starlette import UIMessageStreamResponse, serve_websocket

SIZES = {"small": (4, 50), "large": (200, 5000)}
"""The turns of a history, and the tokens of a reply."""


class Search(BaseModel):
    search: str


class Orders(BaseModel):
    orders: list[dict[str, Any]]


def new_traffic():
    traffic = Traffic()
    traffic.seed(404)
    traffic.words = ENGLISH + KOREAN
    return traffic


def both_ways(name, function, value, *, gives_json=False):
    """The function on objects, against one walk over them, and on JSON, against one parse."""
    text = orjson.dumps(value)
    yield f"{name}, objects", partial(function, value), partial(orjson.dumps, value)
    floor = (lambda: orjson.dumps(orjson.loads(text))) if gives_json else partial(orjson.loads, text)
    yield f"{name}, JSON", partial(function, text), floor


def history_cases(turns):
    traffic = new_traffic()
    messages = [message for _ in range(turns) for message in traffic.turn()]
    model_messages = ui.convert_to_model_messages(messages)
    hooked = {"orders": ui.Tool(to_model_output=lambda result: {"type": "text", "value": "found"})}
    typed = {"orders": ui.Tool(input_schema=Search, output_schema=Orders)}
    for name, function in {
        "convert_to_model_messages": ui.convert_to_model_messages,
        "convert_to_model_messages, a hook": partial(ui.convert_to_model_messages, tools=hooked),
        "validate_ui_messages": ui.validate_ui_messages,
        "validate_ui_messages, schemas": partial(ui.validate_ui_messages, tools=typed),
    }.items():
        yield from both_ways(name, function, messages)
    yield from both_ways("convert_json", ui.convert_json, messages, gives_json=True)
    for name, function in {
        "prune_messages": partial(ui.prune_messages, reasoning="all", tool_calls="before-last-message"),
        "repair_model_messages": ui.repair_model_messages,
        "fit_messages": partial(ui.fit_messages, max_tokens=turns * 200),
        "to_ui_messages": ui.to_ui_messages,
        **{
            f"{format.__name__.removeprefix(providers.__name__)[1:]}.to_request": format.to_request
            for format in (openai_chat, openai_responses, anthropic, google, bedrock)
        },
    }.items():
        yield from both_ways(name, function, model_messages)
    body = {"id": "chat", "messages": [*messages, traffic.turn()[0]]}
    yield from both_ways("parse_chat_request", ui.parse_chat_request, body)
    yield from both_ways("apply", ui.parse_chat_request(body).apply, messages)


def decoding_cases(tokens):
    traffic = new_traffic()
    events = traffic.answer(traffic.tokens(tokens))
    lines = [line[6:] for line in events.split(b"\n\n")[:-2]]
    chunks, unfinished = list(map(json.loads, lines)), traffic.dump(traffic.orders(tokens // 10)).decode()

    def parse():
        return list(map(orjson.loads, lines))

    def encode():
        return [b"data: " + orjson.dumps(chunk) + b"\n\n" for chunk in chunks]

    async def growing():
        text = ""
        async for chunk in flow(chunks):
            text += chunk.get("delta", "")
            yield {"id": "", "role": "assistant", "parts": [{"type": "text", "text": text[:-1]}]}

    yield "assemble, bytes", partial(ui.assemble, events), parse
    yield "assemble, chunks", partial(ui.assemble, chunks), encode
    yield "SSEDecoder", lambda: ui.SSEDecoder().feed(events), parse
    yield "encode_sse", lambda: list(map(ui.encode_sse, chunks)), encode
    yield (
        "parse_partial_json",
        partial(ui.parse_partial_json, unfinished[:-9]),
        partial(orjson.loads, unfinished),
    )
    yield "read_ui_message_stream", drained(lambda: ui.read_ui_message_stream(flow(chunks))), drained(growing)


def drained(make):
    async def drain():
        async for _ in make():
            pass

    return lambda: run(drain())


def streaming_cases(tokens, chats):
    """Each source gives one token for each turn of the event loop."""
    traffic = new_traffic()
    words = traffic.tokens(tokens)
    events = [event + b"\n\n" for event in traffic.answer(words).split(b"\n\n")[:-1]]
    chunks = [json.loads(event[6:]) for event in events[:-1]]
    completion = [event + b"\n\n" for event in traffic.completion(words).split(b"\n\n")[:-1]]
    objects = [json.loads(event[6:]) for event in completion[:-1]]

    async def write(writer):
        async for chunk in flow(chunks, paced=True):
            writer.write(chunk)

    async def write_text(writer):
        with writer.text() as text:
            async for word in flow(words, paced=True):
                text.write(word)

    def stream(execute=write):
        return ui.create_ui_message_stream(execute, on_end=save)

    def merged(source):
        return drained(lambda: stream(lambda writer: writer.merge(source())).sse())

    def transcoded(pieces):
        source = partial(flow, pieces, paced=True)
        return drained(lambda: ui.to_ui_message_stream(openai_chat.from_stream(source()), on_end=save).sse())

    async def bare():
        async for chunk in flow(chunks, paced=True):
            yield b"data: " + orjson.dumps(chunk) + b"\n\n"

    async def ignore(_):
        pass

    async def respond():
        await UIMessageStreamResponse(stream())({"type": "http"}, asyncio.Future, ignore)

    floor = drained(bare)
    yield "sse", drained(lambda: stream().sse()), floor
    yield "writer.text", drained(lambda: stream(write_text).sse()), floor
    yield "async for", drained(stream), floor
    yield "sse_sync", lambda: list(stream().sse_sync()), floor
    yield "UIMessageStreamResponse", lambda: run(respond()), floor
    yield "merge, a generator", merged(partial(flow, chunks, paced=True)), floor
    yield "merge, from_sse", merged(lambda: ui.from_sse(flow(events, paced=True))), floor
    yield "from_stream, bytes", transcoded(completion), floor
    yield "from_stream, dicts", transcoded(objects), floor
    yield "Chats.reply", lambda: run(reply(chats, write)), floor
    yield "serve_websocket", lambda: run(reply_on_socket(chats, write)), floor


def first_question():
    return {
        "id": ui.generate_id(),
        "messages": [{"id": "u", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}],
    }


async def reply(chats, write):
    request = ui.parse_chat_request(first_question())
    await gather((await chats.reply(request, lambda turn: write(turn.writer), owner="me")).sse())


async def reply_on_socket(chats, write):
    frame = {"type": "send", "requestId": "r", "trigger": "submit-message", **first_question()}
    incoming = asyncio.Queue()
    incoming.put_nowait({"type": "websocket.connect"})
    incoming.put_nowait({"type": "websocket.receive", "text": json.dumps(frame)})

    async def send(message):
        text = message.get("text", "")
        assert not text.startswith('{"type":"error"'), text
        if text.startswith('{"type":"end"'):
            incoming.put_nowait({"type": "websocket.disconnect", "code": 1000})

    socket = WebSocket({"type": "websocket", "headers": []}, incoming.get, send)
    await serve_websocket(socket, chats, lambda turn: write(turn.writer), owner="me")


def storage_cases(turns, chats, folder):
    traffic = new_traffic()
    messages = [message for _ in range(turns) for message in traffic.turn()]
    plain = sqlite3.connect(f"{folder}/{turns}.db", check_same_thread=False)
    plain.executescript("pragma journal_mode=wal; create table messages (json)")

    def write():
        with plain:
            plain.execute("delete from messages")
            plain.executemany("insert into messages values (?)", [(orjson.dumps(one),) for one in messages])

    def read():
        return [orjson.loads(row) for (row,) in plain.execute("select json from messages")]

    async def load():
        return (await chats.load(turns, owner="me")).messages

    yield (
        "Chats.put",
        lambda: run(chats.put(turns, messages, owner="me")),
        lambda: run(asyncio.to_thread(write)),
    )
    write(), run(chats.put(turns, messages, owner="me"))
    yield "Chats.load", lambda: run(load()), lambda: run(asyncio.to_thread(read))


def least_cpu(*functions):
    """Each function's least CPU time, over all threads. They take turns, so that noise meets them alike."""
    least, deadline, rounds = [float("inf")] * len(functions), time.process_time() + 0.2, 0
    while (rounds := rounds + 1) <= 3 or time.process_time() < deadline:
        for index, function in enumerate(functions):
            began = time.process_time()
            function()
            least[index] = min(least[index], time.process_time() - began)
    return least


def main(word, folder):
    chats, rows = Chats(f"sqlite:///{folder}/chats.db"), {}
    for turns, tokens in SIZES.values():
        groups = history_cases(turns), decoding_cases(tokens), streaming_cases(tokens, chats)
        for group in (*groups, storage_cases(turns, chats, folder)):
            for name, ours, floor in group:
                if word in name:
                    rows.setdefault(name, []).append(least_cpu(ours, floor))
    run(chats.aclose())
    print("| Function | Small, µs | × floor | Large, µs | × floor |\n|---|--:|--:|--:|--:|")
    for name, times in sorted(rows.items(), key=lambda row: -row[1][-1][0] / row[1][-1][1]):
        print(f"| {name} |", *(f"{ours * 1e6:,.0f} | {ours / floor:.1f} |" for ours, floor in times))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main("".join(sys.argv[1:]), scratch)
