"""Calls the application's callbacks of one scope. All but `on_error` run in the stream's supervisor."""

import asyncio
from contextvars import Context

from uimessage import _core
from uimessage._streams.events import (
    MASKED_ERROR,
    CheckpointEvent,
    EndEvent,
    Outcome,
    StepEndEvent,
    log_and_mask,
    logger,
)
from uimessage._streams.settings import Settings
from uimessage._streams.stream import Stream
from uimessage.types import Messages


class Callbacks:
    """Makes the event for each callback, and calls it."""

    __slots__ = ("_context", "_inlet", "_settings", "_stream")

    def __init__(self, settings: Settings, stream: Stream, inlet: _core.Inlet, context: Context) -> None:
        self._settings, self._stream, self._inlet, self._context = settings, stream, inlet, context

    def describe(self, error: BaseException) -> tuple[str, BaseException]:
        """Give the client's text for a failure, and the failure, which is `on_error`'s own if that fails."""
        try:
            text = (self._settings.on_error or log_and_mask)(error)
            if isinstance(text, str):
                return text, error
            raise TypeError(f"on_error must return a str, not {type(text).__name__}") from error
        except (Exception, asyncio.CancelledError) as failure:
            logger.exception("on_error failed")
            return MASKED_ERROR, failure

    async def end_step(self, message: bytes) -> None:
        """Call `on_step_end`. Its failure goes to `on_error`, and no further."""
        event = StepEndEvent(*self._chat(message))
        if failure := await self._stream.call(self._settings.on_step_end, event, self._context):
            self.describe(failure)

    async def checkpoint(self, *, is_periodic: bool) -> BaseException | None:
        """Call `on_checkpoint`, and give its failure."""
        event = CheckpointEvent(*self._chat(self._inlet.checkpoint()), is_periodic)
        return await self._stream.call(self._settings.on_checkpoint, event, self._context, is_checkpoint=True)

    async def end(self, outcome: Outcome, *, is_aborted: bool, is_cancelled: bool) -> BaseException | None:
        """Call `on_end`, and give its failure."""
        if self._settings.on_end is None:
            return None
        inlet, chat = self._inlet, self._chat(self._inlet.message())
        event = EndEvent(*chat, is_aborted, is_cancelled, outcome, inlet.finish_reason, inlet.error_text)
        return await self._stream.call(self._settings.on_end, event, self._context)

    def _chat(self, message: bytes) -> tuple[Messages, bytes, bool]:
        """The first fields of every event."""
        return self._settings.originals or [], message, self._settings.draft.continues
