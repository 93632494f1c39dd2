"""Tasks that run to their end, also when `asyncio.run` or a sweep over `all_tasks` cancels everything."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_current: ContextVar["Shield | None"] = ContextVar("uimessage shield", default=None)


class Shield:
    """Holds back the cancellations that come from outside a piece of work.

    The work's own still act, which is how `asyncio.timeout` and task groups go on working. A context variable
    tells them apart, since the callbacks that a task schedules run in copies of its context.
    """

    __slots__ = ("_held", "_is_up", "on_cancel")

    def __init__(self, on_cancel: Callable[[], None] | None = None) -> None:
        self.on_cancel, self._is_up = on_cancel, True
        self._held: dict[asyncio.Task[Any], object] = {}

    def cover(self, context: Context) -> Context:
        """Give a copy of a context, in which code counts as part of the work."""
        (context := context.copy()).run(_current.set, self)
        return context

    def covers_caller(self) -> bool:
        return _current.get() is self

    def holds_back(self, task: asyncio.Task[Any], message: object) -> bool:
        """Say whether a cancellation has to wait for `lower`, and keep it if so."""
        if not self._is_up or self.covers_caller() or task.done():
            return False
        self._held[task] = message
        if self.on_cancel is not None:
            self.on_cancel()
        return True

    def lower(self) -> None:
        """Deliver what was held back, so that a task which the work leaves behind holds up no exit."""
        self._is_up = False
        while self._held:
            task, message = self._held.popitem()
            task.cancel(message)

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Call a function, and shield the tasks that it creates, as `gather` and `wait_for` do.

        The loop's task factory is replaced for this call alone, so no other code sees that.
        """
        loop = asyncio.get_running_loop()
        usual = loop.get_task_factory()
        loop.set_task_factory(own := partial(self._create_task, usual))
        try:
            return function(*arguments)
        finally:
            if loop.get_task_factory() is own:  # Else the function has set one, as a tracer's setup does.
                loop.set_task_factory(usual)

    def start(self, work: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:
        """Run a coroutine in a shielded task, and shield the tasks that it creates."""
        return _ShieldedTask(_ShieldedSteps(work, self), self, **options)

    def _create_task(
        self, usual: Any, loop: asyncio.AbstractEventLoop, work: Any, **options: Any
    ) -> asyncio.Task[Any]:
        context = options.get("context")
        is_part = self.covers_caller() if context is None else context.get(_current) is self
        if is_part and self._is_up and asyncio.iscoroutine(work):
            return self.start(work, **options)
        return asyncio.Task(work, loop=loop, **options) if usual is None else usual(loop, work, **options)


def start_shielded(work: Coroutine[Any, Any, T], shield: Shield | None = None) -> asyncio.Task[T]:
    """Run one of our own coroutines in a task that only its own code can cancel."""
    shield = shield or Shield()
    return _ShieldedTask(work, shield, context=shield.cover(copy_context()))


class _ShieldedTask(asyncio.Task[T]):
    __slots__ = ("_shield",)

    def __init__(self, work: Coroutine[Any, Any, T], shield: Shield, **options: Any) -> None:
        self._shield = shield
        super().__init__(work, loop=asyncio.get_running_loop(), **options)

    def cancel(self, msg: Any = None) -> bool:
        return not self._shield.holds_back(self, msg) and super().cancel(msg)


class _ShieldedSteps(Coroutine[Any, Any, T]):
    """A coroutine whose every step goes through `Shield.call`. Its other attributes are the original's."""

    def __init__(self, work: Coroutine[Any, Any, T], shield: Shield) -> None:
        self._work, self._shield = work, shield

    def send(self, value: Any) -> Any:
        return self._shield.call(self._work.send, value)

    def throw(self, *error: Any) -> Any:
        return self._shield.call(self._work.throw, *error)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, None, T]:
        return self._work.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)
