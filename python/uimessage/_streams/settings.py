"""What the application asked of one stream."""

from collections.abc import Callable
from dataclasses import dataclass

from uimessage import _core
from uimessage._streams.events import EndEvent, StepEndEvent
from uimessage.types import UIMessage


@dataclass(slots=True)
class Settings:
    originals: list[UIMessage] | None
    message_id: str
    own_id: bool
    on_error: Callable[[BaseException], str] | None
    on_step_end: Callable[[StepEndEvent], object] | None
    on_end: Callable[[EndEvent], object] | None
    finish_unread: float | None
    """Seconds that the work may go on after the reader has left; `None` to stop it."""
    max_unsent_bytes: int
    client_version: int
    add_start: bool = True

    def inherit(self, outer: "Settings", message_id: str) -> None:
        """Take what is lacking from the stream that this one is merged into."""
        if self.originals is None:
            self.originals = outer.originals
        if not self.own_id:
            self.message_id = message_id
        self.on_error = self.on_error or outer.on_error
        self.client_version = min(self.client_version, outer.client_version)

    def open_channel(self, outer: _core.Channel | None = None) -> _core.Channel:
        return _core.Channel(
            self.originals[-1] if self.originals else None,
            self.message_id,
            outer=outer.inlet() if outer else None,
            add_start=self.add_start and outer is None,
            keep_steps=self.on_step_end is not None,
            max_unsent_bytes=self.max_unsent_bytes,
            client_version=self.client_version,
        )

    def chat_with(self, reply: UIMessage, continues: bool) -> tuple[list[UIMessage], UIMessage, bool]:
        """The first fields of a callback's event."""
        originals = self.originals or []
        return [*(originals[:-1] if continues else originals), reply], reply, continues
