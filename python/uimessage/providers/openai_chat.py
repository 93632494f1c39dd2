"""OpenAI's Chat Completions, which DeepSeek, Groq, Mistral, xAI, Qwen, vLLM and Ollama also speak."""

from typing import Any

from uimessage import _core
from uimessage._models import model_stream
from uimessage._models.model_stream import EventSource, ModelStream
from uimessage.providers._client import ClientModel
from uimessage.types import Messages

__all__ = ["Model", "from_stream", "to_request"]


def to_request(model_messages: Messages) -> dict[str, Any]:
    """Mended model messages as `messages`, for `client.chat.completions.create`."""
    return _core.to_request(Model.format, model_messages)


def from_stream(source: EventSource) -> ModelStream:
    """The reply in a streamed response, given as its raw bytes or as the SDK's event objects."""
    return model_stream.from_stream(Model.format, source)


class Model(ClientModel):
    """A model behind an `AsyncOpenAI` client. `settings` go into each request; `None` drops a default."""

    format = "openai-chat"
    _history_key = "messages"

    def _resource(self) -> Any:
        return self.client.chat.completions

    def _defaults(self) -> dict[str, Any]:
        return {"stream_options": {"include_usage": True}}
