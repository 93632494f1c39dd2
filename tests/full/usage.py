"""Typical use, which mypy and pyright must accept. Each `type: ignore` marks a fault that they must find."""

# pyright: reportUnnecessaryTypeIgnoreComment=true

from collections.abc import AsyncIterator
from typing import Literal, TypedDict, assert_type

import uimessage as ui


class Meta(TypedDict):
    tokens: int


class Weather(TypedDict):
    celsius: float


WeatherPart = ui.DataUIPart[Literal["data-weather"], Weather]
StatusPart = ui.DataUIPart[Literal["data-status"], str]
Message = ui.UIMessage[Meta, WeatherPart | StatusPart, Literal["tool-search"]]


def show(body: bytes) -> None:
    messages: list[Message] = ui.validate_ui_messages(body, metadata_schema=Meta | None)
    assert_type(messages[0].get("metadata"), Meta | None)
    for part in messages[0]["parts"]:
        if part["type"] == "data-weather":
            assert_type(part["data"], Weather)
        elif part["type"] == "data-status":
            assert_type(part["data"], str)
        elif part["type"] == "tool-search":
            assert_type(part["toolCallId"], str)
        elif part["type"] == "text":
            assert_type(part["text"], str)
    for message in ui.convert_to_model_messages(messages):
        if message["role"] == "system":
            assert_type(message["content"], str)


async def tokens() -> AsyncIterator[ui.UIMessageChunk]:
    yield {"type": "text-start", "id": "t"}


async def execute(writer: ui.UIMessageStreamWriter) -> None:
    writer.write({"type": "data-weather", "data": {"celsius": 4}})
    writer.write({"type": "text-delta", "id": "t", "delta": "Hi"})
    writer.write({"type": "text-delta", "id": "t", "text": "Hi"})  # type: ignore
    writer.set_outcome("done")  # type: ignore
    writer.merge(tokens())
    with writer.text() as text:
        text.write("Hi")
    await writer.drain()


async def save(end: ui.EndEvent) -> None:
    for part in end.response_message["parts"]:
        if part["type"] == "text":
            assert_type(part["text"], str)


async def respond(history: list[Message]) -> None:
    async with ui.create_ui_message_stream(execute, original_messages=history, on_end=save) as stream:
        async for chunk in stream:
            if chunk["type"] == "text-delta":
                assert_type(chunk["delta"], str)
    async for piece in ui.create_ui_message_stream(execute).sse():
        assert_type(piece, bytes)
