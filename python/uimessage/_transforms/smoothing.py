"""`smooth`: text at an even pace, a word at a time."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from uimessage import _core
from uimessage._streams.scope import Phase, current_scope
from uimessage._transforms.source import Transform

_DOUBLING = 16
"""After each run of this many pauses with more text waiting, twice as many words go between two pauses."""


def smooth(delay: float = 0.01) -> Transform:
    """A transform that sends text and reasoning a word at a time, with `delay` seconds after each.

    When text comes faster than that, it sends more words at a time until it has caught up.
    """
    if not (isinstance(delay, int | float) and 0 <= delay < math.inf):
        raise TypeError("delay is a number of seconds; write transform=[smooth()] for the default")

    async def smooth(chunks: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
        scope = current_scope()
        held: dict[str, Any] | None = None  # A delta whose word is not yet whole.
        pace = _Pace(delay)
        async for chunk in chunks:
            pace.resume()
            is_plain = chunk["type"] in ("text-delta", "reasoning-delta") and "providerMetadata" not in chunk
            text = chunk["delta"] if is_plain else ""
            if held is not None:
                if (held["type"], held["id"]) == (chunk["type"], chunk.get("id")) and is_plain:
                    text = held["delta"] + text
                else:
                    yield held
                held = None
            if not is_plain:
                yield chunk
                pace.rest()
                continue
            position = 0
            for end in _core.word_ends(text.encode(errors="replace")):  # Half a pair counts as one.
                yield chunk | {"delta": text[position:end]}
                position = end
                # After a stop no text is sent, and a tool's result may be waiting behind it.
                if delay and (scope is None or scope.phase is Phase.RUNNING):
                    await pace.after_word()
            if position < len(text):
                held = chunk | {"delta": text[position:]}
            pace.rest()
        if held is not None:
            yield held

    return smooth


class _Pace:
    """Counts the pauses by which the text may be behind its source. Waiting for the source makes up."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._clock = asyncio.get_running_loop().time
        self._resting_since = self._clock()
        self._behind = 0.0
        self._words = 0

    def rest(self) -> None:
        self._resting_since = self._clock()

    def resume(self) -> None:
        if self._behind:
            self._behind = max(0.0, self._behind - (self._clock() - self._resting_since) / self._delay)

    async def after_word(self) -> None:
        self._words += 1
        if self._words >= 2 ** (self._behind // _DOUBLING):
            self._words = 0
            self._behind += 1
            await asyncio.sleep(self._delay)
