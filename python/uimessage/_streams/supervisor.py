"""The task that runs a stream's callbacks, and that no departing reader can cancel."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uimessage._streams.run import Run


class Supervisor(asyncio.Task[None]):
    """A task that `asyncio.run` waits for at exit, where it would otherwise cut a save short.

    A request to cancel it aborts the stream instead, unless it comes from inside a callback: that is how
    `asyncio.timeout` and task groups work in `on_end`.
    """

    __slots__ = ("in_callback", "run")

    def __init__(self, work: Coroutine[Any, Any, None], context: Context, run: "Run") -> None:
        super().__init__(work, loop=asyncio.get_running_loop(), name="uimessage supervisor", context=context)
        self.run: Run | None = run
        """`None` at the end, so that the stream is freed without the cycle collector."""
        self.in_callback = False

    def cancel(self, msg: Any = None) -> bool:
        if self.in_callback and self._is_own_request(msg):
            return super().cancel(msg)
        if self.run is not None:
            self.run.abort()
        return False

    def _is_own_request(self, msg: object) -> bool:
        """Timeouts and task groups cancel from a callback of the loop, and anyio's scopes give a message.

        A sweep over `all_tasks` does neither: it runs in another task, or while the loop is stopped.
        """
        loop = self.get_loop()
        return loop.is_running() and (msg is not None or asyncio.current_task(loop) in (None, self))
