"""Keeps a tool's call known to every stream that its chunks pass through.

Behind a generator, the stream that runs a tool is not the one that saves the reply.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from uimessage._streams.phases import Phase
from uimessage._streams.scope import Scope

QUEUE_TURNS = 10
"""Turns of the event loop that a chunk gets to cross a queue between two tasks."""


def outward(scope: Scope | None) -> Iterator[Scope]:
    """A scope, and then each one in which the stream before is nested."""
    while scope is not None:
        yield scope
        scope = scope.root.enclosing


def declare_call(scope: Scope, call_id: str, *, on_server: bool, is_approved: bool = False) -> None:
    """Say who runs a call, so that no stream leaves the server's open or closes the browser's."""
    for each in outward(scope):
        each.inlet.declare_call(call_id, on_server, is_approved)


def release_call(scope: Scope, call_id: str) -> None:
    """Say that the server will not run a call after all, so that every stream leaves it pending."""
    for each in outward(scope):
        each.inlet.release_call(call_id)


def carry_call(scope: Scope, call: Mapping[str, Any]) -> None:
    """Give an earlier reply's call a part for its result. It is sent only if the client may lack it."""
    lacking: list[Scope] = []
    for each in outward(scope):
        if each.stream.channel.has_call(call["toolCallId"]):
            for inner in lacking:
                inner.stream.channel.carry(call)
            return
        lacking.append(each)
    scope.inlet.write(call)


@contextmanager
def owing_result(holders: Sequence[Scope], call_id: str) -> Iterator[None]:
    """Give a block in which a stop waits for a call's result to reach the scopes that hold the call."""
    for holder in holders:
        holder.owed_calls |= {call_id}
    try:
        yield
    finally:
        for holder in holders:
            holder.owed_calls -= {call_id}


async def _pass_on(nested: Scope) -> None:
    """Wait until a nested stream's chunks have gone through the code that reads them."""
    while await nested.wait_for_read():
        pass
    # A reader with a task of its own hands them on through a queue, which takes some turns of the loop.
    for _ in range(0 if nested.reader else QUEUE_TURNS):
        await asyncio.sleep(0)


async def checkpoint_calls(scope: Scope, call_ids: Sequence[str]) -> list[Scope]:
    """Wait until calls that are about to run have reached every save. Gives the scopes that hold them."""
    holders = [*scope.lineage()]
    while (outer := holders[-1].enclosing) is not None:
        await _pass_on(holders[-1])
        await holders[-1].yield_to_stop()
        if not any(map(outer.stream.channel.is_open, call_ids)):
            break
        holders += outer.lineage()
    await checkpoint(holders)
    return holders


async def checkpoint(holders: Sequence[Scope]) -> None:
    """Have each scope save its message. If one has stopped, wait for the cancellation that is to come."""
    for holder in holders:
        if holder.checkpoints is not None:
            await holder.checkpoints.save()
        if holder.phase is not Phase.RUNNING:
            holders[0].root.leave()
            if holders[0].phase is Phase.RUNNING:
                return  # It goes on unread.
            await asyncio.Future()
        if holder.enclosing is not None:
            await _pass_on(holder)
