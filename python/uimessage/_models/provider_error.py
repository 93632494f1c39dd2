"""`ProviderError`, and how a refusal or another library's exception becomes one."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from uimessage._core import UIMessageError, may_pass, refusal_cause

REASON_CHARACTERS = 1000
CODE_CHARACTERS = 100


class ProviderError(UIMessageError):
    """A provider refused a request or sent an error, or the connection to it failed."""

    __module__ = "uimessage"

    status: int | None
    """The HTTP status of a refusal, or the one that an error in mid-stream stands for."""
    code: str | None
    """The provider's name for the error, such as `context_length_exceeded`."""
    retryable: bool
    """Whether the same request may succeed later or elsewhere. By default the status or the code decides."""
    retry_after: float | None
    """The seconds that the provider asked to be left alone."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        retryable: bool | None = None,
        retry_after: float | None = None,
        reason: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after
        self.retryable = (
            may_pass(status, None if code is None else str(code)) if retryable is None else retryable
        )
        self.reason = message if reason is None else reason


class ContextOverflowError(ProviderError):
    """The prompt is too long for the model. A `Budget` lets such a chat go on."""

    __module__ = "uimessage"

    public_message = "This chat is too long for the model. Start a new chat, or send less."


def provider_error(
    message: str, *, status: int | None, code: str | None, reason: str, **facts: Any
) -> ProviderError:
    """Make the error for what a provider has said, in the class that its words call for."""
    if refusal_cause(status, f"{code} {reason}") == "length":
        return ContextOverflowError(
            message, status=status, code=code, reason=reason, **facts | {"retryable": False}
        )
    return ProviderError(message, status=status, code=code, reason=reason, **facts)


def from_response(status: int, headers: Mapping[str, str], body: object) -> ProviderError:
    """The error for a response that is no reply. `body` is its text, or its JSON already parsed.

    The names of `headers` must match in any case, as those of HTTP clients do.
    """
    details = _details(body)
    names = [details.get(key) for key in ("code", "status", "type", "__type")]
    # AWS names the error in a header, and puts a namespace after the name.
    names.append(headers.get("x-amzn-errortype", "").partition(":")[0])
    code = next((_one_line(name, CODE_CHARACTERS) for name in names if name and isinstance(name, str)), None)
    said = next(filter(None, map(details.get, ("message", "Message", "detail"))), body)
    reason = _one_line(f"{said or ''} {_upstream_words(details)}", REASON_CHARACTERS)
    stated: int | None
    if status >= 300:
        what = f"answered with status {status}"
        stated = status
    else:
        numbers = (name for name in names if isinstance(name, int) and 400 <= name < 600)
        what = "sent an error"
        stated = next(numbers, None)
    return provider_error(
        f"the provider {what}" + (f" ({code})" if code else "") + (f": {reason}" if reason else ""),
        status=stated,
        code=code,
        retryable={"true": True, "false": False}.get(headers.get("x-should-retry", "")),
        retry_after=_retry_after(headers),
        reason=reason,
    )


def from_exception(cause: BaseException) -> ProviderError:
    """The error for what a vendor's client, an HTTP client or a socket raised."""
    response = getattr(cause, "response", None)
    status = getattr(cause, "status_code", None) or getattr(response, "status_code", None)
    status = status if isinstance(status, int) else 200
    body = getattr(cause, "body", None)
    # An error in mid-stream comes with the status and headers of a response that began well.
    if status >= 300:
        return from_response(status, getattr(response, "headers", {}), body or str(cause))
    if body:
        return from_response(status, {}, body)
    reason = _one_line(cause, REASON_CHARACTERS)
    message = f"the provider or the connection to it failed ({type(cause).__name__})"
    return ProviderError(f"{message}: {reason}" if reason else message, reason=reason)


def _details(body: object) -> Mapping[str, Any]:
    """The object that describes the error, wherever the provider puts it."""
    if isinstance(body, str):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            return {}
    if isinstance(body, list) and body:  # Google wraps it in a list.
        body = body[0]
    if not isinstance(body, dict):
        return {}
    error = body.get("error")
    return error if isinstance(error, dict) else {"message": error} | body


def _upstream_words(details: Mapping[str, Any]) -> object:
    """What a model's own provider said. OpenRouter's message only says that there was an error."""
    metadata = details.get("metadata")
    return metadata.get("raw") or "" if isinstance(metadata, dict) else ""


def _one_line(text: object, limit: int) -> str:
    """Shorten a provider's text, and take out what could forge a line of a log."""
    printable = "".join(char if char.isprintable() else " " for char in str(text)[: 2 * limit])
    return " ".join(printable.split())[:limit]


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait in seconds, from a header with milliseconds, seconds or a date."""
    from email.utils import mktime_tz, parsedate_tz

    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return None if date is None else max(0.0, mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None
