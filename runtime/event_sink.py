"""Where a stream's events go. A writer makes each event's JSON, and the sink frames it for its own transport."""

from typing import Protocol


class EventSink(Protocol):
    def send(self, name: str, data: bytes) -> None:
        """`data` is one JSON value. The event is only gathered here."""

    def send_in_parts(self, name: str, parts: list[bytes]) -> None:
        """The same, for JSON that may be too large to copy while other streams wait. Its last part ends it."""

    def flush(self) -> None:
        """Passes on all that has been gathered, in one write."""
