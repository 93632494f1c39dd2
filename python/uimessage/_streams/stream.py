"""What all the scopes of one response share: the channel, and the supervisor that runs their callbacks."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from inspect import isawaitable
from typing import Any, TypeVar

from uimessage import _core
from uimessage._streams import deadlines
from uimessage._streams.events import logger
from uimessage._streams.tasks import Shield, start_shielded

Event = TypeVar("Event")


class Stream:
    """One response. Its supervisor runs one job at a time, so no two saves overlap or change places."""

    __slots__ = ("_callback", "_jobs", "_stopped", "channel", "loop", "on_step", "supervisor")

    def __init__(self, channel: _core.Channel, on_cancel: Callable[[], None]) -> None:
        self.channel, self.loop = channel, asyncio.get_running_loop()
        self.on_step: dict[int, Callable[[bytes], Awaitable[None]]] = {}
        """For each scope that wants them, what to do with its message as of a `finish-step`."""
        self._jobs: list[Callable[[], Awaitable[None]]] = []
        self._callback: Shield | None = None
        """The shield of the callback that is running."""
        self._stopped: asyncio.Future[None] = self.loop.create_future()
        self.supervisor = start_shielded(self._supervise(shield := Shield(on_cancel)), shield)

    def submit(self, job: Callable[[], Awaitable[None]]) -> None:
        """Have the supervisor run a job, after the steps and the jobs that came before it."""
        self._jobs.append(job)
        self.channel.wake_supervisor()

    async def _supervise(self, shield: Shield) -> None:
        channel, signal = self.channel, _core.Signal(self.loop)
        while not channel.is_finished:
            if (step := channel.take_step()) is not None:
                await self.on_step[step[0]](step[1])
                await asyncio.sleep(0)
            elif self._jobs:
                await self._jobs.pop(0)()
            else:
                await channel.until_step(signal)
        shield.on_cancel = None
        while self._jobs:  # They have nothing left to do, but something may be waiting for one.
            await self._jobs.pop(0)()

    def note_stop(self) -> None:
        """Leave a checkpoint that is running only the clean-up time."""
        self._stopped.set_result(None)

    async def call(
        self,
        callback: Callable[[Event], object] | None,
        event: Event,
        context: Context,
        *,
        is_checkpoint: bool = False,
    ) -> BaseException | None:
        """Run one of the application's callbacks, and return its failure.

        Only a checkpoint has a time limit, since `on_end` will save all that it would have.
        """
        if callback is None:
            return None
        shield = self._callback = Shield()
        context = shield.cover(context)
        try:
            if not isawaitable(result := context.run(shield.call, callback, event)):
                return None
            task = shield.start(_failure_of(result), context=context)
            if not is_checkpoint or await self._ends_in_time(task):
                return await task
            logger.warning("on_checkpoint took too long, and is cancelled so that on_end can run")
            shield.lower()
            task.cancel()
            await asyncio.wait([task], timeout=deadlines.CLEAN_UP)
            return TimeoutError("on_checkpoint took too long, and was cancelled")
        except (Exception, asyncio.CancelledError) as failure:
            return failure
        finally:
            self._callback = None
            shield.lower()

    async def _ends_in_time(self, task: asyncio.Task[Any]) -> bool:
        await asyncio.wait(
            [task, self._stopped], timeout=deadlines.CHECKPOINT, return_when=asyncio.FIRST_COMPLETED
        )
        if self._stopped.done() and not task.done():
            await asyncio.wait([task], timeout=deadlines.CLEAN_UP)
        return task.done()

    def awaits_caller(self) -> bool:
        """Whether the caller is one of the stream's callbacks, and so must not wait for the stream."""
        return self._callback is not None and self._callback.covers_caller()


async def _failure_of(work: Awaitable[object]) -> BaseException | None:
    try:
        await work
    except (Exception, asyncio.CancelledError) as failure:
        return failure
    return None
