"""Responses, each written twice: when it begins and when it ends.

In between, its row names its *runner*, the process that generates it, which renews a lease every few seconds. A reader
that finds the lease lapsed, or the process gone, marks the response as failed. Other replicas reach the runner only
through that row: they set a flag to ask for a cancel, or for the events so far.
"""

import asyncio
import time
from asyncio import sleep
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from parsers.conversation import Json
from runtime.allowance import Allowance
from runtime.errors import not_found
from runtime.limits import MAX_HISTORY_BYTES
from runtime.store import chains, event_batches, snapshots
from runtime.store.adoptions import is_owned_by
from runtime.store.database import Database, Store, is_identifier, transaction
from runtime.store.entries import Entry, ItemPage, read_page, read_rows, with_repeats_marked
from runtime.store.event_batches import Batch
from runtime.store.history import PackedHistory, Snapshot, StoredHistory
from runtime.store.runners import is_known_dead, this_runner
from runtime.store.schema import responses

LEASE_SECONDS = 15
_GRACE_SECONDS = 3
_PURGE_SIZE = 50
_RUNNER_DIED = {"code": "server_error", "message": "the server stopped before the response was finished"}
# Every stored response runs these, and building a statement costs more than running it.
_THIS = responses.c.id == sa.bindparam("this")
_INSERT = sa.insert(responses)
_UPDATE = sa.update(responses).where(_THIS)
_LOCK = sa.select(responses.c.runner).where(_THIS).with_for_update()
_ALL_BUT_THE_BODY = [column for column in responses.c if column.name != "body"]


@dataclass(slots=True)
class StoredResponse:
    id: str
    owner: str
    snapshot: Snapshot | None
    tail: str | None
    input_count: int
    is_running: bool


class BodyOutline(msgspec.Struct):
    """The fields of a stored body that Descant itself reads. The rest, which may be huge, is skipped."""

    background: bool
    usage: Json | None

    @classmethod
    def of(cls, body: bytes) -> "BodyOutline":
        return msgspec.json.decode(body, type=cls)


class ConversationTurn(NamedTuple):
    """What a response adds to its conversation."""

    read: Snapshot
    entries: Sequence[Entry]


class ReplicaRequest(NamedTuple):
    """What other replicas want of a running response."""

    cancel: bool
    events: bool


class ResponseStore(Store):
    def __init__(self, database: Database, retention_seconds: float) -> None:
        self.database = database
        self._retention = retention_seconds

    @transaction("write")
    def begin(self, connection: Connection, body: Json, history: StoredHistory) -> StoredHistory:
        """Returns the history as it is stored, which is what `end` has to be given an extension of."""
        if history.snapshot and snapshots.count(connection, history.snapshot) != len(history.snapshot_entries):
            history = history.without_snapshot()  # Some of its items have been deleted since they were read.
        conversation_id, conversation_version = history.snapshot or (None, None)
        now = time.time()
        row = {
            "id": body["id"],
            "owner": history.owner,
            "created_at": now,
            "conversation_id": conversation_id,
            "conversation_version": conversation_version,
            "input_count": len(history.chain),
            "runner": this_runner(),
            "lease_until": now + LEASE_SECONDS,
            "cancel_requested": False,
            "watched": False,
        }
        chains.save(connection, history.owner, history.chain)
        connection.execute(_INSERT, row | _body_and_tail(body, history))
        return history

    @transaction("write")
    def end(
        self,
        connection: Connection,
        body: Json,
        history: StoredHistory,
        events: Batch | None,
        turn: ConversationTurn | None,
    ) -> Json:
        """All in one commit, which is safe to repeat.

        Returns the body as it is stored. That is another one if a reader has marked the response as failed meanwhile.
        """
        this = {"this": body["id"]}
        is_running = connection.scalar(_LOCK, this)
        if not is_running:
            stored_body = connection.scalar(sa.select(responses.c.body).where(_THIS), this)
            return dict(orjson.loads(stored_body)) if stored_body else body
        chains.save(connection, history.owner, history.chain)
        connection.execute(_UPDATE, this | {"runner": None} | _body_and_tail(body, history))
        if events:
            event_batches.save(connection, body["id"], events)
        if turn:
            snapshots.append_turn(connection, turn.read, turn.entries)
        return body

    async def find(self, owner: str, response_id: str, param: str | None = None) -> StoredResponse:
        """A response whose runner has died is marked as failed first."""
        row = await self._row(owner, response_id)
        if row is None:
            raise not_found("response", response_id, param)
        if row.runner and await _is_abandoned(row):
            await self._fail(row)
            return await self.find(owner, response_id, param)
        snapshot = Snapshot(row.conversation_id, row.conversation_version) if row.conversation_id else None
        return StoredResponse(row.id, owner, snapshot, row.tail, row.input_count, is_running=row.runner is not None)

    @transaction("read")
    def body(self, connection: Connection, response: StoredResponse) -> bytes:
        """As JSON."""
        body: bytes | None = connection.scalar(sa.select(responses.c.body).filter_by(id=response.id))
        if body is None:
            raise not_found("response", response.id)
        return body

    @transaction("read")
    def history(self, connection: Connection, response: StoredResponse, param: str | None = None) -> PackedHistory:
        """Its input, earlier turns included, and then its output."""
        links = chains.load(connection, response.tail, MAX_HISTORY_BYTES)
        earlier = snapshots.load(connection, response.snapshot, MAX_HISTORY_BYTES) if response.snapshot else []
        # A history is deleted only after its response. So if the response is still there, nothing was missed.
        if not connection.scalar(sa.select(responses.c.id).filter_by(id=response.id)):
            raise not_found("response", response.id, param)
        return PackedHistory(response.owner, response.snapshot, earlier, links)

    @transaction("read")
    def input_page(
        self, connection: Connection, response: StoredResponse, after: str | None, limit: int, newest_first: bool
    ) -> ItemPage:
        locations = snapshots.locate(connection, response.snapshot) if response.snapshot else []
        locations += chains.locate_chain(connection, response.tail)[: response.input_count]
        locations = with_repeats_marked(locations)
        if newest_first:
            locations.reverse()
        if after:
            listed_ids = [location.listed_id for location in locations]
            if after not in listed_ids:
                raise not_found("item", after, "after")
            locations = locations[listed_ids.index(after) + 1 :]
        return read_page(connection, locations, limit)

    @transaction("read")
    def items(
        self, connection: Connection, owner: str, item_ids: Collection[str], allowance: Allowance
    ) -> dict[str, bytes]:
        """The entries that have these ids. None is read unless the allowance has room for all."""
        wanted = list(filter(is_identifier, item_ids))
        found = chains.locate_items(connection, owner, wanted)
        if missing := [item_id for item_id in wanted if item_id not in found]:
            found |= snapshots.locate_items(connection, owner, missing)
        allowance.check_room(sum(location.size for location in found.values()))
        rows = read_rows(connection, list(found.values()), "entry")
        return {location.item_id: entry for location, (entry,) in rows.items()}

    async def delete(self, owner: str, response_id: str) -> None:
        if not await self._delete(self._visible_to(owner, response_id)):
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
    def replica_requests(self, connection: Connection, response_ids: Collection[str]) -> dict[str, ReplicaRequest]:
        """A response that has been deleted, or given up for dead, is to be cancelled."""
        query = sa.select(responses.c.id, responses.c.cancel_requested, responses.c.watched)
        rows = connection.execute(query.where(responses.c.id.in_(response_ids), responses.c.runner.is_not(None)))
        unwanted = dict.fromkeys(response_ids, ReplicaRequest(cancel=True, events=False))
        return unwanted | {row.id: ReplicaRequest(row.cancel_requested, row.watched) for row in rows}

    @transaction("write")
    def add_events(self, connection: Connection, response_id: str, events: Batch) -> None:
        if connection.scalar(_LOCK, {"this": response_id}):
            event_batches.save(connection, response_id, events)

    async def events(self, response_id: str, start: int) -> list[event_batches.Event]:
        """Those from sequence number `start` on."""
        batches = await self.database.run(lambda connection: event_batches.load(connection, response_id, start), "read")
        return await asyncio.to_thread(event_batches.unpack, batches, start)

    def _visible_to(self, owner: str, response_id: str) -> sa.ColumnElement[bool]:
        """The condition for this response's row, if it is the owner's and has not expired."""
        if not is_identifier(response_id):
            return sa.false()
        is_current = responses.c.created_at >= time.time() - self._retention
        return sa.and_(responses.c.id == response_id, is_owned_by(responses, owner), is_current)

    @transaction("read")
    def _row(self, connection: Connection, owner: str, response_id: str) -> Any:
        return connection.execute(sa.select(*_ALL_BUT_THE_BODY).where(self._visible_to(owner, response_id))).first()

    @transaction("write")
    def _fail(self, connection: Connection, row: Any) -> None:
        """Unless its runner has renewed the lease, or ended the response, since the row was read."""
        unchanged = {"id": row.id, "runner": row.runner, "lease_until": row.lease_until}
        if body := connection.scalar(sa.select(responses.c.body).filter_by(**unchanged).with_for_update()):
            failed = orjson.loads(body) | {"status": "failed", "error": _RUNNER_DIED}
            connection.execute(_UPDATE, {"this": row.id, "runner": None, "body": orjson.dumps(failed)})

    @transaction("read")
    def _some_expired(self, connection: Connection) -> Sequence[str]:
        query = sa.select(responses.c.id).where(responses.c.created_at < time.time() - self._retention)
        return connection.scalars(query.order_by(responses.c.created_at).limit(_PURGE_SIZE)).all()

    @transaction("write")
    def _update(self, connection: Connection, /, *conditions: sa.ColumnElement[bool], **values: object) -> None:
        connection.execute(sa.update(responses).where(*conditions).values(**values))

    @transaction("exclusive")
    def _delete(self, connection: Connection, condition: sa.ColumnElement[bool]) -> int:
        delete = sa.delete(responses).where(condition)
        deleted = connection.execute(delete.returning(responses.c.tail, responses.c.conversation_id)).all()
        for row in deleted:
            chains.prune(connection, row.tail)
        for conversation_id in {row.conversation_id for row in deleted if row.conversation_id}:
            snapshots.prune(connection, conversation_id)
        return len(deleted)


async def _is_abandoned(row: Any) -> bool:
    if is_known_dead(row.runner):
        return True
    if row.lease_until >= time.time():
        return False
    await sleep(_GRACE_SECONDS)  # Its runner may only have been waiting out an outage of the store.
    return True


def _body_and_tail(body: Json, history: StoredHistory) -> Json:
    return {"body": orjson.dumps(body), "tail": history.chain[-1].id if history.chain else None}
