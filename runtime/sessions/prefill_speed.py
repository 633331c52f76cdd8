"""How fast an engine prefills, going by when its prompts get their first tokens."""

import statistics
from collections import deque

_SAMPLES = 15


class PrefillSpeed:
    """All but the first prompt of a batch seem to take no time, so a sample has at least a batch's tokens."""

    def __init__(self, batch_tokens: int) -> None:
        self._batch_tokens = batch_tokens
        self._samples: deque[float] = deque(maxlen=_SAMPLES)
        self._seconds = 0.0
        self._tokens = 0

    def add(self, seconds: float, tokens: int) -> None:
        self._seconds += seconds
        self._tokens += tokens
        if self._tokens >= self._batch_tokens:
            self._samples.append(self._seconds / self._tokens)
            self._seconds, self._tokens = 0, 0

    def seconds_per_token(self) -> float:
        """The median, since a prompt may also have waited in the engine's queue. 0 until there is a sample."""
        return statistics.median(self._samples or [0])
