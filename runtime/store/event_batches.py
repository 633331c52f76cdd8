"""A background response's events, compressed in batches. Packing and unpacking them is work for a thread."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from runtime.store.schema import event_batches


class Batch(NamedTuple):
    """Consecutive events, as they go on the wire."""

    first_sequence: int
    end_sequence: int
    frames: bytes


def pack(first_sequence: int, frames: Sequence[bytes]) -> Batch:
    return Batch(first_sequence, first_sequence + len(frames), zlib.compress(b"\0".join(frames), 1))


def unpack(batches: Sequence[Batch], start: int) -> list[bytes]:
    """The events from sequence number `start` on. Batches may overlap."""
    frames: list[bytes] = []
    for batch in batches:
        already_seen = start + len(frames) - batch.first_sequence
        frames += zlib.decompress(batch.frames).split(b"\0")[already_seen:]
    return frames


def save(connection: sa.Connection, response_id: str, batch: Batch) -> None:
    """A batch replaces one that starts at the same event, whose commit was never confirmed."""
    connection.execute(sa.delete(event_batches).filter_by(response_id=response_id, first_sequence=batch.first_sequence))
    connection.execute(sa.insert(event_batches), {"response_id": response_id} | batch._asdict())


def load(connection: sa.Connection, response_id: str, start: int) -> list[Batch]:
    columns = event_batches.c
    query = sa.select(columns.first_sequence, columns.end_sequence, columns.frames)
    query = query.where(columns.response_id == response_id, columns.end_sequence > start)
    return [Batch(*row) for row in connection.execute(query.order_by(columns.first_sequence))]
