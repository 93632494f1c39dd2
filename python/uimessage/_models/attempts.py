"""Which of its models each `Fallback` is to use, as the loop asks for one step again and again."""

from uimessage._core import is_one_models_failure
from uimessage._models.provider_error import ProviderError


class Attempts:
    """Walks the tree of fallbacks behind a model, depth first, with one leaf for each request.

    Only the loop knows whether the user has seen some of a step, so the loop does the asking again. It always
    asks the outermost model, so one that wraps a `Fallback` sees every request.
    """

    __slots__ = ("_depth", "_path", "chosen")

    def __init__(self) -> None:
        self._path: list[tuple[int, int]] = []
        """For each fallback on the way to the current model, its position and its number of models."""
        self._depth = 0
        self.chosen: object = None
        """The model that was chosen last."""

    def choose(self, count: int) -> int:
        """The position to use among the `count` models of the next fallback on the way."""
        if self._depth == len(self._path):
            self._path.append((0, count))
        self._depth += 1
        return min(self._path[self._depth - 1][0], count - 1)

    @property
    def has_next(self) -> bool:
        return any(position + 1 < count for position, count in self._path)

    def advance(self, error: ProviderError) -> bool:
        """Move on to the next model, and say whether there is one that may do better."""
        if not (error.retryable or is_one_models_failure(error.status, error.code or "", error.reason)):
            return False
        self._depth = 0
        while self._path:
            position, count = self._path.pop()
            if position + 1 < count:
                self._path.append((position + 1, count))
                return True
        return False
