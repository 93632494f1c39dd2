"""Reads a chat's HTTP request, and gives its refusals a status."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Unpack

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from uimessage import _core
from uimessage._messages.request import ChatRequest, RequestOptions, build_ahead, parse_chat_request
from uimessage._offloading import offload
from uimessage._serving import exits
from uimessage._starlette.origins import is_own_origin


class _InvalidRequestError(HTTPException, _core.ValidationError):
    """An answer of 400, unless the route catches it as the `ValidationError` that it also is."""


class _RequestLimitError(HTTPException, _core.LimitError):
    """The same for a `LimitError`."""


class _RequestConflictError(HTTPException, _core.ConflictError):
    """The same for a `ConflictError`, which is a 409."""


@contextmanager
def _answered_with(status_code: int) -> Iterator[None]:
    try:
        yield
    except (_core.ValidationError, _core.LimitError) as error:
        refusal: _core.UIMessageError
        if isinstance(error, _core.ConflictError):
            refusal = _RequestConflictError(409, str(error))
        elif isinstance(error, _core.LimitError):
            refusal = _RequestLimitError(status_code, str(error))
        else:
            refusal = _InvalidRequestError(status_code, str(error))
        refusal.path, refusal.reason = error.path, error.reason
        raise refusal from error


class _HTTPChatRequest(ChatRequest):
    def refusals(self) -> AbstractContextManager[None]:
        return _answered_with(400)


async def read_chat_request(request: Request, **options: Unpack[RequestOptions]) -> ChatRequest:
    """Read and check a request, with the options of `parse_chat_request`.

    A bad body is an `HTTPException` of 400 that names the place, as is a request that `apply` refuses; a
    `ConflictError` is a 409. An oversized one is a 413, before it has all been read.
    """
    exits.watch_signals()  # A signal may come before this worker's first reply has started.
    if _may_be_forged(request):
        raise HTTPException(415, "content-type: a request from another site must be application/json")
    limit, pieces, size = options.get("max_body_bytes", _core.BODY_BYTES), [], 0
    try:
        with _answered_with(413):
            if (announced := request.headers.get("content-length", "")).isdecimal():
                _core.check_body_size(min(int(announced), limit + 1), limit)
            async for piece in request.stream():
                _core.check_body_size(size := size + len(piece), limit)
                pieces.append(piece)
    except ClientDisconnect as error:
        raise HTTPException(400, "body: the connection closed before its end") from error
    with _answered_with(400):
        parsed = await offload(size, lambda: parse_chat_request(b"".join(pieces), **options))
    await build_ahead(body := _HTTPChatRequest(**vars(parsed)), route=request.scope.get("endpoint"))
    return body


def _may_be_forged(request: Request) -> bool:
    """Whether another site's page sent it in a form for which browsers make no CORS preflight."""
    headers = request.headers
    if headers.get("content-type", "").lower().startswith("application/json"):
        return False
    is_own = is_own_origin(headers, is_secure=request.scope.get("scheme") == "https")
    return not (is_own or headers.get("sec-fetch-site") == "same-origin")
