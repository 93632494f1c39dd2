"""`create_ui_message_stream`, and the stream that it returns."""

import operator
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Literal, Self, TypedDict, Unpack

from uimessage import _core
from uimessage._serving.wsgi import SyncReader
from uimessage._streams import writer
from uimessage._streams.events import CheckpointEvent, EndEvent, StepEndEvent
from uimessage._streams.reading import ByteReader, Reader, Subscription, chunks
from uimessage._streams.scope import Scope, Source
from uimessage._streams.settings import Settings
from uimessage._streams.writer import ExecuteSource, UIMessageStreamWriter
from uimessage.types import Messages, UIMessageChunk


class UIMessageStream:
    """One reply on its way to a client. It is read once: as chunks, as bytes, or by a writer's `merge`."""

    __slots__ = ("__weakref__", "_subscription")

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription

    def __aiter__(self) -> AsyncIterator[UIMessageChunk]:
        self._subscription.claim()
        self._subscription.watch()
        return Reader(self._subscription, chunks(self._subscription))

    def __ui_source__(self) -> Source | Scope:
        return self._subscription.as_source()

    def sse(self, keep_alive: float | None = 15.0) -> Reader[bytes]:
        """Read the stream as server-sent events, ending in `[DONE]`.

        A comment goes out before the stream has been silent for `keep_alive` seconds.
        """
        if keep_alive is not None and not keep_alive > 0:
            raise ValueError("keep_alive is a positive number of seconds, or None")
        self._subscription.claim()
        self._subscription.keep_alive = keep_alive
        return ByteReader(self._subscription)

    def sse_sync(self, keep_alive: float | None = 15.0) -> SyncReader:
        """Read the stream as the body of a WSGI response. It runs on a background event loop."""
        return SyncReader(self.sse(keep_alive))

    def abort(self, reason: str | None = None) -> None:
        """Stop the work, and end the stream with an `abort` chunk. Any thread may call it."""
        if not isinstance(reason, str | None):
            raise TypeError(f"reason is a str for the client to see, not {type(reason).__name__}")
        self._subscription.abort(reason)

    async def aclose(self) -> None:
        """Leave, as a client that disconnects does. If that stops the work, wait for `on_end`."""
        await self._subscription.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def check_stream(stream: object) -> None:
    if not isinstance(stream, UIMessageStream):
        raise TypeError(
            f"expected a UIMessageStream, not {type(stream).__name__}; "
            "see create_ui_message_stream and to_ui_message_stream"
        )


class ReplyOptions(TypedDict, total=False):
    """The options of `create_ui_message_stream` that `Chats.reply` passes on."""

    on_error: Callable[[BaseException], str] | None
    on_step_end: Callable[[StepEndEvent], object] | None
    on_checkpoint: Callable[[CheckpointEvent], object] | None
    on_end: Callable[[EndEvent], object] | None
    generate_id: Callable[[], str] | None
    on_disconnect: Literal["cancel", "finish"]
    client_version: Literal[5, 6, 7]
    checkpoint_interval: float
    finish_timeout: float
    max_unsent_bytes: int
    max_reply_bytes: int


class StreamOptions(ReplyOptions, total=False):
    """The keyword arguments of `create_ui_message_stream`, for functions that pass them on."""

    original_messages: Messages | None
    on_finish: Callable[[EndEvent], object] | None


def create_ui_message_stream(
    execute: Callable[[UIMessageStreamWriter], object], **options: Unpack[StreamOptions]
) -> UIMessageStream:
    """Create a stream of what `execute(writer)` writes and merges. `execute` starts at the first read.

    `execute` and the `on_*` callbacks, but for `on_error`, may be async, or sync and run on the event loop.
    `on_end` runs exactly once and to completion, however the stream ends; its event holds
    `original_messages` with the reply. `on_checkpoint` gets what to store in case the process dies: around
    each server tool, and every `checkpoint_interval` seconds. `on_error` turns a failure into the text
    that the client sees; the default logs it and says nothing of it.

    When the reader leaves, the work is cancelled, or with `on_disconnect="finish"` goes on unread for up to
    `finish_timeout` seconds. `client_version` is the major version of the browser's `ai` package: for 5
    and 6, newer chunks are dropped or mapped if that is safe, and else raise.
    """
    _check_callbacks(execute=execute)
    return UIMessageStream(Subscription(Scope(ExecuteSource(execute), make_settings(**options))))


def make_settings(
    *,
    original_messages: Messages | None = None,
    on_error: Callable[[BaseException], str] | None = None,
    on_step_end: Callable[[StepEndEvent], object] | None = None,
    on_checkpoint: Callable[[CheckpointEvent], object] | None = None,
    on_end: Callable[[EndEvent], object] | None = None,
    on_finish: Callable[[EndEvent], object] | None = None,
    generate_id: Callable[[], str] | None = None,
    on_disconnect: Literal["cancel", "finish"] = "cancel",
    client_version: Literal[5, 6, 7] = 7,
    checkpoint_interval: float = 2.0,
    finish_timeout: float = 600.0,
    max_unsent_bytes: int = _core.EVENT_BYTES,
    max_reply_bytes: int = _core.REPLY_BYTES,
) -> Settings:
    """Check a stream's options now, because a fault in `on_end` would show only when the reply is lost."""
    _check_callbacks(
        on_error=on_error,
        on_step_end=on_step_end,
        on_checkpoint=on_checkpoint,
        on_end=on_end,
        on_finish=on_finish,
        generate_id=generate_id,
    )
    if on_finish is not None:
        warnings.warn("on_finish is deprecated; pass on_end", DeprecationWarning, stacklevel=3)
    if on_disconnect not in ("cancel", "finish"):
        raise ValueError('on_disconnect is "cancel" or "finish"')
    if not (checkpoint_interval > 0 and finish_timeout >= 0):
        raise ValueError("checkpoint_interval and finish_timeout are positive numbers of seconds")
    if not isinstance(message_id := (generate_id or writer.generate_id)(), str):
        raise TypeError(f"generate_id must return a str, not {type(message_id).__name__}")
    latest, untracked = original_messages, None
    if not isinstance(original_messages, bytes | str | None):
        untracked = _core.Untracked(original_messages)
        original_messages = _core.load_messages(original_messages)  # A copy, since the list may change.
        latest = original_messages[-1:]
    return Settings(
        originals=original_messages,
        draft=_core.Draft(latest, message_id, generate_id is not None, client_version),
        untracked=untracked,
        on_error=on_error,
        on_step_end=on_step_end,
        on_checkpoint=on_checkpoint,
        on_end=on_end or on_finish,
        checkpoint_interval=checkpoint_interval,
        finish_timeout=finish_timeout if on_disconnect == "finish" else None,
        max_unsent_bytes=operator.index(max_unsent_bytes),
        max_reply_bytes=operator.index(max_reply_bytes),
    )


def _check_callbacks(**callbacks: object) -> None:
    for name, callback in callbacks.items():
        if callback is not None and not callable(callback):
            raise TypeError(f"{name} must be a function, not {type(callback).__name__}")
