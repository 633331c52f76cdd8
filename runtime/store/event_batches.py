"""A background response's events, compressed in batches. Packing and unpacking them is work for a thread.

A stored event is `event: NAME\\ndata: JSON\\n\\n`, whichever transport sends it later. NULs stand between events.
"""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from runtime.store.schema import event_batches

Event = tuple[str, bytes]
"""Its name and its JSON."""
EventInParts = tuple[str, list[bytes]]
"""The same, with its JSON in parts that are too large to join on the event loop."""
_SLICE_BYTES = 1 << 16


class Batch(NamedTuple):
    """Consecutive events."""

    first_sequence: int
    end_sequence: int
    frames: bytes


def pack(first_sequence: int, events: Sequence[Event | EventInParts]) -> Batch:
    pieces = []
    for name, data in events:
        parts = [data] if isinstance(data, bytes) else data
        pieces += [b"event: %b\ndata: " % name.encode(), *parts, b"\n\n", b"\0"]
    frames = b"".join(pieces[:-1])  # No NUL follows the last.
    return Batch(first_sequence, first_sequence + len(events), zlib.compress(frames, 1))


def unpack(batches: Sequence[Batch], start: int) -> list[Event]:
    """The events from sequence number `start` on. Batches may overlap."""
    events: list[Event] = []
    for batch in batches:
        already_seen = start + len(events) - batch.first_sequence
        count = batch.end_sequence - batch.first_sequence
        events += map(_read_frame, itertools.islice(_frames(batch.frames), already_seen, count))
    return events


def _frames(compressed: bytes) -> Iterator[bytes]:
    """A slice at a time. A batch may expand to a gigabyte, and one copy of that would hold the GIL for a second."""
    expander = zlib.decompressobj()
    unfinished: list[bytes] = []
    for offset in range(0, len(compressed), _SLICE_BYTES):
        *endings, beginning = expander.decompress(compressed[offset : offset + _SLICE_BYTES]).split(b"\0")
        for ending in endings:
            yield b"".join([*unfinished, ending])
            unfinished.clear()
        unfinished.append(beginning)
    if not expander.eof:
        raise zlib.error("a stored batch of events is cut short")
    yield b"".join(unfinished)


def _read_frame(frame: bytes) -> Event:
    name_end = frame.index(b"\ndata: ")
    name = frame[len(b"event: ") : name_end]
    data = frame[name_end + len(b"\ndata: ") : -len(b"\n\n")]
    return name.decode(), data


def save(connection: sa.Connection, response_id: str, batch: Batch) -> None:
    """A batch replaces one that starts at the same event, whose commit was never confirmed."""
    connection.execute(sa.delete(event_batches).filter_by(response_id=response_id, first_sequence=batch.first_sequence))
    connection.execute(sa.insert(event_batches), {"response_id": response_id} | batch._asdict())


def load(connection: sa.Connection, response_id: str, start: int) -> list[Batch]:
    columns = event_batches.c
    query = sa.select(columns.first_sequence, columns.end_sequence, columns.frames)
    query = query.where(columns.response_id == response_id, columns.end_sequence > start)
    return [Batch(*row) for row in connection.execute(query.order_by(columns.first_sequence))]
