"""What a stream tells its callbacks."""

import logging
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from uimessage.types import FinishReason, UIMessage

logger = logging.getLogger("uimessage")

MASKED_ERROR = "An error occurred."

Status: TypeAlias = Literal["completed", "failed", "aborted", "unknown"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the work behind a stream ended."""

    status: Status
    error: BaseException | None = None

    def __post_init__(self) -> None:
        if self.status not in get_args(Status):
            raise ValueError(f"an outcome's status is one of {', '.join(get_args(Status))}")


UNKNOWN = Outcome("unknown")


@dataclass(frozen=True, slots=True)
class StepEndEvent:
    """The argument of `on_step_end`: the chat as of a `finish-step` chunk."""

    messages: list[UIMessage]
    """The original messages with the reply, ready to store."""
    response_message: UIMessage
    is_continuation: bool
    """The reply extends the last original message, and replaces it in `messages`."""


@dataclass(frozen=True, slots=True)
class EndEvent(StepEndEvent):
    """The argument of `on_end`."""

    is_aborted: bool
    is_cancelled: bool
    """The reader left before an outcome was declared."""
    outcome: Outcome
    finish_reason: FinishReason | None


def log_and_mask(error: BaseException) -> str:
    """The default `on_error`: the log gets the exception, and the client learns nothing of it."""
    logger.error("A UI message stream failed", exc_info=error)
    return MASKED_ERROR
