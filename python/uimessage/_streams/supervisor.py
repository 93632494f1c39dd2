"""The task that runs a stream's callbacks, and that no departing reader can cancel."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any


class Supervisor(asyncio.Task[None]):
    """A task that `asyncio.run` waits for at exit, where it would otherwise cut a save short.

    A request to cancel it goes to `instead`. Only while `in_callback` is set, and the loop is running,
    does it take effect: that is how `asyncio.timeout` and task groups work inside `on_end`.
    """

    __slots__ = ("_instead", "in_callback")

    def __init__(
        self, work: Coroutine[Any, Any, None], context: Context, instead: Callable[[], None]
    ) -> None:
        super().__init__(work, loop=asyncio.get_running_loop(), name="uimessage supervisor", context=context)
        self._instead: Callable[[], None] | None = instead
        self.in_callback = False

    def cancel(self, msg: Any = None) -> bool:
        if self.in_callback and self.get_loop().is_running():
            return super().cancel(msg)
        if self._instead is not None and not self.done():
            self._instead()
        return False

    def release(self) -> None:
        """Drop the reference to the stream, so that it is freed without the cycle collector."""
        self._instead = None
