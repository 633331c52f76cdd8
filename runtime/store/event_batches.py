"""A background response's events, compressed in batches. Packing and unpacking them is work for a thread.

A stored event is `event: NAME\\ndata: JSON\\n\\n`, whichever transport sends it later. NULs stand between events.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from runtime.store.schema import event_batches

Event = tuple[str, bytes]
"""Its name and its JSON."""
EventInParts = tuple[str, list[bytes]]
"""The same, with its JSON in parts that are too large to join on the event loop."""


class Batch(NamedTuple):
    """Consecutive events."""

    first_sequence: int
    end_sequence: int
    frames: bytes


def pack(first_sequence: int, events: Sequence[Event | EventInParts]) -> Batch:
    frames = []
    for name, data in events:
        parts = [data] if isinstance(data, bytes) else data
        frames.append(b"".join([b"event: %b\ndata: " % name.encode(), *parts, b"\n\n"]))
    return Batch(first_sequence, first_sequence + len(events), zlib.compress(b"\0".join(frames), 1))


def unpack(batches: Sequence[Batch], start: int) -> list[Event]:
    """The events from sequence number `start` on. Batches may overlap."""
    events: list[Event] = []
    for batch in batches:
        already_seen = start + len(events) - batch.first_sequence
        frames = zlib.decompress(batch.frames).split(b"\0")
        events += map(_read_frame, frames[already_seen:])
    return events


def _read_frame(frame: bytes) -> Event:
    name, _, data = frame.removeprefix(b"event: ").partition(b"\ndata: ")
    return name.decode(), data.removesuffix(b"\n\n")


def save(connection: sa.Connection, response_id: str, batch: Batch) -> None:
    """A batch replaces one that starts at the same event, whose commit was never confirmed."""
    connection.execute(sa.delete(event_batches).filter_by(response_id=response_id, first_sequence=batch.first_sequence))
    connection.execute(sa.insert(event_batches), {"response_id": response_id} | batch._asdict())


def load(connection: sa.Connection, response_id: str, start: int) -> list[Batch]:
    columns = event_batches.c
    query = sa.select(columns.first_sequence, columns.end_sequence, columns.frames)
    query = query.where(columns.response_id == response_id, columns.end_sequence > start)
    return [Batch(*row) for row in connection.execute(query.order_by(columns.first_sequence))]
