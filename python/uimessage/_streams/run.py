"""The life of one stream: its producers, its outcome, and the callbacks at its end.

    created ──start──▶ working ──last producer ends──▶ ending (on_end) ──▶ finished
                          └──stop──▶ stopping ──they end, or GRACE──┘

`abort` stops the work, and so does a reader that leaves, unless the stream is to finish unread. Every
path leads through the one supervisor task, which is why `on_end` runs exactly once.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from types import AsyncGeneratorType, GeneratorType
from typing import Any, TypeVar

from uimessage import _core
from uimessage._awaiting import close, resolved
from uimessage._streams import live
from uimessage._streams.events import (
    MASKED_ERROR,
    UNKNOWN,
    EndEvent,
    Outcome,
    StepEndEvent,
    log_and_mask,
    logger,
)
from uimessage._streams.settings import Settings
from uimessage._streams.supervisor import Supervisor

GRACE = 5.0
"""Seconds that cancelled producers get to clean up, after which `on_end` runs without them."""

Event = TypeVar("Event")


class Run:
    __slots__ = (
        "_cancelled",
        "_claimed",
        "_context",
        "_execute",
        "_last_words",
        "_outcome",
        "_outer",
        "_producers",
        "_reader",
        "_stopped",
        "_supervisor",
        "_timer",
        "channel",
        "finished",
        "left",
        "owned",
        "paused",
        "settings",
    )

    def __init__(self, execute: Callable[["Run"], object], settings: Settings) -> None:
        self._execute: Callable[[Run], object] | None = execute
        self.settings = settings
        self._outer: Run | None = None
        self.channel = settings.open_channel()
        self._context = copy_context()
        self._outcome = UNKNOWN
        self._supervisor: Supervisor | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._reader: asyncio.Task[object] | None = None
        self._producers: set[asyncio.Task[None]] = set()
        self._last_words: list[Callable[[], None]] = []
        self.paused: list[asyncio.Future[None]] = []
        self.owned: dict[object, object] = {}
        """Sources that nothing has begun to read, by the task that will. They are closed if it never does."""
        self._claimed = self._stopped = self._cancelled = self.left = self.finished = False

    # Starting

    def omit_start(self) -> None:
        """Put no `start` in front, for a stream that is the rest of someone else's."""
        self.settings.add_start = False
        self.channel = self.settings.open_channel()

    def claim(self, outer: "Run | None" = None) -> None:
        """Become someone's to read, or part of an outer stream."""
        if self._claimed:
            raise _core.UIMessageError("a UIMessageStream is read once; create another")
        self._claimed, self._outer = True, outer

    def start(self) -> Supervisor:
        if self._supervisor is None:
            if self._outer is not None and not self.channel.is_aborted:
                self.settings.inherit(self._outer.settings, self._outer.channel.message_id)
                self.channel = self.settings.open_channel(self._outer.channel)
            if not self._stopped:
                self._context.run(self._spawn, self._run_execute)
            self._supervisor = Supervisor(self._supervise(), self._context, self)
            live.runs[self] = self._supervisor
        return self._supervisor

    def _foreign_loop(self) -> asyncio.AbstractEventLoop | None:
        """The stream's event loop, if it is running in another thread than the caller's."""
        loop = self._supervisor.get_loop() if self._supervisor else None
        return loop if loop and loop.is_running() and asyncio._get_running_loop() is not loop else None

    # Producers

    def _spawn(self, work: Callable[..., Awaitable[object]], *arguments: object) -> asyncio.Task[None]:
        # Not `create_task`: an eager task factory would start the work before it is on record.
        task = asyncio.Task(self._produce(work, arguments), loop=asyncio.get_running_loop())
        self._producers.add(task)
        task.add_done_callback(self._retire)
        return task

    async def _produce(self, work: Callable[..., Awaitable[object]], arguments: tuple[object, ...]) -> None:
        task = asyncio.current_task()
        self.owned.pop(task, None)
        try:
            await work(*arguments)
        except asyncio.CancelledError as error:
            if task is not None and task.cancelling():
                raise
            self.fail(error)  # Something that the producer awaited was cancelled, not the producer.
        except BaseException as error:
            self.fail(error)
            if not isinstance(error, Exception):
                raise

    def _retire(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self.abort()
        if (source := self.owned.pop(task, None)) is not None:
            self._discard(source)
        self._producers.discard(task)
        if not self._producers:
            self.channel.wake()

    def _discard(self, source: object) -> None:
        """Close a source that will never be read."""
        live.keep(self._spawn(close, source))

    async def _run_execute(self) -> None:
        execute, self._execute = self._execute, None
        if execute and isinstance(await resolved(execute(self)), AsyncGeneratorType | GeneratorType):
            raise TypeError("execute is a generator; write its chunks, or pass it to writer.merge")

    def adopt(self, source: object, read: Callable[["Run", Any], Awaitable[None]]) -> None:
        """Have `read` take the source in a task of its own. It is closed even if that never starts."""
        if loop := self._foreign_loop():
            loop.call_soon_threadsafe(self.adopt, source, read)
        elif self._stopped:
            self._discard(source)
        else:
            self.owned[self._spawn(read, self, source)] = source

    async def drain(self) -> None:
        if self._stopped:
            await asyncio.sleep(0)
        elif self._outer is not None:
            await self._outer.drain()
        else:
            while self.channel.behind and not self._stopped:
                self.paused.append(resumed := asyncio.get_running_loop().create_future())
                await resumed

    def resume(self) -> None:
        """Let paused producers look again: a piece has gone out, or the work has stopped."""
        for resumed in self.paused:
            if not resumed.done():
                resumed.set_result(None)
        self.paused.clear()

    # The outcome

    @property
    def outcome(self) -> Outcome:
        return Outcome("aborted") if self._outcome is UNKNOWN and self.channel.is_aborted else self._outcome

    def declare(self, outcome: Outcome) -> None:
        if self._outcome is UNKNOWN and outcome.status != "unknown":
            self._outcome = outcome

    def fail(self, error: BaseException) -> None:
        self._outcome = Outcome("failed", error)
        text = self._describe(error)
        if not self._stopped:
            self.channel.force({"type": "error", "errorText": text})

    def _describe(self, error: BaseException) -> str:
        try:
            text = (self.settings.on_error or log_and_mask)(error)
            if isinstance(text, str):
                return text
            raise TypeError(f"on_error must return a str, not {type(text).__name__}") from error
        except (Exception, asyncio.CancelledError) as failure:
            self._outcome = Outcome("failed", failure)
            logger.exception("on_error failed")
            return MASKED_ERROR

    # Stopping

    def before_stop(self, speak: Callable[[], None]) -> None:
        """Have `speak` called while it can still write, when this stream or one around it stops."""
        self._last_words.append(speak)
        if self._outer is not None:
            self._outer.before_stop(speak)

    def _hear_last_words(self) -> None:
        while self._last_words:
            self._last_words.pop()()

    def abort(self, reason: str | None = None) -> None:
        if self._stopped:
            return
        if loop := self._foreign_loop():
            loop.call_soon_threadsafe(self.abort, reason)
            return
        self._hear_last_words()
        self.channel.force({"type": "abort", "reason": reason})
        self._stop()

    def end_unclaimed(self) -> None:
        """Run `on_end` of an aborted stream that has no reader to start it."""
        if not self._claimed and asyncio._get_running_loop() is not None:
            self.start()

    def _stop(self) -> None:
        if self._stopped:
            return
        self._hear_last_words()
        self._stopped = True
        self.channel.seal()
        self.resume()
        for task in self._producers:
            task.cancel()
        if self._producers:
            self._set_timer(GRACE, self._give_up)

    def _give_up(self) -> None:
        logger.warning("A producer ignored its cancellation for %g seconds; ending its stream", GRACE)
        self._producers.clear()
        self.channel.wake()

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._supervisor is not None:
            self._timer = self._supervisor.get_loop().call_later(seconds, callback)

    def read_by(self, task: asyncio.Task[object]) -> None:
        """Take the cancellation of this task for the reader's leaving, wherever the task is at the time."""
        if self._reader is None and not self.finished:
            self._reader = task
            task.add_done_callback(self._reader_ended)

    def _reader_ended(self, task: asyncio.Task[object]) -> None:
        if task.cancelled():
            self.leave()

    def leave(self) -> None:
        if self.left:
            return
        self.left = self._claimed = True
        self._cancelled = not self._stopped and self.outcome is UNKNOWN
        if (patience := self.settings.finish_unread) is None:
            self._stop()
        self.start()
        self.channel.wake()
        if patience is not None and not self._stopped:
            self._set_timer(patience, self.abort)
            live.keep(asyncio.create_task(self._read_on()))

    async def aclose(self) -> None:
        """Leave, and wait for `on_end` unless the work is to go on unread or is itself the caller."""
        if loop := self._foreign_loop():
            await asyncio.shield(asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.aclose(), loop)))
            return
        self.leave()
        if self._stopped and not self.finished and not self.awaits_caller():
            await asyncio.shield(self.start())

    def awaits_caller(self) -> bool:
        """Whether the stream cannot end before the current task does, which so must not wait for it."""
        task = asyncio.current_task()
        run = task.run if isinstance(task, Supervisor) else None
        while run is not None and run is not self:
            run = run._outer
        return run is self or task in self._producers

    async def _read_on(self) -> None:
        """Stand in for the reader, and drop what it would have got."""
        signal = _core.Signal(asyncio.get_running_loop())
        while not self._stopped:
            if self.channel.take() is None:
                self.resume()
                await self.channel.until_bytes(signal)

    # Ending

    async def _supervise(self) -> None:
        channel, settings, signal = self.channel, self.settings, _core.Signal(asyncio.get_running_loop())
        try:
            while (steps := channel.take_steps()) or self._producers or self.owned:
                for message in steps:
                    step = StepEndEvent(*settings.chat_with(message, channel.is_continuation))
                    if failure := await self._call(settings.on_step_end, step):
                        self._describe(failure)
                if self._producers and not steps:
                    await channel.until_step(signal)
                elif not self._producers and self.owned:
                    self._discard(self.owned.popitem()[1])
            self._stop()
            if settings.on_end is not None and (
                failure := await self._call(settings.on_end, self._end_event())
            ):
                channel.force({"type": "error", "errorText": self._describe(failure)})
        except Exception as error:
            channel.force({"type": "error", "errorText": self._describe(error)})
        finally:
            self._finish()

    async def _call(self, callback: Callable[[Event], object] | None, event: Event) -> BaseException | None:
        """Run a callback, and return its failure."""
        supervisor = self.start()
        supervisor.in_callback = True
        try:
            if callback is not None:
                await resolved(callback(event))
        except (Exception, asyncio.CancelledError) as failure:
            return failure
        finally:
            supervisor.in_callback = False
        return None

    def _end_event(self) -> EndEvent:
        channel, outcome = self.channel, self.outcome
        aborted = channel.is_aborted or outcome.status == "aborted"
        chat = self.settings.chat_with(channel.message(), channel.is_continuation)
        return EndEvent(*chat, aborted, self._cancelled, outcome, channel.finish_reason)

    def _finish(self) -> None:
        self.finished, self._execute = True, None
        if self._timer is not None:
            self._timer.cancel()
        if self._reader is not None:
            self._reader.remove_done_callback(self._reader_ended)
            self._reader = None
        self.start().run = None
        del live.runs[self]
        self.channel.wake()
