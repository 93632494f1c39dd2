"""Typical use, which mypy and pyright must accept. Each `type: ignore` marks a fault that they must find."""

# pyright: reportUnnecessaryTypeIgnoreComment=true

from collections.abc import AsyncIterator
from typing import Any, Literal, TypedDict, assert_type

import uimessage as ui
from uimessage.testing import ScriptedModel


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


def list_calls(message: ui.UIMessage, typed: Message) -> None:
    for part in message["parts"]:
        if ui.is_tool_part(part):
            assert_type(part["toolCallId"], str)
            assert_type(ui.tool_name(part), str)
        elif ui.is_data_part(part):
            print(part["data"])
        elif part["type"] == "text":
            assert_type(part["text"], str)
        else:
            print(part["toolCallId"])  # type: ignore
    for own in typed["parts"]:
        if ui.is_tool_part(own):
            print(own["state"], ui.tool_name(own))
        elif own["type"] == "data-weather":
            assert_type(own["data"], Weather)
        elif ui.is_data_part(own):
            print(own["data"])


async def upper(chunks: AsyncIterator[ui.UIMessageChunk]) -> AsyncIterator[ui.UIMessageChunk]:
    async for chunk in chunks:
        if chunk["type"] == "text-delta":
            chunk["delta"] = chunk["delta"].upper()
        yield chunk


def prepare(step: ui.NextStep) -> None:
    step.messages = ui.fit_messages(step.messages, 1000)
    step.system, step.tool_choice = "Be brief.", "none"
    step.number = 1  # type: ignore


async def ask(history: list[ui.UIMessage], stored: list[dict[str, Any]]) -> None:
    model = ui.Fallback(ScriptedModel(), ScriptedModel())
    ui.stream_text(model, history)  # type: ignore
    ui.fit_messages(history, 1000)  # type: ignore
    ui.stream_text(model, stored)
    ui.stream_text(model, ui.convert_json(history))
    ui.stream_text(model, [{"role": "user", "content": "Hi"}], system={"role": "system", "content": "Hi"})
    ui.stream_text(model, "Hi", timeout=60)  # type: ignore
    result = ui.stream_text(
        model,
        ui.convert_to_model_messages(history),
        prepare_step=prepare,
        stop_when=lambda steps: steps[-1].tool_calls[0]["toolName"] == "done",
        timeout=ui.Timeout(tool=5),
    )
    ui.to_ui_message_stream(result, transform=[ui.smooth(), upper])
    assert_type(await result.text(), str)
    ui.stream_text(model, [*ui.convert_to_model_messages(history), *result.response_messages])
