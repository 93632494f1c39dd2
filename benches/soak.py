"""A million streams in one process, ended in every way. Resident memory should stay flat."""

import asyncio
import logging
import sys

import psutil

import uimessage as ui
from jobs import flow
from traffic import Traffic

STREAMS, AT_ONCE = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, 100
traffic = Traffic()
HISTORY, READS = traffic.chat(1), traffic.answer(traffic.tokens(4)).splitlines(keepends=True)
saves = 0


def save(end):
    global saves
    saves += 1


async def one(number):
    ending = ["whole", "cut", "left", "aborted"][number % 4]
    source = ui.from_sse(flow(READS[:5] if ending == "cut" else READS, paced=ending != "whole"))
    stream = ui.create_ui_message_stream(
        lambda writer: writer.merge(source), original_messages=HISTORY, on_end=save
    )
    async with stream:
        async for _ in stream.sse():
            if ending == "left":
                break
            if ending == "aborted":
                stream.abort()


async def main():
    logging.disable()
    for begun in range(0, STREAMS, AT_ONCE):
        await asyncio.gather(*map(one, range(begun, begun + AT_ONCE)))
        if (begun + AT_ONCE) % (STREAMS // 10) == 0:
            print(f"{saves:>9,} saves: {psutil.Process().memory_info().rss / 2**20:.1f} MiB", flush=True)
    assert saves == STREAMS


asyncio.run(main())
