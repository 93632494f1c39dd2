"""The work under way in this process. The event loop holds tasks weakly, so it is held here."""

import asyncio
from typing import TYPE_CHECKING

from uimessage._streams.events import logger
from uimessage._streams.supervisor import Supervisor

if TYPE_CHECKING:
    from uimessage._streams.run import Run

runs: dict["Run", asyncio.Task[None]] = {}
"""Each stream until its `on_end` has run, with its supervisor. An outer one comes before those it merged."""
trailing: set[asyncio.Task[None]] = set()
"""Work that follows a stream's end, which `shutdown` also waits for."""
_kept: set[asyncio.Task[None]] = set()


def keep(task: asyncio.Task[None], among: set[asyncio.Task[None]] = _kept) -> None:
    """Hold a task that may outlive its stream."""
    among.add(task)
    task.add_done_callback(among.discard)


async def shutdown(timeout: float) -> None:
    """Abort this event loop's live streams, and wait up to `timeout` seconds for their `on_end`."""
    loop = asyncio.get_running_loop()
    ours = {run: task for run, task in runs.copy().items() if task.get_loop() is loop}
    for run in ours:
        run.abort()
    if isinstance(asyncio.current_task(), Supervisor):
        return  # A stream's callback would be waiting for itself.
    tasks = [*ours.values(), *(task for task in trailing.copy() if task.get_loop() is loop)]
    if tasks and (unfinished := (await asyncio.wait(tasks, timeout=timeout))[1]):
        logger.warning("%d streams had not finished saving after %g seconds", len(unfinished), timeout)
