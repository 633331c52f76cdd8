"""Numbered events, and where they go: nowhere, to one client, or to a log that clients can join at any point."""

import itertools
from collections.abc import Callable

from fastapi import Response
from orjson import dumps

from parsers.conversation import Json
from runtime.api.exchange import EventStream
from runtime.api.frames import NUMBER, TEXT, frame_template
from runtime.generation.output import WriteDelta


def event_frame(kind: str, sequence_number: int | str, fields: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (
        kind.encode(),
        dumps({"type": kind, "sequence_number": sequence_number} | fields),
    )


def last_frame(sequence_number: int, response: Json) -> bytes:
    """The API has no event for a cancelled response; clients end on `response.incomplete` and read the status."""
    status = "incomplete" if response["status"] == "cancelled" else response["status"]
    return event_frame(f"response.{status}", sequence_number, {"response": response})


class ResponseStream(EventStream):
    async def close(self) -> Response:
        """Open Responses demands this last line, which OpenAI's own streams don't have."""
        if self._exchange.settings.reasoning_events == "open-responses":
            self.write(b"data: [DONE]\n\n")
        return await super().close()


class EventLog:
    """A background response's frames. A frame's position is its sequence number."""

    def __init__(self) -> None:
        self.frames: list[bytes] = []
        self.write = self.frames.append
        self.followers: dict[EventStream, int] = {}
        """Each one's next sequence number."""

    def flush(self) -> None:
        for stream, position in self.followers.items():
            if position < len(self.frames):
                for frame in self.frames[position:]:
                    stream.write(frame)
                stream.flush()
                self.followers[stream] = len(self.frames)


class Events:
    def __init__(self, sink: EventStream | EventLog | None) -> None:
        self.sink = sink
        self.flush: Callable[[], None] = sink.flush if sink else lambda: None
        self.next_number = itertools.count().__next__

    def emit(self, kind: str, **fields: object) -> None:
        if self.sink:
            self.sink.write(event_frame(kind, self.next_number(), fields))

    def delta_writer(self, kind: str, **fields: object) -> WriteDelta:
        if not self.sink:
            return len
        template = frame_template(event_frame(kind, NUMBER, fields | {"delta": TEXT}))
        write, next_number = self.sink.write, self.next_number
        return lambda text: write(template % (next_number(), dumps(text)))
