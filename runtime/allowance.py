from runtime.errors import ApiError


class Allowance:
    """Counts JSON against limits on its bytes and values, before it is parsed. Parsing costs time for each value."""

    def __init__(self, what: str, max_bytes: int, max_values: int) -> None:
        """`what` names the JSON in a refusal."""
        self._what = what
        self._max_bytes = max_bytes
        self._max_values = max_values
        self.bytes = 0
        self._values = 0
        self._uncounted: list[bytes] = []

    def check_room(self, size: int) -> None:
        if self.bytes + size > self._max_bytes:
            self._refuse(f"is larger than this server's limit of {self._max_bytes >> 20} MiB")

    def spend(self, encoded: bytes) -> None:
        self.check_room(len(encoded))
        self.bytes += len(encoded)
        self._uncounted.append(encoded)
        if self.bytes <= self._max_values:  # A value takes a byte at least, so most requests need no counting.
            return
        while self._uncounted:  # Each value but the first follows one of these marks.
            self._values += sum(map(self._uncounted.pop().count, b",[{"))
        if self._values > self._max_values:
            self._refuse(f"has over {self._max_values} commas and opening brackets")

    def _refuse(self, reason: str) -> None:
        raise ApiError(413, "request_too_large", f"{self._what} {reason}")
