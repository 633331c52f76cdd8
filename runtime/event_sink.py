"""Where a stream's events go. A writer makes each event's JSON, and the sink frames it for its own transport."""

from typing import Protocol


class EventSink(Protocol):
    def send(self, name: str, data: bytes) -> None:
        """`data` is one JSON value. The event is only gathered here."""

    def flush(self) -> None:
        """Passes on all that has been gathered, in one write."""
