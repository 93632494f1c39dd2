"""Keeps a history's objects from the garbage collector, for as long as whatever gave them out lives."""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from uimessage import _core

T = TypeVar("T")

MAX_HOLDS = 1024
"""An owner that its own objects lead back to is never gone while they are held, so older holds must end."""

_holds: deque[Callable[[], object]] = deque()


def keep_with(owner: object, objects: "_core.Untracked[T]") -> T:
    """Give the objects, held until `owner` is gone at most. It takes no attribute, so it can be pickled."""
    release = weakref.finalize(owner, id, objects)
    release.atexit = False
    _holds.append(release)
    if len(_holds) > MAX_HOLDS:
        _holds.popleft()()
    return objects.value


def build_for(owner: object, build: Callable[[Any], T], json: object) -> T:
    """Give `build(json)`, held as `keep_with` holds it."""
    return keep_with(owner, _core.Untracked.built(build, json))
