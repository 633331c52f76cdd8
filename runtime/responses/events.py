"""A response's numbered events, and the log that keeps those of a background response."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from orjson import dumps

from parsers.conversation import Json
from runtime.errors import ApiError
from runtime.event_sink import EventSink, FramedTemplate
from runtime.generation.choices.output import WriteDelta, ignore_delta
from runtime.json_template import NUMBER, TEXT, json_template
from runtime.store.event_batches import Event, EventInParts


def encode_event(name: str, sequence_number: int | str, fields: Json) -> Event:
    return name, dumps({"type": name, "sequence_number": sequence_number} | fields)


def last_event(sequence_number: int, response: Json) -> Event:
    """The API has no event for a cancelled response; clients end on `response.incomplete` and read the status."""
    status = "incomplete" if response["status"] == "cancelled" else response["status"]
    return encode_event(f"response.{status}", sequence_number, {"response": response})


def error_event(sequence_number: int, error: ApiError) -> Event:
    """OpenAI's types have the fields at the top of the event, but its SDK raises only on nested ones."""
    fields = {"code": error.code, "message": str(error), "param": error.param}
    return encode_event("error", sequence_number, fields | {"error": fields | {"type": error.kind}})


class Events:
    __slots__ = ("next_number", "sink")

    def __init__(self, sink: EventSink | None) -> None:
        """Without a sink, as for a response that is sent whole, nothing is encoded."""
        self.sink = sink
        self.next_number = 0

    def emit(self, name: str, /, **fields: object) -> None:
        if self.sink:
            self.sink.send(*encode_event(name, self.next_number, fields))
            self.next_number += 1

    def emit_around(self, name: str, shared_json: bytes, /, **fields: object) -> None:
        """`shared_json` takes the place of `TEXT` in the fields. However many events repeat it, it is not copied."""
        if self.sink:
            _, data = encode_event(name, self.next_number, fields)
            before, after = data.split(dumps(TEXT))
            self.sink.send_in_parts(name, [before, shared_json, after])
            self.next_number += 1

    def delta_writer(self, name: str, /, **fields: object) -> WriteDelta:
        """What emits this event for each `delta`. All else in it is encoded once, here."""
        if not self.sink:
            return ignore_delta
        _, data = encode_event(name, NUMBER, fields | {"delta": TEXT})
        framed = self.sink.frame_template(name, json_template(data))
        return _NumberedDeltas(self, framed.template, framed.send).write

    def flush(self) -> None:
        if self.sink:
            self.sink.flush()


@dataclass(slots=True)
class _NumberedDeltas:
    events: Events
    template: bytes
    send: Callable[[bytes], object]

    def write(self, text: str) -> None:
        self.send(self.template % (self.events.next_number, dumps(text)))
        self.events.next_number += 1


class EventLog:
    """A sink that clients can join at any point. An event's position in it is its sequence number."""

    def __init__(self) -> None:
        self.events: list[Event | EventInParts] = []
        self._positions: dict[EventSink, int] = {}
        """The next sequence number for each follower."""

    def send(self, name: str, data: bytes) -> None:
        self.events.append((name, data))

    def send_in_parts(self, name: str, parts: list[bytes]) -> None:
        self.events.append((name, parts))

    def frame_template(self, name: str, template: bytes) -> FramedTemplate:
        """Each follower frames the events for itself."""
        return FramedTemplate(template, functools.partial(self.send, name))

    def flush(self) -> None:
        for follower, position in self._positions.items():
            if position < len(self.events):
                for name, data in self.events[position:]:
                    if isinstance(data, bytes):
                        follower.send(name, data)
                    else:
                        follower.send_in_parts(name, data)
                follower.flush()
                self._positions[follower] = len(self.events)

    def join(self, follower: EventSink, start: int) -> None:
        self._positions[follower] = start
        self.flush()

    def leave(self, follower: EventSink) -> None:
        del self._positions[follower]
