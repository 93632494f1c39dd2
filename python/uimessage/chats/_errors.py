"""The failures of the database, and how a web framework is told of them."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from uimessage import UIMessageError

logger = logging.getLogger("uimessage")

UNAVAILABLE = "Chats are unavailable just now. Try again in a moment."


class StorageError(UIMessageError):
    """The database failed, or did not answer. The driver's exception is the cause."""

    public_message = "The chat could not be saved."

    @property
    def is_outage(self) -> bool:
        """Whether the database was out of reach, as opposed to refusing one statement."""
        cause = self.__cause__
        return isinstance(cause, OperationalError | InterfaceError) or not isinstance(
            cause, DBAPIError | None
        )


@contextmanager
def outage_as_503() -> Iterator[None]:
    """Give a block whose outage is a 503 in any Starlette or FastAPI route, and still a `StorageError`.

    The server logs no exception that it has answered, so this does.
    """
    try:
        yield
    except StorageError as error:
        if not (error.is_outage and "starlette.exceptions" in sys.modules):
            raise
        logger.error("A request could not be served: %s", error, exc_info=error)
        raise _unavailable_error()(str(error)) from error.__cause__


@cache
def _unavailable_error() -> type[StorageError]:
    from starlette.exceptions import HTTPException

    class UnavailableError(StorageError, HTTPException):
        public_message = UNAVAILABLE

        def __init__(self, message: str) -> None:
            HTTPException.__init__(self, 503, UNAVAILABLE)
            self.args = (message,)

        def __str__(self) -> str:
            return str(self.args[0])

    return UnavailableError
