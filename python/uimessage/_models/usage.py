"""What a model's work cost."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from uimessage.types import FinishReason


@dataclass(frozen=True, slots=True)
class Usage:
    """Counts of tokens. What the provider has not reported is `None`."""

    input_tokens: int | None = None
    """All of the input, cached or not."""
    output_tokens: int | None = None
    """All of the output, with reasoning."""
    cached_tokens: int | None = None
    """The input that was read from the provider's cache."""
    reasoning_tokens: int | None = None
    cache_write_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One request to a model."""

    usage: Usage
    model: str | None
    request_id: str | None
    """The request id in the HTTP headers, or else the response's own id."""
    response_id: str | None
    finish_reason: FinishReason | None
    """`None` while the step runs, and if it was aborted."""


def total(steps: Iterable[Step]) -> Usage:
    columns = zip(*(astuple(step.usage) for step in steps), strict=True)
    reported = ([count for count in column if count is not None] for column in columns)
    return Usage(*(sum(counts) if counts else None for counts in reported))
