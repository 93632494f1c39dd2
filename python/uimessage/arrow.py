"""Stored transcripts in an Arrow column, from any library that has the PyCapsule interface.

A row holds the JSON of one record, as a line of a file does for `uimessage.bulk`. Rows are read and
written in Rust, on all cores, and none becomes a Python object.
"""

from collections.abc import Mapping
from typing import NamedTuple

from uimessage import _core
from uimessage._core import Column
from uimessage._job import DataPartHook, Options, Target, checked_jobs, hooks_of
from uimessage._models.tool import Tool

__all__ = ["Column", "Converted", "convert", "upgrade"]


class Converted(NamedTuple):
    """Two columns as long as the input. A row has a result or an error, or neither if it was null."""

    results: Column
    """JSON, as the command would write it."""
    errors: Column
    """`path: reason`."""


def convert(
    column: object,
    *,
    to: Target = "model",
    ignore_incomplete_tool_calls: bool = False,
    repair: bool = False,
    tools: Mapping[str, Tool] | None = None,
    convert_data_part: DataPartHook | None = None,
    field: str = "messages",
    jobs: int | None = None,
) -> Converted:
    """Convert each row as `uimessage.bulk.convert` converts a record. A bad row raises nothing.

    `column` is a string or binary array, chunked or not, or a table with one such column.
    """
    hooks = hooks_of(tools, convert_data_part)
    options = Options("convert", field, to, ignore_incomplete_tool_calls, repair, hooks)
    return Converted(*_core.run_column(column, options, checked_jobs(jobs)))


def upgrade(column: object, *, field: str = "messages", jobs: int | None = None) -> Converted:
    """Give each row's AI SDK 4 messages their current form."""
    return Converted(*_core.run_column(column, Options("upgrade", field), checked_jobs(jobs)))
