import contextlib
from collections.abc import Iterator

from runtime.errors import ApiError


class Admission:
    """The places that `--max-concurrent-requests` allows."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.taken = 0

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        if self.taken >= self._limit:
            raise ApiError(429, "rate_limit_exceeded", f"the server is at its limit of {self._limit} requests")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1
