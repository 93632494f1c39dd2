"""Requests and responses for Starlette and FastAPI."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Unpack

try:
    from starlette.background import BackgroundTask
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send
except ImportError as error:
    raise ImportError("uimessage.starlette needs Starlette: pip install 'uimessage[starlette]'") from error

from uimessage import _core
from uimessage._messages.request import ChatRequest, RequestOptions, parse_served_request
from uimessage._offloading import offload
from uimessage._serving import exits
from uimessage._serving.headers import UI_MESSAGE_STREAM_HEADERS
from uimessage._serving.origins import is_own_origin
from uimessage._streams.ui_stream import UIMessageStream, check_stream
from uimessage._websocket import serve_websocket

__all__ = ["UIMessageStreamResponse", "read_chat_request", "serve_websocket"]

_STREAM_OPEN = b": stream-open\n\n"
_FIRST_BYTES = 0.02
"""Seconds to wait for a first chunk. Middleware and proxies may hold the headers until there is a body."""
_SEND_BYTES = 16 << 10
"""Granian queues several sends whatever their size, so this bounds what it holds for a stalled reader."""


class UIMessageStreamResponse(Response):
    """Sends a stream, and closes it however the response ends. For `None` it is a 204.

    It notices at once that the client has left, even while nothing is being sent, and returns only when
    `on_end` has run, unless the stream is to go on unread. A comment goes out before the stream has been
    silent for `keep_alive` seconds.
    """

    def __init__(
        self,
        stream: UIMessageStream | None,
        status_code: int = 200,
        headers: Mapping[str, str] | None = None,
        keep_alive: float | None = 15.0,
        background: BackgroundTask | None = None,
    ) -> None:
        if stream is not None:
            check_stream(stream)
        self._subscription = None if stream is None else stream.sse(keep_alive).subscription
        self._keeps_alive = keep_alive is not None
        self.status_code = 204 if stream is None else status_code
        self.background = background
        defaults = {"cache-control": "no-cache"} if stream is None else UI_MESSAGE_STREAM_HEADERS
        self.init_headers(defaults | {name.lower(): value for name, value in (headers or {}).items()})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (subscription := self._subscription) is None:
            await self._send(send)
        else:
            # In a task of its own, a token does not resume the frames of every middleware.
            sending = asyncio.create_task(self._send(send))
            listening = asyncio.create_task(_cancel_at_disconnect(receive, sending))
            subscription.end_response = sending.cancel
            try:
                await asyncio.wait([sending])
            finally:
                sending.cancel()
                listening.cancel()
                await exits.end_response(subscription)
            # Servers report a closed connection as an OSError.
            with suppress(OSError, asyncio.CancelledError):
                sending.result()
        if self.background is not None:
            await self.background()

    async def _send(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if self._subscription is not None:
            cursor = self._subscription.cursor()
            cursor.split(_SEND_BYTES)
            if self._keeps_alive:
                asyncio.get_running_loop().call_later(_FIRST_BYTES, cursor.open_with, _STREAM_OPEN)
            while piece := await cursor:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": b"", "more_body": False})


async def _cancel_at_disconnect(receive: Receive, sending: asyncio.Task[None]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    sending.cancel()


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
    `ConflictError` is a 409. An oversized one is a 413, before it has all been read. `allow_system_messages`
    is `"stored"` by default, so the 400 for a system message may come from `apply`, `Chats` or `messages`.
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
        return _HTTPChatRequest(
            **await offload(size, lambda: parse_served_request(b"".join(pieces), options))
        )


def _may_be_forged(request: Request) -> bool:
    """Whether another site's page sent it in a way that needs no leave from CORS, and so has had none."""
    headers = request.headers
    if headers.get("content-type", "").lower().startswith("application/json"):
        return False
    is_own = is_own_origin(headers, is_secure=request.scope.get("scheme") == "https")
    return not (is_own or headers.get("sec-fetch-site") == "same-origin")
