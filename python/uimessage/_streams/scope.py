"""The life of one `execute` or merged stream.

Scopes form a tree. A merged stream is a *child*, and writes to its parent's channel. A stream that a scope's
code reads for itself, through a generator say, has a channel of its own, and is *nested* in that scope.
"""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from uimessage import _core
from uimessage._awaiting import running_loop
from uimessage._context import capture_context
from uimessage._streams import deadlines
from uimessage._streams.callbacks import Callbacks
from uimessage._streams.checkpoints import Checkpoints
from uimessage._streams.events import ABORTED, MASKED_ERROR, UNKNOWN, Outcome, logger
from uimessage._streams.nesting import NestedStreams
from uimessage._streams.phases import Phase as Phase
from uimessage._streams.phases import Stop as Stop
from uimessage._streams.settings import Settings
from uimessage._streams.stream import Stream
from uimessage._streams.tasks import start_shielded


class Source(Protocol):
    """Something that gives a scope chunks. Exactly one of its methods is called, once."""

    async def feed(self, scope: "Scope") -> None:
        """Send all the chunks, and release whatever that opened."""

    async def aclose(self) -> None:
        """Release a source that will never be fed."""


live: dict["Scope", None] = {}
"""The root scope of each stream that has started and not finished."""
on_start: list[Callable[["Scope"], None]] = []
"""Functions that are told of each root scope as it starts."""

_current: ContextVar["weakref.ref[Scope] | None"] = ContextVar("uimessage scope", default=None)


def current_scope() -> "Scope | None":
    """The running scope whose code is calling, however many generators and tasks lie between."""
    scope = None if (reference := _current.get()) is None else reference()
    return (
        scope if scope is not None and (scope.phase is Phase.RUNNING or scope.nested.owes_results) else None
    )


class Scope:
    """Runs the tasks of one `execute` or merged stream, and ends it once they are done or stopped."""

    stream: Stream
    inlet: _core.Inlet
    _callbacks: Callbacks

    def __init__(self, source: Source, settings: Settings) -> None:
        self.phase, self.settings, self.outcome = Phase.CREATED, settings, UNKNOWN
        self.parent: Scope | None = None
        self.enclosing: Scope | None = None
        """The scope that this one is nested in."""
        self.reader: asyncio.Task[Any] | None = None
        """The task that reads this nested scope, if it is one of the enclosing scope's own."""
        self.owed_calls: frozenset[str] = frozenset()
        """The calls whose results a stop waits for: a sync tool is running, or the result is on its way."""
        self.nested = NestedStreams()
        self.checkpoints: Checkpoints | None = None
        """Set while a scope that has an `on_checkpoint` is running."""
        self.before_finish: Callable[[], Awaitable[None]] | None = None
        """Runs after `on_end`, and before readers are told that the stream is over."""
        self._source: Source | None = source
        self._context = capture_context()
        self._work: dict[asyncio.Future[Any] | Scope, None] = {}
        """The tasks, tool threads and children that the scope's end waits for."""
        self._stop: Stop | None = None
        self._has_begun = self._is_cancelled = False
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._when_finished: list[Callable[[], object]] = []

    def _enter(self, phase: Phase) -> None:
        """Move on to a later phase. Nothing else changes it."""
        assert phase > self.phase
        self.phase = phase
        if phase >= Phase.STOPPING:
            self.inlet.seal()
            self.nested.forget_results()
            if self.checkpoints is not None:
                self.checkpoints.close()
                self.checkpoints = None
            while self._timers:
                self._timers.popitem()[1].cancel()

    def set_timer(self, name: str, seconds: float, callback: Callable[[], object]) -> None:
        """Call back after a while, unless the phase has changed by then."""
        if (earlier := self._timers.get(name)) is not None:
            earlier.cancel()
        self._timers[name] = self.stream.loop.call_later(seconds, callback)

    def lineage(self) -> Iterator["Scope"]:
        """This scope, and each that it is merged into."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    @property
    def root(self) -> "Scope":
        return self if self.parent is None else self.parent.root

    def foreign_loop(self) -> asyncio.AbstractEventLoop | None:
        """The stream's event loop, if it is running in another thread than the caller's."""
        loop = self.stream.loop if self.phase is not Phase.CREATED else None
        return loop if loop and loop.is_running() and running_loop() is not loop else None

    # Running

    def start(self, *, parent: "Scope | None" = None, enclosing: "Scope | None" = None) -> None:
        """Start the work, as a child of `parent` or as a stream of its own. A second call does nothing."""
        if (source := self._source) is None:
            return
        self._source, settings = None, self.settings
        if (outer := parent or enclosing) is not None:
            settings.on_error = settings.on_error or outer.settings.on_error
        if parent is not None:
            settings.inherit(parent.settings, parent.stream.channel.message_id)
        if parent is not None and parent.phase <= Phase.STOPPING:
            self._join(parent)
        else:
            self._open_stream(enclosing)
        self._enter(Phase.RUNNING)
        self._context.run(self.merge, source)
        callbacks = self._callbacks = Callbacks(settings, self.stream, self.inlet, self._context)
        if settings.on_step_end is not None:
            self.stream.on_step[self.inlet.scope] = callbacks.end_step
        if settings.on_checkpoint is not None:
            self.checkpoints = Checkpoints(
                self.stream, callbacks, settings.checkpoint_interval, self._stop_on
            )
        for watcher in () if self.parent else tuple(on_start):
            watcher(self)
        if self._stop is not None:
            self.stop(self._stop)

    def _join(self, parent: "Scope") -> None:
        self.parent, self.stream, self.inlet = parent, parent.stream, self.settings.open_scope(parent.inlet)
        if self.root.settings.finish_timeout is None:
            self.root.settings.finish_timeout = self.settings.finish_timeout

    def _open_stream(self, enclosing: "Scope | None") -> None:
        self.inlet = self.settings.open_channel(None if enclosing is None else enclosing.inlet)
        self.stream, live[self] = Stream(self.inlet.channel, self.abort), None
        if enclosing is not None:
            self.enclosing, self.reader = enclosing, enclosing.calling_task()
            enclosing.nested.add(self)

    def merge(self, source: "Source | Scope") -> None:
        """Take a source's chunks, in a task of its own. Any thread may call it."""
        if loop := self.foreign_loop():
            loop.call_soon_threadsafe(self.merge, source)
        elif isinstance(source, Scope):
            self._adopt(source)
        elif self.phase is Phase.RUNNING:
            unfed = [source]
            # Not `create_task`: an eager task factory would start the work before it is on record.
            task = asyncio.Task(self._feed(unfed), loop=self.stream.loop)
            task.add_done_callback(partial(self._after_feed, unfed))
            self.wait_for(task)
        elif self.stream.loop.is_running():
            self.wait_for(start_shielded(self._guard(source.aclose())))

    def _adopt(self, child: "Scope") -> None:
        child.start(parent=self)
        if child.parent is self:
            self._work[child] = None
            child.when_finished(partial(self._retire, child))
        if self.phase is not Phase.RUNNING:
            child.stop(replace(self._stop or Stop(), tells_reader=False))

    def calling_task(self) -> asyncio.Task[Any] | None:
        """The current task, if it is one of this scope's own."""
        return task if (task := asyncio.current_task()) in self._work else None

    async def _feed(self, unfed: list[Source]) -> None:
        _current.set(weakref.ref(self))
        self._has_begun = True
        await self._guard(unfed.pop().feed(self))

    async def _guard(self, work: Awaitable[None]) -> None:
        """Await some work, and make its exception a failure of the scope."""
        try:
            await work
        except BaseException as error:
            # A CancelledError is a failure if it came from something that the task awaited.
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling():
                raise
            self.fail(error)
            if isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
                raise

    def _after_feed(self, unfed: list[Source], task: asyncio.Task[None]) -> None:
        """Abort the stream if someone else has cancelled the task, and close a source that it never took."""
        if task.cancelled() and self.phase is Phase.RUNNING:
            self.root.abort()
        if unfed:
            self.merge(unfed.pop())

    def wait_for(self, work: asyncio.Future[Any]) -> None:
        """Put off the scope's end until this is done, or until the clean-up time has passed."""
        self._work[work] = None
        work.add_done_callback(self._retire)

    def _retire(self, work: "asyncio.Future[Any] | Scope") -> None:
        """Stop waiting for some work, and end the scope if that was the last."""
        self._work.pop(work, None)
        if not self._work and self.phase < Phase.ENDING:
            self.stream.submit(self._end)

    async def drain(self) -> None:
        """Wait while the reader is far behind."""
        while self.inlet.is_behind and await self.wait_for_read():
            pass

    async def wait_for_read(self) -> bool:
        """Wait until the reader comes back for more. Gives `False` if there is nothing to wait for."""
        if self.phase is not Phase.RUNNING or self.stream.channel.is_flushed():
            await asyncio.sleep(0)
            return False
        await self.stream.channel.until_read(_core.Signal(self.stream.loop))
        return True

    # Outcomes

    def declare(self, outcome: Outcome) -> None:
        """Set the outcome. The first one stays, but a failure overrides it."""
        if self.outcome is UNKNOWN and outcome.status != "unknown":
            self.outcome = outcome

    def fail(self, error: BaseException) -> None:
        """Record a failure of the work, and send an `error` chunk. Other sources go on."""
        text = self._record(error)
        if text is not None and self.phase is Phase.RUNNING:
            if len(self._work) == 1:
                self.inlet.close_calls(stopped=False)  # The browser reads nothing after the error.
            self.inlet.force({"type": "error", "errorText": text})

    def _record(self, error: BaseException) -> str | None:
        """Fail this scope and those around it. Gives the text for the client, unless the reader raises."""
        text, error = (None, error) if self.settings.raises else self._callbacks.describe(error)
        outcome = Outcome("failed", error)
        for scope in self.lineage():
            scope.outcome = outcome
        if text is not None and (enclosing := self.root.enclosing) is not None:
            for scope in enclosing.lineage():
                scope.nested.note_failure(text, outcome)
        return text

    # Stopping

    def abort(self, reason: str | None = None) -> None:
        self.stop(Stop(ABORTED, reason))

    def _stop_on(self, failure: BaseException) -> None:
        self.stop(Stop(Outcome("failed", failure)))

    def stop(self, stop: Stop) -> None:
        """Cancel the work. From now on the scope takes only results of open calls. Any thread may call it."""
        if self.phase is Phase.CREATED:
            self._stop = self._stop or stop
        if loop := self.foreign_loop():
            loop.call_soon_threadsafe(self.stop, stop)
        elif self.phase is Phase.RUNNING:
            self._stop = stop
            self._is_cancelled |= stop.outcome is UNKNOWN and self._outcome_so_far() is UNKNOWN
            self._enter(Phase.STOPPING)
            self.set_timer("clean-up", deadlines.CLEAN_UP, self._abandon_work)
            if self.parent is None:
                self.stream.note_stop()
            self._stop_work(replace(stop, tells_reader=False))

    def _stop_work(self, stop: Stop) -> None:
        self.nested.stop(stop, self.stream, [work for work in self._work if isinstance(work, asyncio.Task)])
        for child in [work for work in self._work if isinstance(work, Scope)]:
            child.stop(stop)

    def _abandon_work(self) -> None:
        """End without the tasks and tools that have outlasted the clean-up time."""
        for work in [work for work in self._work if not isinstance(work, Scope)]:
            logger.warning(
                "A task or a tool was still running %g seconds after its stream stopped", deadlines.CLEAN_UP
            )
            if isinstance(work, asyncio.Task):
                work.cancel()
            self._retire(work)

    def leave(self) -> None:
        """Go on without the reader, if the stream is to finish unread, or else stop."""
        if (seconds := self.settings.finish_timeout) is None or self.parent is not None:
            self.stop(Stop())
        elif self.phase is Phase.RUNNING and "unread" not in self._timers:
            self._is_cancelled = self._outcome_so_far() is UNKNOWN
            self.set_timer("unread", seconds, self.abort)

    async def yield_to_stop(self) -> None:
        """Wait while the enclosing scope is owed a tool's result, so that its tasks do no new work."""
        if (outer := self.enclosing) is not None and outer.nested.owes_results:
            outer.when_finished((finished := asyncio.Event()).set)
            await finished.wait()

    # Ending

    def when_finished(self, callback: Callable[[], object]) -> None:
        self._when_finished.append(callback)

    async def wait(self) -> None:
        """Wait until the scope has finished, unless that would be waiting for the caller."""
        if self.phase is not Phase.FINISHED and not (self.calling_task() or self.stream.awaits_caller()):
            self.when_finished((finished := asyncio.Event()).set)
            await finished.wait()

    def _outcome_so_far(self) -> Outcome:
        if self.outcome.status != "failed" and (failure := self.nested.failure_in(self.stream.channel)):
            return failure
        return ABORTED if self.outcome is UNKNOWN and self.inlet.is_aborted else self.outcome

    async def _end(self) -> None:
        if self._work or self.phase >= Phase.ENDING:
            return  # A callback has merged another source.
        self._enter(Phase.ENDING)
        try:
            self._send_last_chunks()
            outcome, stop = self._outcome_so_far(), self._stop or Stop()
            is_aborted = self.inlet.is_aborted or "aborted" in (outcome.status, stop.outcome.status)
            if failure := await self._callbacks.end(
                outcome, is_aborted=is_aborted, is_cancelled=self._is_cancelled
            ):
                self.inlet.force({"type": "error", "errorText": self._record(failure) or MASKED_ERROR})
            if self.before_finish is not None:
                await self.before_finish()
        finally:
            self._finish()

    def _send_last_chunks(self) -> None:
        """Close the calls that are left open, and tell the reader of a stop."""
        stop, has_failed = self._stop, self.outcome.status == "failed"
        if stop or has_failed:
            self.nested.leave()
        if stop or has_failed or self.nested.may_leave_calls_open:
            self.inlet.close_calls(stopped=stop is not None and self._has_begun)
        if stop is None:
            return
        if stop.outcome.error is None:
            self.declare(stop.outcome)
            if stop.tells_reader and stop.outcome is ABORTED:
                self.inlet.force({"type": "abort", "reason": stop.reason})
        elif not stop.tells_reader:
            self.outcome = stop.outcome
        elif (text := self._record(stop.outcome.error)) is not None:
            self.inlet.force({"type": "error", "errorText": text})

    def _finish(self) -> None:
        self._enter(Phase.FINISHED)
        self.inlet.finish()
        self.stream.on_step.pop(self.inlet.scope, None)
        self.before_finish = self.settings.untracked = None
        live.pop(self, None)
        if self.enclosing is not None:
            was_cut = self._stop is not None or self.outcome.status == "failed"
            self.enclosing.nested.remove(self, was_cut=was_cut)
        while self._when_finished:
            self._when_finished.pop()()
