"""The life of one `execute` or merged stream. All that changes its state is in this file.

A reply is one channel and one supervisor. Its own stream is the *root* scope, and each stream that is merged
into it is a further scope on that channel, with its own callbacks. A scope goes through these phases:

    CREATED --start--> RUNNING ----its last work is done----> ENDING --> FINISHED
                          |                                     ^
                          +--stop--> STOPPING --its work is done, or the clean-up time has passed

Its *work* is a flat set of futures, each with the way to stop it: the tasks that feed it, the scopes that are
merged into it, and the threads of sync tools. Nothing ends a scope but that set becoming empty. Then `_end`
runs, once, in the supervisor. It closes the open calls, tells the reader of a stop, and calls `on_end`.

A stream that the scope's code reads for itself, through a generator say, is *nested* in it. That is a reply
of its own, whose chunks may or may not come to this one. It tells this scope directly of its failure, and of
the tools that it starts (`calls.py`).
"""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any, Protocol, TypeAlias

from uimessage import _core
from uimessage._awaiting import is_being_cancelled, running_loop
from uimessage._compat.django import capture_context
from uimessage._errors import ShutdownError
from uimessage._serving import signals
from uimessage._streams import deadlines
from uimessage._streams.callbacks import Callbacks
from uimessage._streams.events import ABORTED, UNKNOWN, Outcome, logger
from uimessage._streams.settings import Settings
from uimessage._streams.shield import ShieldedTask
from uimessage._streams.supervisor import Supervisor


class Phase(IntEnum):
    CREATED = 0
    RUNNING = 1
    STOPPING = 2
    ENDING = 3
    FINISHED = 4


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a scope was stopped. With no outcome, its reader left."""

    outcome: Outcome = UNKNOWN
    reason: str | None = None
    tells_reader: bool = True
    """The scope ends with an `abort` or `error` chunk, and does not leave that to one around it."""


class Source(Protocol):
    """Something that gives a scope chunks. Exactly one of its methods is called, once."""

    async def feed(self, scope: "Scope") -> None:
        """Send all the chunks, and release whatever that opened."""

    async def aclose(self) -> None:
        """Release a source that will never be fed."""


Origin: TypeAlias = "weakref.ref[Scope] | None"

_current: ContextVar[Origin] = ContextVar("uimessage scope", default=None)


def current_scope() -> "Scope | None":
    """The scope whose work is calling, however many generators and tasks lie between."""
    return _running(_current.get())


def current_origin() -> Origin:
    """A reference to that scope, for a stream that is being made now and will be read later."""
    return _current.get()


def _running(origin: Origin) -> "Scope | None":
    scope = None if origin is None else origin()
    return scope if scope is not None and scope.phase <= Phase.STOPPING else None


class Scope:
    """Runs the work of one `execute` or merged stream. Other code reads its attributes, and sets none."""

    # These exist once it has started.
    loop: asyncio.AbstractEventLoop
    finished: asyncio.Future[None]
    inlet: _core.Inlet
    supervisor: Supervisor
    _callbacks: Callbacks

    def __init__(self, source: Source, settings: Settings, origin: Origin = None) -> None:
        self.phase = Phase.CREATED
        self.settings = settings
        self.enclosing: Scope | None = None
        """The scope that this one's reply is nested in."""
        self._source: Source | None = source
        self._origin = origin or _current.get()
        self._context = capture_context()
        self._parent: Scope | None = None
        self._work: dict[asyncio.Future[Any], Callable[[Stop], object] | None] = {}
        self._nested: dict[Scope, None] = {}
        """The nested streams that have not ended well."""
        self._reader: asyncio.Task[Any] | None = None
        """The task that reads this nested stream, if it is the enclosing scope's own work."""
        self._timers: list[asyncio.TimerHandle] = []
        self._finish_timeout = settings.finish_timeout
        self._before_finish: Callable[[], Awaitable[None]] | None = None
        self._has_begun = False
        self._is_cancelled = False
        # What `outcome` is made of.
        self._failure: BaseException | None = None
        self._nested_failure: BaseException | None = None
        self._declared = UNKNOWN
        self._stop: Stop | None = None

    @property
    def root(self) -> "Scope":
        return self if self._parent is None else self._parent.root

    @property
    def outcome(self) -> Outcome:
        """How the work has gone so far. A failure outranks what was declared, and that outranks an abort."""
        stopped = UNKNOWN if self._stop is None else self._stop.outcome
        if self._failure is not None:
            return Outcome("failed", self._failure)
        if stopped.status == "failed":
            return stopped
        # The code that reads a nested stream may recover from its failure, and then passes on no error.
        if self._nested_failure is not None and self.inlet.error_text is not None:
            return Outcome("failed", self._nested_failure)
        if self._declared is not UNKNOWN:
            return self._declared
        return ABORTED if self.inlet.is_aborted else stopped

    @property
    def was_cut(self) -> bool:
        """Whether it was stopped, or has ended in failure."""
        return self._stop is not None or (self.phase >= Phase.ENDING and self.outcome.status == "failed")

    @property
    def goes_on_unread(self) -> bool:
        return self._finish_timeout is not None

    @property
    def ends_with_enclosing(self) -> bool:
        """Whether this is a nested stream that the enclosing scope reads, and so waits for."""
        return self._reader is not None and not self._reader.done() and not self.goes_on_unread

    def foreign_loop(self) -> asyncio.AbstractEventLoop | None:
        """The reply's event loop, if it is running in another thread than the caller's."""
        if self.phase is Phase.CREATED or running_loop() is self.loop:
            return None
        return self.loop if self.loop.is_running() else None

    # Starting

    def start(self, *, enclosing: "Scope | None" = None) -> None:
        """Start the work, as a reply of its own. A second call does nothing."""
        if self.phase is not Phase.CREATED:
            return
        if enclosing is not None:
            self.settings = self.settings.nested_in(enclosing.settings)
            self.enclosing = enclosing
            self._reader = enclosing._calling_task()
            enclosing._nested[self] = None
        self.inlet = self.settings.open_channel(None if enclosing is None else enclosing.inlet)
        self.supervisor = Supervisor(
            self.inlet.channel, self.cut if self.settings.fails_with_loop else self.abort
        )
        self._run()
        signals.add_reply(self)

    def start_for_reader(self) -> None:
        """Start the work, nested in the scope that is reading.

        A task that is no part of the reply that made this stream may be the reader, as a pool's is. That
        reply counts then.
        """
        reader = current_scope()
        maker = _running(self._origin)
        around = reader
        while maker is not None and around is not None and around.supervisor is not maker.supervisor:
            around = around.enclosing
        self.start(enclosing=maker if around is None else reader)

    def start_recorded(self, max_bytes: int, before_finish: Callable[[], Awaitable[None]]) -> None:
        """Start a reply for any number of readers. `before_finish` runs between `on_end` and `[DONE]`."""
        self._before_finish = before_finish
        self.start()
        self.inlet.channel.record(max_bytes)

    def _start_within(self, parent: "Scope") -> None:
        self.settings = self.settings.merged_into(parent.settings, parent.inlet.channel.message_id)
        if parent.phase > Phase.STOPPING:
            self.start()  # Too late to join, but its own `on_end` must run.
            return
        self._parent = parent
        self.enclosing = parent.enclosing
        self.inlet = self.settings.open_scope(parent.inlet)
        self.supervisor = parent.supervisor
        if not self.root.goes_on_unread:
            self.root._finish_timeout = self._finish_timeout
        self._run()
        parent.wait_for(self.finished, self.stop)

    def _run(self) -> None:
        source = self._source
        assert source is not None
        self._source = None
        self.loop = asyncio.get_running_loop()
        self.finished = self.loop.create_future()
        self.phase = Phase.RUNNING
        self._callbacks = Callbacks(self.settings, self.supervisor, self.inlet, self._context, self.stop_on)
        self._context.run(self.merge, source)
        if self._stop is not None:
            self.stop(self._stop)

    # The work

    def merge(self, source: "Source | Scope") -> None:
        """Take a source's chunks, in a task of its own. Any thread may call it."""
        loop = self.foreign_loop()
        if loop is not None:
            loop.call_soon_threadsafe(self.merge, source)
        elif isinstance(source, Scope):
            if source.phase is Phase.CREATED:
                source._start_within(self)
            if self.phase is not Phase.RUNNING:
                source.stop(replace(self._stop or Stop(), tells_reader=False))
        elif self.phase is Phase.RUNNING:
            unfed = [source]
            # Not `create_task`: an eager task factory would start the work before it is on record.
            task = asyncio.Task(self._feed(unfed), loop=self.loop)
            task.add_done_callback(partial(self._after_feed, unfed))
            self.wait_for(task, lambda _: task.cancel())
        elif self.loop.is_running():
            self.wait_for(ShieldedTask(self._guard(source.aclose())))

    def wait_for(self, work: asyncio.Future[Any], on_stop: Callable[[Stop], object] | None = None) -> None:
        """Put off the scope's end until some work is done. Call it again to change how that is stopped."""
        if work not in self._work:
            work.add_done_callback(self._retire)
        self._work[work] = on_stop

    def call_later(self, seconds: float, callback: Callable[[], object]) -> None:
        """Call back after a while, if the scope is still running then."""
        self._timers.append(self.loop.call_later(seconds, callback))

    async def drain(self) -> None:
        """Wait while the reader is far behind."""
        while self.inlet.is_behind and await self.wait_for_read():
            pass

    async def wait_for_read(self) -> bool:
        """Wait until the reader comes back for more. Gives `False` if there is nothing to wait for."""
        if self.phase is not Phase.RUNNING or self.inlet.channel.is_flushed():
            await asyncio.sleep(0)
            return False
        await self.inlet.channel.until_read(_core.Signal(self.loop))
        return True

    def _calling_task(self) -> asyncio.Task[Any] | None:
        task = asyncio.current_task()
        return task if task in self._work else None

    async def _feed(self, unfed: list[Source]) -> None:
        _current.set(weakref.ref(self))
        self._has_begun = True
        await self._guard(unfed.pop().feed(self))

    async def _guard(self, work: Awaitable[None]) -> None:
        """Await some work, and make its exception a failure of the scope."""
        try:
            await work
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                raise
            self._report(error)
            if isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
                raise

    def _after_feed(self, unfed: list[Source], task: asyncio.Task[None]) -> None:
        """Abort the reply if someone else has cancelled the task, and close a source that it never took."""
        if task.cancelled() and self.phase is Phase.RUNNING:
            self.root.abort()
        if unfed:
            self.merge(unfed.pop())

    def _retire(self, work: asyncio.Future[Any]) -> None:
        self._work.pop(work, None)
        if not self._work and self.phase < Phase.ENDING:
            self.supervisor.submit(self._end)

    # Outcomes

    def declare(self, outcome: Outcome) -> None:
        """Say how the work went. The first declaration counts."""
        if self._declared is UNKNOWN and outcome.status != "unknown":
            self._declared = outcome

    def fail(self, error: BaseException) -> None:
        """Fail this scope and those that it is merged into. No chunk is sent, and the work goes on."""
        self._failure = error
        if self._parent is not None:
            self._parent.fail(error)
        elif self.enclosing is not None and not self.settings.raises:
            self.enclosing._hear_of(error)

    def _hear_of(self, nested_failure: BaseException) -> None:
        self._nested_failure = nested_failure
        if self._parent is not None:
            self._parent._hear_of(nested_failure)
        elif self.enclosing is not None:
            self.enclosing._hear_of(nested_failure)

    def _report(self, error: BaseException, *, is_last: bool = False) -> None:
        """Fail, and send an `error` chunk. After a stop, only the scope's final error is sent."""
        if self.settings.raises:
            self.fail(error)
            return
        text, error = self._callbacks.describe(error)
        self.fail(error)
        if self.phase is Phase.RUNNING and len(self._work) == 1:
            self.inlet.close_calls("failure")  # The browser reads nothing after the error.
        if self.phase is Phase.RUNNING or is_last:
            self.inlet.force({"type": "error", "errorText": text})

    # Stopping

    def abort(self, reason: str | None = None) -> None:
        self.stop(Stop(ABORTED, reason))

    def stop_on(self, failure: BaseException) -> None:
        self.stop(Stop(Outcome("failed", failure)))

    def cut(self) -> None:
        """Stop the reply because its process or its event loop is ending."""
        self.stop_on(ShutdownError(ShutdownError.public_message))

    def cut_after(self, seconds: float) -> None:
        """Any thread may call it."""
        with suppress(RuntimeError):  # The loop is closed.
            self.loop.call_soon_threadsafe(self.loop.call_later, seconds, self.cut)

    def leave(self) -> None:
        """Go on without the reader, if the reply is to finish unread, or else stop."""
        if not self.goes_on_unread or self._parent is not None:
            self.stop(Stop())
        self.start()
        if self._parent is not None:
            return
        self.inlet.channel.drop_bytes()
        if self._finish_timeout is not None and self.phase is Phase.RUNNING:
            self._is_cancelled |= self.outcome is UNKNOWN
            self.call_later(self._finish_timeout, self.abort)

    def stop(self, stop: Stop) -> None:
        """Stop the work. From now on only the results of open calls are taken. Any thread may call it."""
        loop = self.foreign_loop()
        if loop is not None:
            loop.call_soon_threadsafe(self.stop, stop)
        elif self.phase is Phase.CREATED:
            self._stop = self._stop or stop
        elif self.phase is Phase.RUNNING:
            self._stop = stop
            self._is_cancelled |= self.outcome is UNKNOWN
            self._wind_down(Phase.STOPPING)
            self.call_later(deadlines.CLEAN_UP, self._abandon_work)
            self._stop_work(replace(stop, tells_reader=False))

    def flush(self, write: Callable[[], object]) -> None:
        """Let a source write what it has held back, even if the scope is stopping."""
        if self.phase > Phase.STOPPING:
            return
        self.inlet.seal(is_sealed=False)
        try:
            write()
        finally:
            self.inlet.seal(is_sealed=self.phase is not Phase.RUNNING)

    def _stop_work(self, stop: Stop) -> None:
        for nested in [*self._nested]:
            goes_on = nested.goes_on_unread and stop.outcome is UNKNOWN
            if nested._reader is not None and not goes_on:
                nested.stop(stop)
        for on_stop in [*self._work.values()]:
            if on_stop is not None:
                on_stop(stop)

    def _wind_down(self, phase: Phase) -> None:
        self.phase = phase
        self.inlet.seal(is_sealed=True)
        self._callbacks.stop_checkpoints()
        while self._timers:
            self._timers.pop().cancel()

    def _abandon_work(self) -> None:
        """End without the tasks and tools that have outlasted the clean-up time."""
        for work, on_stop in [*self._work.items()]:
            if isinstance(work, asyncio.Task):
                work.cancel()
            elif on_stop is not None:
                continue  # A merged scope has this limit too, and then its own `on_end` to run.
            logger.warning(
                "A task or a tool was still running %g seconds after its stream stopped", deadlines.CLEAN_UP
            )
            self._retire(work)

    # Ending

    async def wait(self, timeout: float | None = None) -> None:
        """Wait until the scope has finished, unless that would be waiting for the caller."""
        if not (self.phase is Phase.FINISHED or self._calling_task() or self.supervisor.awaits_caller()):
            await asyncio.wait([self.finished], timeout=timeout)

    async def _end(self) -> None:
        if self._work or self.phase >= Phase.ENDING:
            return  # A callback has merged another source.
        self._wind_down(Phase.ENDING)
        try:
            self._close_calls()
            self._tell_of_stop()
            await self._call_on_end()
            if self._before_finish is not None:
                await self._before_finish()
        finally:
            self._finish()

    def _close_calls(self) -> None:
        if not self.was_cut:
            if self._nested:
                self.inlet.close_calls("unread")
            return
        for nested in [*self._nested]:
            if nested._reader is not None and nested.phase is Phase.RUNNING:
                nested.leave()  # A traceback may be keeping its generator alive.
        self.inlet.close_calls("stop" if self._stop is not None and self._has_begun else "failure")

    def _tell_of_stop(self) -> None:
        if self._stop is None or not self._stop.tells_reader:
            return
        if self._stop.outcome.error is not None:
            self._report(self._stop.outcome.error, is_last=True)
        elif self._stop.outcome is ABORTED:
            self.inlet.force({"type": "abort", "reason": self._stop.reason})

    async def _call_on_end(self) -> None:
        outcome = self.outcome
        was_aborted = self._stop is not None and self._stop.outcome is ABORTED
        is_aborted = was_aborted or self.inlet.is_aborted or outcome.status == "aborted"
        failure = await self._callbacks.end(outcome, is_aborted=is_aborted, is_cancelled=self._is_cancelled)
        if failure is not None:
            self._report(failure, is_last=True)

    def _finish(self) -> None:
        if self.enclosing is not None and not self.was_cut:
            self.enclosing._nested.pop(self, None)
        self.phase = Phase.FINISHED
        self._nested.clear()
        self._before_finish = None
        self.inlet.finish()
        self.finished.set_result(None)
        signals.remove_reply(self)
