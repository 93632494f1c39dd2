"""Each job as uimessage does it."""

import asyncio
import atexit
from collections import deque

import uimessage as ui
from uimessage.providers import openai_chat

STREAMS = 50

_runner = asyncio.Runner()
atexit.register(_runner.close)
run = _runner.get_loop().run_until_complete


async def flow(items, paced=False):
    for item in items:
        if paced:
            await asyncio.sleep(0)
        yield item


async def gather(pieces):
    return [piece async for piece in pieces]


async def crowd(stream):
    """The pieces of one of many streams that ran at once."""
    return (await asyncio.gather(*(gather(stream()) for _ in range(STREAMS))))[0]


def last(function, bodies):
    """Each result is dropped before the next is made, as a server would."""
    return deque(map(function, bodies), maxlen=1)[0]


def save(end):
    return end.messages


def _written(tokens, paced):
    async def execute(writer):
        writer.write({"type": "text-start", "id": "0"})
        for token in tokens:
            if paced:
                await asyncio.sleep(0)
            writer.write({"type": "text-delta", "id": "0", "delta": token})
        writer.write({"type": "text-end", "id": "0"})

    return ui.create_ui_message_stream(execute, on_end=save).sse()


def write(tokens):
    return run(gather(_written(tokens, False)))


def paced(tokens):
    return run(crowd(lambda: _written(tokens, True)))


def assemble(reads):
    assembler = ui.Assembler()
    for data in reads:
        assembler.feed(data)
    assembler.close()
    return assembler.message


def convert_json(bodies):
    return last(ui.convert_json, bodies)


def convert(bodies):
    return last(ui.convert_to_model_messages, bodies)


def validate(bodies):
    return last(ui.validate_ui_messages, bodies)


def provider(reads):
    return run(gather(ui.to_ui_message_stream(openai_chat.from_stream(flow(reads)), on_end=save).sse()))
