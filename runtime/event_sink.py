"""Where a stream's events go. A writer makes each event's JSON, and the sink frames it for its own transport.

An item's deltas differ only in their text and number, so the sink frames a template of them once. That matters more
than it seems: between two steps a stream's objects leave the CPU's caches, and a token pays for each that it touches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from orjson import dumps


@dataclass(slots=True)
class FramedTemplate:
    """A `json_template` in a sink's framing."""

    template: bytes
    send: Callable[[bytes], object]
    """Takes the template, filled in."""

    def send_text(self, text: str) -> None:
        """For a template that has `TEXT` and no `NUMBER`."""
        self.send(self.template % dumps(text))


class EventSink(Protocol):
    def send(self, name: str, data: bytes) -> None:
        """`data` is one JSON value. The event is only gathered here."""

    def send_in_parts(self, name: str, parts: list[bytes]) -> None:
        """The same, for JSON that may be too large to copy while other streams wait. Its last part ends it."""

    def frame_template(self, name: str, template: bytes) -> FramedTemplate:
        """For any number of events of this name."""

    def flush(self) -> None:
        """Passes on all that has been gathered, in one write."""
