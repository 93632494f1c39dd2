"""What an application says about one of its tools."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

ModelOutput: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The argument of `Tool.to_model_output`."""

    tool_call_id: str
    input: Any
    output: Any


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool's schemas and hooks. A schema is any type that pydantic's `TypeAdapter` takes.

    `to_model_output` says what the model sees of a result: a tool output such as
    `{"type": "text", "value": "…"}`, or a list of content parts.
    """

    description: str | None = None
    input_schema: Any = None
    output_schema: Any = None
    execute: Callable[..., Any] | None = None
    to_model_output: Callable[[ToolResult], ModelOutput | Awaitable[ModelOutput]] | None = None
    needs_approval: bool | Callable[[Any], bool | Awaitable[bool]] = False
