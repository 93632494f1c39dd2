"""`create_ui_message_stream`, and the stream that it returns."""

import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import TYPE_CHECKING, Literal, Self, TypedDict

from uimessage import _core
from uimessage._streams import writer
from uimessage._streams.events import EndEvent, StepEndEvent
from uimessage._streams.reading import Reader, chunks, pieces
from uimessage._streams.run import Run
from uimessage._streams.settings import Settings
from uimessage._streams.writer import UIMessageStreamWriter
from uimessage.types import Messages, UIMessageChunk

if TYPE_CHECKING:
    from uimessage._streams.sync import SyncReader


class UIMessageStream:
    """One reply on its way to a client. It is read once: as chunks, as bytes, or by a writer's `merge`."""

    __slots__ = ("__weakref__", "_run")

    def __init__(self, run: Run) -> None:
        self._run = run

    def __aiter__(self) -> AsyncIterator[UIMessageChunk]:
        self._run.claim()
        return Reader(self._run, chunks(self._run))

    def sse(self, keep_alive: float | None = 15.0) -> Reader[bytes]:
        """The stream as server-sent events, ending in `[DONE]`. Chunks that are ready together are one piece.

        A comment goes out before the stream has been silent for `keep_alive` seconds.
        """
        return Reader(self._run, self._pieces(keep_alive))

    def sse_sync(self, keep_alive: float | None = 15.0) -> "SyncReader":
        """`sse` as the body of a WSGI response. The stream runs on a background event loop."""
        from uimessage._streams.sync import SyncReader

        return SyncReader(self._run, self._pieces(keep_alive))

    def _pieces(self, keep_alive: float | None) -> AsyncGenerator[bytes, None]:
        if keep_alive is not None and not keep_alive > 0:
            raise ValueError("keep_alive is a positive number of seconds, or None")
        self._run.claim()
        return pieces(self._run, keep_alive, _core.DONE)

    def abort(self, reason: str | None = None) -> None:
        """Stop the work, and end the stream with an `abort` chunk. Any thread may call it."""
        if not isinstance(reason, str | None):
            raise TypeError(f"reason is a str for the client to see, not {type(reason).__name__}")
        self._run.abort(reason)
        self._run.end_unclaimed()

    async def aclose(self) -> None:
        """Leave, as a client that disconnects does. If that stops the work, wait for `on_end`."""
        await self._run.aclose()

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


class StreamOptions(TypedDict, total=False):
    """The keyword arguments of `create_ui_message_stream`, for functions that pass them on."""

    original_messages: Messages | None
    on_error: Callable[[BaseException], str] | None
    on_step_end: Callable[[StepEndEvent], object] | None
    on_end: Callable[[EndEvent], object] | None
    on_finish: Callable[[EndEvent], object] | None
    generate_id: Callable[[], str] | None
    on_disconnect: Literal["cancel", "finish"]
    client_version: Literal[5, 6, 7]
    finish_timeout: float
    max_unsent_bytes: int


def _check_callbacks(**callbacks: object) -> None:
    """Now, because a fault in `on_end` would otherwise show only when the reply is lost."""
    for name, callback in callbacks.items():
        if callback is not None and not callable(callback):
            raise TypeError(f"{name} must be a function, not {type(callback).__name__}")


def create_ui_message_stream(
    execute: Callable[[UIMessageStreamWriter], object],
    *,
    original_messages: Messages | None = None,
    on_error: Callable[[BaseException], str] | None = None,
    on_step_end: Callable[[StepEndEvent], object] | None = None,
    on_end: Callable[[EndEvent], object] | None = None,
    on_finish: Callable[[EndEvent], object] | None = None,
    generate_id: Callable[[], str] | None = None,
    on_disconnect: Literal["cancel", "finish"] = "cancel",
    client_version: Literal[5, 6, 7] = 7,
    finish_timeout: float = 600.0,
    max_unsent_bytes: int = _core.EVENT_BYTES,
) -> UIMessageStream:
    """Create a stream of what `execute(writer)` writes and merges. `execute` starts at the first read.

    `execute`, `on_step_end` and `on_end` may be async, or sync and run on the event loop. `on_end` runs
    exactly once and to completion, however the stream ends; its event holds `original_messages` with
    the reply. `on_error` turns a failure into the text that the client sees; the default logs it and
    says nothing of it. When the reader leaves, the work is cancelled, or with `on_disconnect="finish"`
    goes on unread for up to `finish_timeout` seconds. `client_version` is the major version of the
    browser's `ai` package: for 5 and 6, newer chunks are dropped or mapped if that is safe, and else raise.
    """
    _check_callbacks(
        execute=execute,
        on_error=on_error,
        on_step_end=on_step_end,
        on_end=on_end,
        on_finish=on_finish,
        generate_id=generate_id,
    )
    if on_finish is not None:
        warnings.warn("on_finish is deprecated; pass on_end", DeprecationWarning, stacklevel=2)
    if on_disconnect not in ("cancel", "finish"):
        raise ValueError('on_disconnect is "cancel" or "finish"')
    if not isinstance(message_id := (generate_id or writer.generate_id)(), str):
        raise TypeError(f"generate_id must return a str, not {type(message_id).__name__}")
    settings = Settings(
        originals=None if original_messages is None else _core.load_messages(original_messages),
        message_id=message_id,
        own_id=generate_id is not None,
        on_error=on_error,
        on_step_end=on_step_end,
        on_end=on_end or on_finish,
        finish_unread=finish_timeout if on_disconnect == "finish" else None,
        max_unsent_bytes=max_unsent_bytes,
        client_version=client_version,
    )
    return UIMessageStream(Run(lambda run: execute(UIMessageStreamWriter(run)), settings))
