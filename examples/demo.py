"""Converts a chat with a tool call and an approval, streams a reply to it, and prints what would be saved."""

import asyncio
import json
from collections.abc import AsyncIterator

import uimessage as ui

CHAT = b"""[
  {"id": "u1", "role": "user", "parts": [{"type": "text", "text": "Refund order 7, please."}]},
  {"id": "a1", "role": "assistant", "parts": [
    {"type": "step-start"},
    {"type": "tool-find_order", "toolCallId": "c1", "state": "output-available",
     "input": {"order": 7}, "output": {"total": 19.5}},
    {"type": "step-start"},
    {"type": "tool-refund", "toolCallId": "c2", "state": "approval-responded",
     "input": {"order": 7}, "approval": {"id": "p1", "approved": true}}]}
]"""


async def answer() -> AsyncIterator[ui.UIMessageChunk]:
    yield {"type": "start-step"}
    yield {"type": "text-start", "id": "t"}
    for token in "Refunded", " €19.50", ".":
        yield {"type": "text-delta", "id": "t", "delta": token}
    yield {"type": "text-end", "id": "t"}
    yield {"type": "finish-step"}
    yield {"type": "finish", "finishReason": "stop"}


def execute(writer: ui.UIMessageStreamWriter) -> None:
    writer.data("status", "refunding", transient=True)
    writer.write({"type": "tool-output-available", "toolCallId": "c2", "output": {"refunded": 19.5}})
    writer.merge(answer())


async def main() -> None:
    messages = ui.validate_ui_messages(CHAT)
    print("# What the model sees")
    for message in ui.convert_to_model_messages(messages):
        print(json.dumps(message))

    print("\n# What the browser gets")
    ends: list[ui.EndEvent] = []
    async for piece in ui.create_ui_message_stream(
        execute, original_messages=messages, on_end=ends.append
    ).sse():
        print(piece.decode(), end="")

    print("# What is saved")
    for saved in ends[0].messages:
        print(json.dumps(saved, ensure_ascii=False))


if __name__ == "__main__":
    asyncio.run(main())
