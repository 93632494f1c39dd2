"""Anthropic's Messages."""

from collections.abc import Mapping
from typing import Any

from uimessage import _core
from uimessage._models import model_stream
from uimessage._models.model_stream import EventSource, ModelStream
from uimessage._models.timeouts import DEFAULT_TIMEOUT, Timeout
from uimessage.providers._model import REQUEST_OPTIONS, BaseModel
from uimessage.providers._service import Key, Service, headers_from
from uimessage.types import Messages

__all__ = ["Model", "from_stream", "to_request"]

BINDING_BETA = "thinking-binding-controls-2026-08-01"


def to_request(model_messages: Messages, *, model: str = "", dialect: str | None = None) -> dict[str, Any]:
    """Mended model messages as `messages` and any `system`, for `client.messages.create`."""
    return _core.to_request(Model.format, model_messages, model, dialect)


def from_stream(
    source: EventSource, *, model: str = "", dialect: str | None = None, timeout: Timeout = DEFAULT_TIMEOUT
) -> ModelStream:
    """The reply in a streamed response, given as its raw bytes or as the SDK's event objects."""
    return model_stream.from_stream(Model.format, source, model, dialect, timeout)


class Model(BaseModel):
    """A model behind an `Endpoint` or an `AsyncAnthropic` client.

    `settings` go into each request, and `None` drops a default.
    """

    format = "anthropic"
    _base_url_variable = "ANTHROPIC_BASE_URL"
    _request_options = (*REQUEST_OPTIONS, "betas", "workspace_id", "user_profile_id")

    def _service(self, base_url: str | None) -> Service:
        betas = self.settings.get("betas")
        headers = {
            # The AI SDK's version. The next refuses `temperature`, and compatible servers may not know it.
            "anthropic-version": "2023-06-01",
            "anthropic-beta": betas if isinstance(betas, str) else ",".join(betas or ()) or None,
            "anthropic-workspace-id": self.settings.get("workspace_id"),
            "anthropic-user-profile-id": self.settings.get("user_profile_id"),
        }
        keys = [Key("ANTHROPIC_API_KEY", "x-api-key", ""), Key("ANTHROPIC_AUTH_TOKEN")]
        given = {name: value for name, value in headers.items() if value is not None}
        custom = headers_from("ANTHROPIC_CUSTOM_HEADERS")
        return Service("https://api.anthropic.com", "v1/messages", keys, custom | given)

    def _added_headers(self, body: bytes, headers: Mapping[str, object]) -> dict[str, str]:
        # Inside a JSON string these quotes would be escaped, so no user's text matches.
        if not _core.has_text(body, b'"block_binding":{'):
            return {}
        given = headers.get("anthropic-beta") or self.settings.get("betas") or ()
        betas = (
            given.split(",") if isinstance(given, str) else given if isinstance(given, list | tuple) else ()
        )
        return {"anthropic-beta": ",".join(dict.fromkeys([*map(str.strip, betas), BINDING_BETA]))}

    def _resource(self) -> Any:
        return self.client.beta.messages if "betas" in self.settings else self.client.messages

    def _defaults(self) -> dict[str, Any]:
        return {"max_tokens": 8192}
