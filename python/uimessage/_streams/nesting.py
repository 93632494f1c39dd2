"""The streams that a scope's code reads for itself, through a generator say.

Each has a channel of its own, and may or may not end up in the scope's reply.
"""

import asyncio
from collections.abc import Callable, Collection
from contextvars import Context
from typing import Any, Protocol

from uimessage import _core
from uimessage._streams.events import UNKNOWN, Outcome
from uimessage._streams.phases import Stop
from uimessage._streams.settings import Settings
from uimessage._streams.stream import Stream


class NestedScope(Protocol):
    settings: Settings
    reader: asyncio.Task[Any] | None
    owed_calls: frozenset[str]

    def stop(self, stop: Stop) -> None: ...
    def leave(self) -> None: ...


class NestedStreams:
    """The nested streams of one scope."""

    __slots__ = ("_failures", "_live", "_owed", "_was_cut")

    def __init__(self) -> None:
        self._live: list[NestedScope] = []
        self._failures: list[tuple[str, Outcome]] = []
        self._owed: list[str] = []
        self._was_cut = False

    def add(self, nested: NestedScope) -> None:
        self._live.append(nested)

    def remove(self, nested: NestedScope, *, was_cut: bool) -> None:
        self._live.remove(nested)
        self._was_cut |= was_cut

    @property
    def may_leave_calls_open(self) -> bool:
        """Whether one of them is unfinished, was stopped or has failed."""
        return self._was_cut or bool(self._live)

    def note_failure(self, error_text: str, outcome: Outcome) -> None:
        self._failures.append((error_text, outcome))

    def failure_in(self, channel: _core.Channel) -> Outcome | None:
        """The first failure whose `error` chunk has reached the reply."""
        return next((outcome for text, outcome in self._failures if channel.has_error(text)), None)

    def stop(self, stop: Stop, stream: Stream, tasks: Collection[asyncio.Task[Any]]) -> None:
        """Stop those that feed the reply, and cancel the scope's tasks.

        A task that an owed result has to pass through is cancelled only once that has come. The result
        must take the way of any other chunk, since the code on that way may redact it.
        """
        channel = stream.channel
        owing = [each for each in self._live if any(map(channel.is_open, each.owed_calls))]
        self._owed = [call for each in owing for call in each.owed_calls]
        for each in self._live:
            goes_on = stop.outcome is UNKNOWN and each.settings.finish_timeout is not None
            if (each.reader or each in owing) and not goes_on:
                each.stop(stop)
        readers = {each.reader for each in owing}
        spared = {task for task in tasks if task in readers or None in readers}
        _cancel([task for task in tasks if task not in spared])
        if owing:
            self._after_results(stream, lambda: _cancel(spared))

    def _after_results(self, stream: Stream, then: Callable[[], None]) -> None:
        # The signal is asked for first, since another thread may write the result.
        written = stream.channel.until_written(_core.Signal(stream.loop))
        self._owed = [*filter(stream.channel.is_open, self._owed)]
        if self._owed:
            written.add_done_callback(lambda _: self._after_results(stream, then), context=Context())
        else:
            then()

    @property
    def owes_results(self) -> bool:
        """Whether the scope has stopped, but lets tasks run on for the results of tools."""
        return bool(self._owed)

    def forget_results(self) -> None:
        self._owed = []

    def leave(self) -> None:
        """Leave those that the scope's own tasks read. A traceback may keep their generators alive."""
        for each in self._live:
            if each.reader is not None:
                each.leave()


def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
