"""Scripted replies, by the user's text."""

import asyncio

counts = {"sources": 0, "produced": 0}


async def source(*steps):
    """Chunks, and between them whatever is to be waited for."""
    counts["sources"] += 1
    try:
        for step in steps:
            if isinstance(step, dict):
                yield step
                await asyncio.sleep(0)
            else:
                await step()
    finally:
        counts["sources"] -= 1


async def flood():
    counts["sources"] += 1
    try:
        while True:
            counts["produced"] += 1
            yield {"type": "data-tick", "data": "x" * 4000, "transient": True}
    finally:
        counts["sources"] -= 1


def text(*deltas):
    middle = [{"type": "text-delta", "id": "t", "delta": d} if isinstance(d, str) else d for d in deltas]
    return [{"type": "text-start", "id": "t"}, *middle, {"type": "text-end", "id": "t"}]


def call(id, name, **fields):
    return {"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": {"q": id}} | fields


def output(id, value):
    return {"type": "tool-output-available", "toolCallId": id, "output": value}


async def exists(file, interval):
    while not file.exists():
        await asyncio.sleep(interval)


async def pause():
    await asyncio.sleep(0.1)


async def fail():
    raise RuntimeError("secret")


STEP, STEP_END, FINISH = {"type": "start-step"}, {"type": "finish-step"}, {"type": "finish"}
RICH = [
    {"type": "start", "messageMetadata": {"model": "m"}},
    STEP,
    {"type": "reasoning-start", "id": "r"},
    {"type": "reasoning-delta", "id": "r", "delta": "Hm"},
    {"type": "reasoning-end", "id": "r", "providerMetadata": {"anthropic": {"signature": "s"}}},
    {"type": "tool-input-start", "toolCallId": "a", "toolName": "search"},
    {"type": "tool-input-delta", "toolCallId": "a", "inputTextDelta": '{"q":'},
    call("a", "search"),
    output("a", {"hits": [1.5, None]}),
    call("b", "mcp", dynamic=True),
    {"type": "tool-output-error", "toolCallId": "b", "errorText": "No."},
    {"type": "source-url", "sourceId": "s", "url": "https://example.com"},
    {"type": "file", "mediaType": "text/plain", "url": "data:,hi"},
    {"type": "data-progress", "id": "p", "data": 1},
    {"type": "data-progress", "id": "p", "data": 2},
    {"type": "data-note", "data": "unsaved", "transient": True},
    *text("Found ", "<b>it</b> 🚀"),
    STEP_END,
]


def answer(writer, messages, gate):
    async def opened():
        await exists(gate, 0.02)
        gate.unlink()

    async def write(chunk):
        writer.write(chunk)

    slow = [STEP, *text("before", opened, " after"), STEP_END]
    if messages[-1]["role"] == "assistant":
        decided = [part for part in messages[-1]["parts"] if part.get("state") == "approval-responded"]
        results = [
            output(part["toolCallId"], "done")
            if part["approval"]["approved"]
            else {"type": "tool-output-denied", "toolCallId": part["toolCallId"]}
            for part in decided
        ]
        return writer.merge(source(*results, *slow, FINISH))
    match prompt := messages[-1]["parts"][-1]["text"]:
        case "merge":
            writer.merge(source(*text(*"abc")))
            steps = text(*"xyz")
        case "flood":
            return writer.merge(flood())
        case "rich":
            steps = [*RICH, FINISH]
        case "slow":
            steps = [*slow, FINISH]
        case "silent":
            steps = [opened]
        case "gated":
            steps = [lambda: exists(gate.with_stem("all"), 0.25), *text(*["word ", pause] * 10), FINISH]
        case "fail":
            steps = text("so far", fail)
        case "fail at once":
            steps = [fail]
        case "ask":
            steps = [*RICH, STEP, call("c", "locate"), STEP_END, FINISH]
        case "ask signed":
            steps = [call("c", "locate", providerMetadata={"google": {"thoughtSignature": "s"}}), FINISH]
        case "modern":
            newer = [
                {"type": "custom", "kind": "a.b"},
                {"type": "custom", "kind": "a.c", "providerMetadata": {"a": {"id": 1}}},
                {"type": "reasoning-file", "mediaType": "a/b", "url": "data:,"},
            ]
            steps = [
                STEP,
                *newer,
                *text("a", lambda: write(STEP_END), "b"),
                FINISH | {"finishReason": "interrupted"},
            ]
        case "approve":
            request = {
                "type": "tool-approval-request",
                "toolCallId": "c",
                "approvalId": "ok?",
                "signature": "s",
            }
            steps = [*RICH, STEP, call("c", "delete"), request, STEP_END, FINISH]
        case _:
            steps = [*text(f"{len(messages)}: ", prompt), FINISH]
    writer.merge(source(*steps))
