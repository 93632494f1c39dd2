"""Stored transcripts in files: what the `uimessage` command does, from Python.

`inputs` is a file, a folder, or several of them, and `"-"` is standard input or output. The work runs in
Rust on `jobs` threads, by default one on each core, and other Python threads run meanwhile.

A bad record raises a `UIMessageError` with `file`, `line`, `path` and `reason`, unless there is a
`rejects` file to take it. An output file is replaced only when the whole run has succeeded.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from uimessage import _core
from uimessage._job import DataPartHook, Options, Target, checked_jobs, hooks_of
from uimessage._models.tool import Tool

__all__ = ["FaultKind", "Progress", "Report", "assemble", "check", "convert", "upgrade", "validate"]

File: TypeAlias = str | os.PathLike[str]
Inputs: TypeAlias = File | Iterable[File]
Progress: TypeAlias = Callable[[int, int | None], object]
"""Called many times a second with the bytes read, and their total if it is known. It may raise to stop."""

RECORD_BYTES = 128 << 20
"""The default size of one record, after decompression."""


class FaultKind(NamedTuple):
    kind: str
    """The path without its indexes, and the reason."""
    total: int
    places: list[str]
    """The first three, as `file:line: path`."""


@dataclass(frozen=True, slots=True)
class Report:
    records: int
    """How many were good: records, assembled messages or checked streams."""
    rejected: int
    """How many were bad."""
    bytes_read: int
    skipped: list[Path]
    """Files in folders that were passed over for their suffix."""
    faults: list[str]
    """The first hundred, as `file:line: path: reason`."""
    kinds: list[FaultKind]
    """All faults by kind, commonest first."""
    notes: list[str]
    """The first hundred things that were worth a word, such as a capture that was cut short."""
    note_count: int


class _Files:
    def __init__(
        self,
        inputs: Inputs,
        output: File | None,
        rejects: File | None,
        jobs: int | None,
        max_bytes: int,
        progress: Progress | None,
    ) -> None:
        self.inputs = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        if not self.inputs:
            # A pattern that matched nothing must not empty the output.
            raise ValueError("inputs: expected at least one file or folder")
        if max_bytes < 1:
            raise ValueError("the size limit must be 1 or more")
        self.max_bytes = max_bytes
        self.output, self.rejects, self.jobs, self.progress = output, rejects, checked_jobs(jobs), progress
        if "-" in (output, rejects):
            sys.stdout.flush()


def _report(fields: dict[str, Any]) -> Report:
    kinds = sorted(map(FaultKind._make, fields.pop("kinds")), key=lambda kind: -kind.total)
    return Report(kinds=kinds, **fields)


def convert(
    inputs: Inputs,
    output: File = "-",
    *,
    to: Target = "model",
    ignore_incomplete_tool_calls: bool = False,
    repair: bool = False,
    tools: Mapping[str, Tool] | None = None,
    convert_data_part: DataPartHook | None = None,
    field: str = "messages",
    rejects: File | None = None,
    jobs: int | None = None,
    max_record_bytes: int = RECORD_BYTES,
    progress: Progress | None = None,
) -> Report:
    """Convert each chat to model messages, or to a provider's, and write JSON Lines in input order.

    Hooks are called from the worker threads. One that raises makes its record a bad one.
    """
    hooks = hooks_of(tools, convert_data_part)
    options = Options("convert", field, to, ignore_incomplete_tool_calls, repair, hooks)
    files = _Files(inputs, os.fspath(output), rejects, jobs, max_record_bytes, progress)
    return _report(_core.run_files(files, options))


def upgrade(
    inputs: Inputs,
    output: File = "-",
    *,
    field: str = "messages",
    rejects: File | None = None,
    jobs: int | None = None,
    max_record_bytes: int = RECORD_BYTES,
    progress: Progress | None = None,
) -> Report:
    """Give AI SDK 4 messages their current form. Current messages pass through."""
    files = _Files(inputs, os.fspath(output), rejects, jobs, max_record_bytes, progress)
    return _report(_core.run_files(files, Options("upgrade", field)))


def validate(
    inputs: Inputs,
    *,
    field: str = "messages",
    rejects: File | None = None,
    jobs: int | None = None,
    max_record_bytes: int = RECORD_BYTES,
    progress: Progress | None = None,
) -> Report:
    """Count the first fault of every message. A bad record raises nothing."""
    files = _Files(inputs, None, rejects, jobs, max_record_bytes, progress)
    return _report(_core.run_files(files, Options("validate", field)))


def assemble(
    inputs: Inputs,
    output: File = "-",
    *,
    message: Mapping[str, Any] | None = None,
    rejects: File | None = None,
    jobs: int | None = None,
    max_event_bytes: int = _core.EVENT_BYTES,
    progress: Progress | None = None,
) -> Report:
    """Write the message of each captured stream, carrying on from `message` if given.

    A capture that was cut short gives what it has, and a note. Here a bad record is a bad chunk.
    """
    files = _Files(inputs, os.fspath(output), rejects, jobs, max_event_bytes, progress)
    return _report(_core.read_captures(files, message))


def check(
    inputs: Inputs,
    *,
    message: Mapping[str, Any] | None = None,
    max_event_bytes: int = _core.EVENT_BYTES,
    progress: Progress | None = None,
) -> Report:
    """Find the event at which the client would fail in each capture. `faults` has them; none is raised."""
    return _report(_core.read_captures(_Files(inputs, None, None, 1, max_event_bytes, progress), message))
