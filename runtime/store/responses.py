"""Responses: written when they begin and when they end, and leased to their runner in between."""

import time
import zlib
from asyncio import sleep
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from parsers.conversation import Json
from runtime.errors import not_found
from runtime.store import conversations, history
from runtime.store.database import Database, Store, is_identifier, transaction
from runtime.store.history import Chain, Entry
from runtime.store.runners import is_known_dead, this_runner
from runtime.store.schema import event_batches, responses

LEASE_SECONDS = 15
_GRACE_SECONDS = 3
_PURGE_SIZE = 50
_RUNNER_DIED = {"code": "server_error", "message": "the server stopped before the response was finished"}
# Every stored response runs these, and building a statement costs more than running it.
_THIS = responses.c.id == sa.bindparam("this")
_INSERT, _UPDATE = sa.insert(responses), sa.update(responses).where(_THIS)
_LOCK = sa.select(responses.c.runner, responses.c.body).where(_THIS).with_for_update()


@dataclass(slots=True)
class StoredResponse:
    body: Json
    tail: str | None
    input_count: int
    is_running: bool


class Frames(NamedTuple):
    """Consecutive events of a background response, as they go on the wire."""

    first_sequence: int
    frames: Sequence[bytes]


class Wishes(NamedTuple):
    """What other replicas want of a running response."""

    cancel: bool
    events: bool


class ResponseStore(Store):
    def __init__(self, database: Database, retention_seconds: float) -> None:
        self.database, self._retention = database, retention_seconds

    @transaction("write")
    def begin(self, connection: Connection, owner: str, body: Json, chain: Chain) -> None:
        now = time.time()
        row = {"id": body["id"], "owner": owner, "created_at": now, "input_count": len(chain)} | _state(body, chain)
        row |= {"runner": this_runner(), "lease_until": now + LEASE_SECONDS}
        history.save(connection, owner, chain)
        connection.execute(_INSERT, row | {"cancel_requested": False, "watched": False})

    @transaction("write")
    def end(
        self, connection: Connection, owner: str, body: Json, chain: Chain, events: Frames, turn: Sequence[Entry]
    ) -> Json:
        """All in one commit, which is safe to repeat. `turn` is added to the response's conversation.

        Returns the body that stands: a response ends once, and a reader may have given this one up for dead.
        """
        before = connection.execute(_LOCK, {"this": body["id"]}).first()
        if not (before and before.runner):
            return dict(orjson.loads(before.body)) if before else body
        history.save(connection, owner, chain)
        connection.execute(_UPDATE, {"this": body["id"], "runner": None} | _state(body, chain))
        _add_events(connection, body["id"], events)
        if turn:
            conversations.append(connection, body["conversation"]["id"], turn)
        return body

    async def get(self, owner: str, response_id: str, param: str | None = None) -> StoredResponse:
        row = await self._row(owner, response_id)
        if row is None:
            raise not_found("response", response_id, param)
        body = orjson.loads(row.body)
        if row.runner and ((is_dead := is_known_dead(row.runner)) or row.lease_until < time.time()):
            if not is_dead:  # It may only have been waiting out an outage of the store.
                await sleep(_GRACE_SECONDS)
            failed = orjson.dumps(body | {"status": "failed", "error": _RUNNER_DIED})
            unchanged = responses.c.runner == row.runner, responses.c.lease_until == row.lease_until
            await self._update(responses.c.id == response_id, *unchanged, runner=None, body=failed)
            return await self.get(owner, response_id, param)
        return StoredResponse(body, row.tail, row.input_count, is_running=row.runner is not None)

    @transaction("read")
    def chain(self, connection: Connection, response: StoredResponse, param: str | None = None) -> Chain:
        """Its input, earlier turns included, and then its output."""
        chain = history.load(connection, response.tail)
        if response.tail and not chain:
            raise not_found("response", response.body["id"], param)
        return chain

    @transaction("read")
    def items(self, connection: Connection, owner: str, item_ids: Collection[str]) -> dict[str, Entry]:
        wanted = list(filter(is_identifier, item_ids))
        found = history.find_items(connection, owner, wanted)
        if missing := [item_id for item_id in wanted if item_id not in found]:
            found |= conversations.find_items(connection, owner, missing)
        return found

    async def delete(self, owner: str, response_id: str) -> None:
        if not await self._delete(self._one(owner, response_id)):
            raise not_found("response", response_id)

    async def purge(self) -> None:
        while expired := await self._some_expired():
            await self._delete(responses.c.id.in_(expired))

    @transaction("write")
    def renew_leases(self, connection: Connection, response_ids: Collection[str]) -> None:
        update = sa.update(responses).where(responses.c.id.in_(response_ids))
        connection.execute(update.values(lease_until=time.time() + LEASE_SECONDS))

    async def request_cancel(self, response_id: str) -> None:
        await self._update(responses.c.id == response_id, cancel_requested=True)

    async def request_events(self, response_id: str) -> None:
        await self._update(responses.c.id == response_id, watched=True)

    @transaction("read")
    def wishes(self, connection: Connection, response_ids: Collection[str]) -> dict[str, Wishes]:
        """A response that has been deleted, or given up for dead, is to be cancelled."""
        query = sa.select(responses.c.id, responses.c.cancel_requested, responses.c.watched)
        rows = connection.execute(query.where(responses.c.id.in_(response_ids), responses.c.runner.is_not(None)))
        unwanted = dict.fromkeys(response_ids, Wishes(cancel=True, events=False))
        return unwanted | {row.id: Wishes(row.cancel_requested, row.watched) for row in rows}

    @transaction("write")
    def add_events(self, connection: Connection, response_id: str, events: Frames) -> None:
        if connection.scalar(sa.select(responses.c.runner).where(responses.c.id == response_id).with_for_update()):
            _add_events(connection, response_id, events)

    @transaction("read")
    def events(self, connection: Connection, response_id: str, start: int) -> list[bytes]:
        """Those from sequence number `start` on."""
        batch = event_batches.c
        query = sa.select(batch.first_sequence, batch.frames).where(batch.response_id == response_id)
        rows = connection.execute(query.where(batch.end_sequence > start).order_by(batch.first_sequence))
        frames: list[bytes] = []
        for first_sequence, packed in rows:
            frames += zlib.decompress(packed).split(b"\0")[start + len(frames) - first_sequence :]
        return frames

    def _one(self, owner: str, response_id: str) -> sa.ColumnElement[bool]:
        if not is_identifier(response_id):
            return sa.false()
        is_current = responses.c.created_at >= time.time() - self._retention
        return sa.and_(responses.c.id == response_id, responses.c.owner == owner, is_current)

    @transaction("read")
    def _row(self, connection: Connection, owner: str, response_id: str) -> Any:
        return connection.execute(sa.select(responses).where(self._one(owner, response_id))).first()

    @transaction("read")
    def _some_expired(self, connection: Connection) -> Sequence[str]:
        query = sa.select(responses.c.id).where(responses.c.created_at < time.time() - self._retention)
        return connection.scalars(query.order_by(responses.c.created_at).limit(_PURGE_SIZE)).all()

    @transaction("write")
    def _update(self, connection: Connection, /, *conditions: sa.ColumnElement[bool], **values: object) -> None:
        connection.execute(sa.update(responses).where(*conditions).values(**values))

    @transaction("exclusive")
    def _delete(self, connection: Connection, condition: sa.ColumnElement[bool]) -> int:
        tails = connection.scalars(sa.delete(responses).where(condition).returning(responses.c.tail)).all()
        for tail in tails:
            history.prune(connection, tail)
        return len(tails)


def _state(body: Json, chain: Chain) -> Json:
    return {"body": orjson.dumps(body), "tail": chain[-1].id if chain else None}


def _add_events(connection: Connection, response_id: str, events: Frames) -> None:
    """A batch replaces one that starts at the same event, whose commit was never confirmed."""
    if events.frames:
        key = {"response_id": response_id, "first_sequence": events.first_sequence}
        packed = zlib.compress(b"\0".join(events.frames), 1)
        connection.execute(sa.delete(event_batches).filter_by(**key))
        row = key | {"end_sequence": events.first_sequence + len(events.frames), "frames": packed}
        connection.execute(sa.insert(event_batches), row)
