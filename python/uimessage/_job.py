"""What is to become of each record of a file or a column. Rust reads these objects' attributes."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any, Literal, TypeAlias

from uimessage._awaiting import resolved
from uimessage._messages.convert import DataPartResult, HookPlan
from uimessage._models.tool import Tool

Target: TypeAlias = Literal["model", "openai-chat", "openai-responses", "anthropic"]
DataPartHook: TypeAlias = Callable[[Any], DataPartResult | Awaitable[DataPartResult]]


class ThreadHooks(HookPlan):
    def call(self, tool: str | None, part: Any) -> object:
        """Run one hook on a worker thread, which has no event loop of its own."""
        answer = self._ask(tool, part)
        return asyncio.run(resolved(answer)) if isawaitable(answer) else answer


def hooks_of(tools: Mapping[str, Tool] | None, convert_data_part: DataPartHook | None) -> ThreadHooks | None:
    return ThreadHooks(tools, convert_data_part) if tools or convert_data_part else None


def checked_jobs(jobs: int | None) -> int | None:
    if jobs is not None and jobs < 1:
        raise ValueError("jobs: expected 1 or more, or None for one on each core")
    return jobs


@dataclass(frozen=True, slots=True)
class Options:
    task: Literal["convert", "upgrade", "validate"]
    field: str
    to: Target = "model"
    ignore_incomplete_tool_calls: bool = False
    repair: bool = False
    hooks: ThreadHooks | None = None
