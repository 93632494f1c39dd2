"""Keeps work on large input off the event loop."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from uimessage import _core

P = ParamSpec("P")
T = TypeVar("T")


async def offload(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `work` on an input of `size` bytes: in a thread if that is large, and else here and now.

    It helps only if `work` releases the GIL.
    """
    if size < _core.LARGE_BYTES:
        return work(*args, **kwargs)
    return await asyncio.to_thread(work, *args, **kwargs)
