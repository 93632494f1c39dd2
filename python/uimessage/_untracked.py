"""Keeps a history's objects from the garbage collector, for as long as whatever gave them out lives."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from uimessage import _core

T = TypeVar("T")


def keep_with(owner: object, objects: "_core.Untracked[T]") -> T:
    """Hold the objects until `owner` is gone, and give them. It takes no attribute, so it can be pickled."""
    weakref.finalize(owner, id, objects).atexit = False
    return objects.value


def build_for(owner: object, build: Callable[[Any], T], json: object) -> T:
    """Give `build(json)`, held until `owner` is gone."""
    return keep_with(owner, _core.Untracked.built(build, json))
