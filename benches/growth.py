"""Time and peak memory at 1, 10 and 100 times the size. Linear growth multiplies each by ten at most."""

import ctypes
import multiprocessing
import re
import timeit
from pathlib import Path

import jobs
import uimessage as ui
from traffic import Traffic

CALL = {"type": "tool-input-available", "toolName": "f", "input": {}}


def stream(make):
    return jobs.assemble, lambda t, n: [
        t.events(chunk for index in range(500 * n) for chunk in make(str(index)))
    ]


def calls_then_results(traffic, n):
    ids = [{"toolCallId": str(index)} for index in range(500 * n)]
    return [
        traffic.events(
            [CALL | id for id in ids] + [{"type": "tool-output-available", "output": 1} | id for id in ids]
        )
    ]


WORK = {
    "write": (jobs.write, lambda t, n: t.tokens(5000 * n)),
    "paced": (jobs.paced, lambda t, n: t.tokens(50 * n)),
    "assemble": (jobs.assemble, lambda t, n: [t.answer(t.tokens(5000 * n))]),
    "tool-input": (jobs.assemble, lambda t, n: [t.tool_call({"orders": t.orders(500 * n)})]),
    "convert-json": (jobs.convert_json, lambda t, n: [t.chat(100 * n)]),
    "convert": (jobs.convert, lambda t, n: [t.chat(100 * n)]),
    "validate": (jobs.validate, lambda t, n: [t.chat(100 * n)]),
    "provider": (jobs.provider, lambda t, n: [t.completion(t.tokens(2000 * n))]),
    "parts": stream(lambda id: [{"type": "text-start", "id": id}, {"type": "data-row", "id": id, "data": 1}]),
    "tool calls": (jobs.assemble, calls_then_results),
    "metadata updates": stream(
        lambda id: [{"type": "message-metadata", "messageMetadata": {"seen": {id: 1}}}]
    ),
}


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, scale):
    job, make = WORK[name]
    given = make(Traffic(), scale)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident("VmRSS")
    job(given)
    return resident("VmHWM") - before, min(timeit.repeat(lambda: job(given), number=1, repeat=5))


def snapshots(orders):
    """Seconds for each snapshot of a text that follows a tool output."""
    traffic = Traffic()
    output = {"type": "tool-output-available", "toolCallId": "c", "output": traffic.orders(orders)}
    chunks = [CALL | {"toolCallId": "c"}, output, *ui.SSEDecoder().feed(traffic.answer(traffic.tokens(1000)))]

    async def read():
        times = [timeit.default_timer() async for _ in ui.read_ui_message_stream(jobs.flow(chunks))]
        return (times[-1] - times[2]) / (len(times) - 3)

    return min(jobs.run(read()) for _ in range(10))


def main():
    print("| Job | ms at 1× | 10× | 100× | MiB at 1× | 10× | 100× |\n|---|--:|--:|--:|--:|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        for name in WORK:
            memory, times = zip(*(fresh.apply(measure, (name, scale)) for scale in (1, 10, 100)), strict=True)
            cells = [f"{time * 1000:.3g}" for time in times] + [f"{peak:.1f}" for peak in memory]
            print(f"| {name} | {' | '.join(cells)} |")
    small, large = snapshots(1) * 1e6, snapshots(10_000) * 1e6
    print(f"\nA snapshot: {small:.1f} µs, and {large:.1f} µs after 10,000 rows of output")


if __name__ == "__main__":
    main()
