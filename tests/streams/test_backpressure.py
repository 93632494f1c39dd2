"""A slow reader pauses the producers, and loses nothing."""

import itertools

import pytest

import uimessage as ui
from chat import OPEN, delta, read, text_of, to_sse, turns

TOKEN, COUNT, PAUSE = delta("x" * 1000), 2000, 256 << 10


async def chunks(pulled):
    for chunk in itertools.chain([OPEN], itertools.repeat(TOKEN, COUNT)):
        pulled.append(chunk)
        yield chunk


async def events(pulled):
    async for chunk in chunks(pulled):
        yield to_sse(chunk, done=False)
    yield to_sse()


async def written(writer, pulled):
    async for chunk in chunks(pulled):
        writer.write(chunk)
        await writer.drain()


PRODUCERS = {
    "chunks": lambda writer, pulled: writer.merge(chunks(pulled)),
    "bytes": lambda writer, pulled: writer.merge(ui.from_sse(events(pulled))),
    "transformed": lambda writer, pulled: writer.merge(ui.from_sse(events(pulled), transform=dict)),
    "drain": written,
    "nested": lambda writer, pulled: writer.merge(
        ui.create_ui_message_stream(lambda inner: written(inner, pulled))
    ),
}


@pytest.mark.parametrize("produce", PRODUCERS.values(), ids=PRODUCERS)
async def test_a_stalled_reader_holds_one_buffer(produce):
    pulled = []
    reader = ui.create_ui_message_stream(lambda writer: produce(writer, pulled)).sse()
    first = await anext(reader)
    await turns(50)
    assert PAUSE * 0.9 < len(pulled) * 1000 < PAUSE * 1.1
    assert text_of(ui.assemble(b"".join([first, *await read(reader)]))) == TOKEN["delta"] * COUNT


async def test_one_huge_read_is_relayed_in_steps():
    async def at_once():
        yield to_sse(OPEN, *[TOKEN] * COUNT)

    pieces = await read(
        ui.create_ui_message_stream(lambda writer: writer.merge(ui.from_sse(at_once()))).sse()
    )
    assert max(map(len, pieces)) < PAUSE * 1.1
    assert text_of(ui.assemble(b"".join(pieces))) == TOKEN["delta"] * COUNT
