"""What the application asked of one stream."""

from collections.abc import Callable
from dataclasses import dataclass

from uimessage import _core
from uimessage._streams.events import CheckpointEvent, EndEvent, StepEndEvent
from uimessage.types import Messages


@dataclass(slots=True)
class Settings:
    originals: Messages | None
    draft: _core.Draft
    untracked: object
    """Keeps the garbage collector from walking the original messages while the reply lasts."""
    on_error: Callable[[BaseException], str] | None
    on_step_end: Callable[[StepEndEvent], object] | None
    on_checkpoint: Callable[[CheckpointEvent], object] | None
    on_end: Callable[[EndEvent], object] | None
    checkpoint_interval: float
    finish_timeout: float | None
    """Seconds that the work may go on after the reader has left; `None` to stop it."""
    max_unsent_bytes: int
    max_reply_bytes: int
    add_start: bool = True
    raises: bool = False
    """The reader raises a failure of the work, so no `error` chunk is sent for it."""

    def inherit(self, outer: "Settings", message_id: str) -> None:
        """Take the original messages and the id, if they are lacking, from the stream around this one."""
        self.draft = self.draft.within(outer.draft if self.originals is None else None, message_id)
        if self.originals is None:
            self.originals = outer.originals

    def open_channel(self, enclosing: _core.Inlet | None) -> _core.Inlet:
        """Open a channel for the stream. `enclosing` is the scope that it is nested in."""
        limits = self.max_unsent_bytes, self.max_reply_bytes
        return self.draft.open(self._needs(), self.add_start, *limits, enclosing)

    def open_scope(self, parent: _core.Inlet) -> _core.Inlet:
        """Open a scope for the stream in the channel that it is merged into."""
        return parent.open_scope(self.draft, self._needs())

    def _needs(self) -> tuple[bool, bool]:
        """Whether a callback will ask for the message, and whether one will ask for each step."""
        return bool(self.on_end or self.on_checkpoint), self.on_step_end is not None
