"""The writer that `execute` gets."""

import os
from collections.abc import AsyncIterable, Callable
from typing import Literal, Self

from uimessage._streams.events import Outcome, Status, log_and_mask
from uimessage._streams.merging import merge
from uimessage._streams.run import Run
from uimessage.types import ProviderMetadata, WritableChunk


def generate_id() -> str:
    """A random id of 24 characters."""
    return os.urandom(12).hex()


class PartWriter:
    """One text or reasoning part. Entering opens it and leaving closes it."""

    __slots__ = ("_delta", "_kind", "_metadata", "_write", "id")

    def __init__(
        self,
        write: Callable[[object], None],
        kind: Literal["text", "reasoning"],
        metadata: ProviderMetadata | None,
    ) -> None:
        self._write, self._kind, self._metadata = write, kind, metadata
        self._delta = f"{kind}-delta"
        self.id = os.urandom(4).hex()

    def __enter__(self) -> Self:
        self._write({"type": f"{self._kind}-start", "id": self.id, "providerMetadata": self._metadata})
        return self

    def __exit__(self, *_: object) -> None:
        self._write({"type": f"{self._kind}-end", "id": self.id})

    def write(self, delta: str) -> None:
        self._write({"type": self._delta, "id": self.id, "delta": delta})


class UIMessageStreamWriter:
    """Writes chunks to a stream, and merges other sources into it."""

    __slots__ = ("_inlet", "_run", "write")

    write: Callable[[WritableChunk], None]
    """Check a chunk's shape and order and send it. A fault raises here, and is not sent.

    Any thread may call it. After the stream has ended it does nothing.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._inlet = run.channel.inlet()
        self.write = self._inlet.write  # Rust's own method, so that a token costs no Python frame.

    def merge(self, source: AsyncIterable[object]) -> None:
        """Send a source's chunks as they come, beside those of other sources. The stream closes it."""
        if not isinstance(source, AsyncIterable):
            raise TypeError(f"merge takes an async iterable of chunks, not {type(source).__name__}")
        merge(self._run, source)

    async def drain(self) -> None:
        """Wait while the reader is more than 256 KiB behind."""
        await self._run.drain()

    def set_outcome(self, outcome: Outcome | Status) -> None:
        """Declare how the work ended. The first one other than `unknown` stays; a failure overrides it."""
        self._run.declare(outcome if isinstance(outcome, Outcome) else Outcome(outcome))

    @property
    def on_error(self) -> Callable[[BaseException], str]:
        """The handler in force, which turns an exception into text for the client."""
        return self._run.settings.on_error or log_and_mask

    def text(self, *, provider_metadata: ProviderMetadata | None = None) -> PartWriter:
        """A text part: `with writer.text() as text: text.write("Hi")`."""
        return PartWriter(self._inlet.write, "text", provider_metadata)

    def reasoning(self, *, provider_metadata: ProviderMetadata | None = None) -> PartWriter:
        """A reasoning part, used like `text`."""
        return PartWriter(self._inlet.write, "reasoning", provider_metadata)

    def data(self, name: str, value: object, *, id: str | None = None, transient: bool = False) -> None:
        """Send a `data-<name>` part. One with the same `id` is replaced; a `transient` one is not saved."""
        self._inlet.write({"type": f"data-{name}", "id": id, "data": value, "transient": transient or None})
