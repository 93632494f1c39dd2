"""Moves the event loop's clock, so that a test of a timeout neither waits nor depends on the machine."""

import asyncio
import threading
import time
from functools import wraps

from chat import turns


class Clock:
    def __init__(self):
        self.ahead = 0.0

    def __call__(self):
        return time.monotonic() + self.ahead


def moves_the_clock(test):
    """Run an async test with a guard against hanging that goes by real time."""

    async def guarded(arguments):
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        loop.time = Clock()
        (guard := threading.Timer(180, loop.call_soon_threadsafe, [task.cancel])).start()
        try:
            await test(**arguments)
        finally:
            guard.cancel()

    return wraps(test)(lambda **arguments: asyncio.run(guarded(arguments)))


def skip(seconds):
    asyncio.get_running_loop().time.ahead += seconds


async def wait(seconds):
    """Let this much time pass, with every timer on the way firing in its turn."""
    for _ in range(seconds * 5):
        await turns(10)
        skip(0.2)
    await turns(30)
