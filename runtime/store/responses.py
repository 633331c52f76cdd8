"""Responses: written when they begin and when they end, and leased to their runner in between."""

import time
import zlib
from asyncio import sleep
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from parsers.conversation import Json
from runtime.errors import not_found
from runtime.store import conversations, history
from runtime.store.database import Database, is_identifier
from runtime.store.history import Chain, Entry
from runtime.store.runners import is_known_dead, this_runner
from runtime.store.schema import event_batches, responses

LEASE_SECONDS = 15
_GRACE_SECONDS = 3
_PURGE_SIZE = 50
_RUNNER_DIED = {"code": "server_error", "message": "the server stopped before the response was finished"}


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


class ResponseStore:
    def __init__(self, database: Database, retention_seconds: float) -> None:
        self._database, self._retention = database, retention_seconds

    async def begin(self, owner: str, body: Json, chain: Chain) -> None:
        now = time.time()
        row = {"id": body["id"], "owner": owner, "created_at": now, "input_count": len(chain)} | _state(body, chain)
        row |= {
            "runner": this_runner(),
            "lease_until": now + LEASE_SECONDS,
            "cancel_requested": False,
            "watched": False,
        }
        async with self._database.write() as connection:
            await history.save(self._database, connection, owner, chain)
            await connection.execute(sa.insert(responses), row)

    async def end(self, owner: str, body: Json, chain: Chain, events: Frames, turn: Sequence[Entry]) -> Json:
        """All in one commit, which is safe to repeat. `turn` is added to the response's conversation.

        Returns the body that stands: a response ends once, and a reader may have given this one up for dead.
        """
        this = responses.c.id == body["id"]
        async with self._database.write() as connection:
            query = sa.select(responses.c.runner, responses.c.body).where(this).with_for_update()
            before = (await connection.execute(query)).first()
            if not (before and before.runner):
                return dict(orjson.loads(before.body)) if before else body
            await history.save(self._database, connection, owner, chain)
            await connection.execute(sa.update(responses).where(this).values(runner=None, **_state(body, chain)))
            await _add_events(connection, body["id"], events)
            if turn:
                await conversations.append(connection, body["conversation"]["id"], turn)
        return body

    async def get(self, owner: str, response_id: str, param: str | None = None) -> StoredResponse:
        async with self._database.read() as connection:
            row = (await connection.execute(sa.select(responses).where(self._one(owner, response_id)))).first()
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

    async def chain(self, response: StoredResponse, param: str | None = None) -> Chain:
        """Its input, earlier turns included, and then its output."""
        async with self._database.read() as connection:
            chain = await history.load(connection, response.tail)
        if response.tail and not chain:
            raise not_found("response", response.body["id"], param)
        return chain

    async def items(self, owner: str, item_ids: Collection[str]) -> dict[str, Entry]:
        wanted = list(filter(is_identifier, item_ids))
        async with self._database.read() as connection:
            found = await history.find_items(connection, owner, wanted)
            if missing := [item_id for item_id in wanted if item_id not in found]:
                found |= await conversations.find_items(connection, owner, missing)
        return found

    async def delete(self, owner: str, response_id: str) -> None:
        if not await self._delete(self._one(owner, response_id)):
            raise not_found("response", response_id)

    async def purge(self) -> None:
        query = sa.select(responses.c.id).where(responses.c.created_at < time.time() - self._retention)
        while True:
            async with self._database.read() as connection:
                expired = (await connection.scalars(query.order_by(responses.c.created_at).limit(_PURGE_SIZE))).all()
            if not expired:
                return
            await self._delete(responses.c.id.in_(expired))

    async def renew_leases(self, response_ids: Collection[str]) -> None:
        await self._update(responses.c.id.in_(response_ids), lease_until=time.time() + LEASE_SECONDS)

    async def request_cancel(self, response_id: str) -> None:
        await self._update(responses.c.id == response_id, cancel_requested=True)

    async def request_events(self, response_id: str) -> None:
        await self._update(responses.c.id == response_id, watched=True)

    async def wishes(self, response_ids: Collection[str]) -> dict[str, Wishes]:
        """A response that has been deleted, or given up for dead, is to be cancelled."""
        query = sa.select(responses.c.id, responses.c.cancel_requested, responses.c.watched)
        async with self._database.read() as connection:
            rows = await connection.execute(
                query.where(responses.c.id.in_(response_ids), responses.c.runner.is_not(None))
            )
        unwanted = dict.fromkeys(response_ids, Wishes(cancel=True, events=False))
        return unwanted | {row.id: Wishes(row.cancel_requested, row.watched) for row in rows}

    async def add_events(self, response_id: str, events: Frames) -> None:
        async with self._database.write() as connection:
            if await connection.scalar(sa.select(responses.c.runner).where(responses.c.id == response_id)):
                await _add_events(connection, response_id, events)

    async def events(self, response_id: str, start: int) -> list[bytes]:
        """Those from sequence number `start` on."""
        batch = event_batches.c
        query = sa.select(batch.first_sequence, batch.frames).where(batch.response_id == response_id)
        async with self._database.read() as connection:
            rows = await connection.execute(query.where(batch.end_sequence > start).order_by(batch.first_sequence))
        frames: list[bytes] = []
        for first_sequence, packed in rows:
            frames += zlib.decompress(packed).split(b"\0")[start + len(frames) - first_sequence :]
        return frames

    def _one(self, owner: str, response_id: str) -> sa.ColumnElement[bool]:
        if not is_identifier(response_id):
            return sa.false()
        is_current = responses.c.created_at >= time.time() - self._retention
        return sa.and_(responses.c.id == response_id, responses.c.owner == owner, is_current)

    async def _update(self, *conditions: sa.ColumnElement[bool], **values: object) -> None:
        async with self._database.write() as connection:
            await connection.execute(sa.update(responses).where(*conditions).values(**values))

    async def _delete(self, condition: sa.ColumnElement[bool]) -> int:
        async with self._database.write(exclusive=True) as connection:
            tails = (await connection.scalars(sa.delete(responses).where(condition).returning(responses.c.tail))).all()
            for tail in tails:
                await history.prune(connection, tail)
        return len(tails)


def _state(body: Json, chain: Chain) -> Json:
    return {"body": orjson.dumps(body), "tail": chain[-1].id if chain else None}


async def _add_events(connection: AsyncConnection, response_id: str, events: Frames) -> None:
    """A batch replaces one that starts at the same event, whose commit was never confirmed."""
    if events.frames:
        key = {"response_id": response_id, "first_sequence": events.first_sequence}
        packed = zlib.compress(b"\0".join(events.frames), 1)
        await connection.execute(sa.delete(event_batches).filter_by(**key))
        row = key | {"end_sequence": events.first_sequence + len(events.frames), "frames": packed}
        await connection.execute(sa.insert(event_batches), row)
