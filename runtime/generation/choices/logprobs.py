from array import array
from collections.abc import Iterable, Iterator

from runtime.engine.base import Logprob


class LogprobTable:
    """Logprobs that wait to be sent, in 12 bytes for each token and alternative. Objects take ten times that."""

    __slots__ = ("_ends", "_logprobs", "_tokens")

    def __init__(self) -> None:
        # A row is the chosen token and then its alternatives. `_ends` says where each row ends.
        self._tokens = array("i")
        self._logprobs = array("d")
        self._ends = array("i")

    def extend(self, logprobs: Iterable[Logprob]) -> None:
        for row in logprobs:
            self._tokens.extend([row.token, *row.top_tokens])
            self._logprobs.extend([row.logprob, *row.top_logprobs])
            self._ends.append(len(self._tokens))

    def __len__(self) -> int:
        return len(self._ends)

    def __iter__(self) -> Iterator[Logprob]:
        start = 0
        for end in self._ends:
            top = slice(start + 1, end)
            yield Logprob(self._tokens[start], self._logprobs[start], self._tokens[top], self._logprobs[top])
            start = end

    def take(self) -> list[Logprob]:
        """Empties the table."""
        rows = list(self)
        del self._tokens[:], self._logprobs[:], self._ends[:]
        return rows
