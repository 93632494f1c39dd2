"""The message layer of Vercel's AI SDK for Python. A browser running `useChat` cannot tell it from Node."""

from uimessage._assemble import StreamError, assemble, read_ui_message_stream
from uimessage._convert import aconvert_to_model_messages, convert_json, convert_to_model_messages
from uimessage._core import (
    Assembler,
    LimitError,
    ProtocolError,
    SSEDecoder,
    UIMessageError,
    ValidationError,
    encode_sse,
    parse_partial_json,
)
from uimessage._events import EndEvent, Outcome, StepEndEvent
from uimessage._run import shutdown
from uimessage._stream import UIMessageStream, create_ui_message_stream
from uimessage._tool import Tool, ToolResult
from uimessage._upstream import from_sse
from uimessage._validate import validate_ui_messages
from uimessage._writer import UIMessageStreamWriter, generate_id
from uimessage.types import DataUIPart, JSONValue, ModelMessage, UIMessage, UIMessageChunk, UIMessagePart

__all__ = [
    "Assembler",
    "DataUIPart",
    "EndEvent",
    "JSONValue",
    "LimitError",
    "ModelMessage",
    "Outcome",
    "ProtocolError",
    "SSEDecoder",
    "StepEndEvent",
    "StreamError",
    "Tool",
    "ToolResult",
    "UIMessage",
    "UIMessageChunk",
    "UIMessageError",
    "UIMessagePart",
    "UIMessageStream",
    "UIMessageStreamWriter",
    "ValidationError",
    "aconvert_to_model_messages",
    "assemble",
    "convert_json",
    "convert_to_model_messages",
    "create_ui_message_stream",
    "encode_sse",
    "from_sse",
    "generate_id",
    "parse_partial_json",
    "read_ui_message_stream",
    "shutdown",
    "validate_ui_messages",
]
from uimessage._api_bulk import *  # noqa: F403
from uimessage._api_models import *  # noqa: F403
from uimessage._api_serving import *  # noqa: F403
