"""The work from which a profile-guided build learns which code is hot. It needs only the package itself.

Code that is not run here is optimised for size, so each hot path has a turn.
"""

import json
import sys
import tempfile
from pathlib import Path

import jobs
import uimessage as ui
from traffic import Style, Traffic
from uimessage import _core, bulk
from uimessage.testing import Call, Reasoning

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from models.wire import ALL_EVENTS, ALL_MODULES, on_the_wire

HOOKS = {"orders": ui.Tool(to_model_output=lambda result: {"type": "text", "value": "found"})}


def histories(chats):
    for text in chats * 4:
        ui.convert_json(text), ui.convert_to_model_messages(text), ui.validate_ui_messages(text)
    for number, text in enumerate(chats):
        body = json.loads(text)
        given, converted = (text, ui.convert_json(text))
        if number % 2:
            given, converted = body, json.loads(converted)
        (
            ui.convert_json(given),
            ui.convert_to_model_messages(given, tools=HOOKS),
            ui.validate_ui_messages(given),
        )
        asked = ui.parse_chat_request(json.dumps(body | {"messages": body["messages"][:-1]}))
        asked.apply(body["messages"][:-2])
        (
            ui.prune_messages(converted, reasoning="all"),
            ui.fit_messages(converted, 1000),
            ui.to_ui_messages(converted),
        )
        for format, module in ALL_MODULES.items():
            module.to_request(converted) if number % 3 else _core.request_body(format, converted)


def provider_events(format, traffic):
    """A response in which each event that has a half of "§§" is repeated, with a token in its place."""
    for event in ALL_EVENTS[format](Reasoning("§§"), "§§", Call("orders", traffic.orders(1)[0], "c")):
        text = json.dumps(event, ensure_ascii=False)
        for token in traffic.tokens(300) if '"§"' in text else ["§"]:
            yield json.loads(text.replace('"§"', json.dumps(token)))


def streams(traffic):
    tokens = traffic.tokens(1000)
    answer = traffic.answer(tokens)
    jobs.paced(tokens[:200])
    for _ in range(15):
        jobs.write(tokens), jobs.assemble(traffic.reads(answer)), ui.assemble(ui.SSEDecoder().feed(answer))
        jobs.assemble(traffic.reads(traffic.tool_call({"orders": traffic.orders(100)})))
        relayed = ui.create_ui_message_stream(lambda writer: writer.merge(ui.from_sse(jobs.flow([answer]))))
        jobs.run(jobs.gather(relayed.sse()))
    for format, module in ALL_MODULES.items():
        events = list(provider_events(format, traffic))
        pieces = on_the_wire(format, events) if format == "bedrock" else traffic.reads(traffic.events(events))
        for source in [pieces] * 10 + [events]:
            stream = ui.to_ui_message_stream(module.from_stream(jobs.flow(source)), on_end=jobs.save)
            assert b'"finish"' in b"".join(jobs.run(jobs.gather(stream.sse())))


def files(traffic, chats, folder):
    (stored := folder / "chats.jsonl").write_bytes(b"\n".join(chats * 3))
    for to in "model", "anthropic", "openai-fine-tuning":
        bulk.convert(stored, folder / "out.jsonl", to=to)
    (log := folder / "log.sse").write_bytes(b"".join(traffic.answer(traffic.tokens(300)) for _ in range(100)))
    bulk.assemble(log, folder / "out.jsonl")


for style in Style(), Style(), Style(), Style(korean=True, read_bytes=256), Style(escaped=True, spaced=True):
    traffic = Traffic(style)
    chats = traffic.chats(150)
    histories(chats)
    streams(traffic)
    with tempfile.TemporaryDirectory() as scratch:
        files(traffic, chats, Path(scratch))
