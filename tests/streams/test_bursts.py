"""The tokens of a burst share a piece, and none is held once the burst pauses."""

import asyncio

import pytest

import uimessage as ui
from chat import CLOSE, OPEN, delta, of_sse, read, text_of
from uimessage.resume import ResumableStreams


async def directly(stream):
    return stream.sse()


async def recorded(stream):
    return (await ResumableStreams().start("chat", stream, owner="me")).sse()


async def burst(writer, count):
    writer.write(OPEN)
    for number in range(count):
        await asyncio.sleep(0)
        writer.write(delta(f"{number} "))


@pytest.mark.parametrize("reading", [directly, recorded])
async def test_a_burst_goes_out_whole_and_in_order_in_fewer_pieces(reading):
    pieces = await read(await reading(ui.create_ui_message_stream(lambda writer: burst(writer, 5000))))
    assert text_of(ui.assemble(b"".join(pieces))) == "".join(f"{number} " for number in range(5000))
    assert len(pieces) < 4000


async def test_a_few_quick_chunks_each_get_a_piece():
    pieces = await read(ui.create_ui_message_stream(lambda writer: burst(writer, 10)).sse())
    assert max(piece.count(b"text-delta") for piece in pieces) == 1


@pytest.mark.parametrize("reading", [directly, recorded])
async def test_the_end_of_a_burst_is_sent_while_the_writer_waits(reading):
    seen = asyncio.Event()

    async def execute(writer):
        await burst(writer, 500)
        await seen.wait()
        writer.write(CLOSE)

    async for piece in await reading(ui.create_ui_message_stream(execute)):
        if delta("499 ") in of_sse(piece):
            seen.set()
    assert seen.is_set()


async def test_a_reader_that_is_cancelled_in_a_burst_stops_the_work():
    ends = asyncio.Queue()
    stream = ui.create_ui_message_stream(lambda writer: burst(writer, 10**9), on_end=ends.put_nowait)
    reader = asyncio.create_task(read(stream.sse()))
    for _ in range(500):
        await asyncio.sleep(0)
    reader.cancel()
    assert (await ends.get()).is_cancelled
