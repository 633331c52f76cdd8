"""Conversations: lists of items that clients and responses add to. By default they never expire."""

import time
from collections.abc import Sequence

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from parsers.conversation import Json
from runtime.errors import not_found
from runtime.limits import MAX_HISTORY_BYTES
from runtime.store import snapshots
from runtime.store.adoptions import is_owned_by
from runtime.store.database import Database, Store, is_identifier, transaction
from runtime.store.entries import Entry, ItemPage, Listed, Location, read_page
from runtime.store.history import PackedHistory, Snapshot
from runtime.store.schema import conversation_items as items
from runtime.store.schema import conversations

_PURGE_SIZE = 50


class ConversationStore(Store):
    def __init__(self, database: Database, retention_seconds: float | None) -> None:
        """With a retention, a conversation expires when it has gone unchanged for so long."""
        self.database = database
        self._retention = retention_seconds

    @transaction("write")
    def create(self, connection: Connection, owner: str, body: Json, entries: Sequence[Entry]) -> None:
        row = {"id": body["id"], "owner": owner, "used_at": time.time(), "body": orjson.dumps(body)}
        connection.execute(sa.insert(conversations), row)
        snapshots.append(connection, body["id"], entries)

    @transaction("read")
    def get(self, connection: Connection, owner: str, conversation_id: str) -> Json:
        body, _ = self._find(connection, owner, conversation_id)
        return body

    @transaction("write")
    def set_metadata(self, connection: Connection, owner: str, conversation_id: str, metadata: Json) -> Json:
        body, _ = self._find(connection, owner, conversation_id)
        body["metadata"] = metadata
        update = sa.update(conversations).filter_by(id=conversation_id)
        connection.execute(update.values(body=orjson.dumps(body), used_at=time.time()))
        return body

    @transaction("exclusive")
    def delete(self, connection: Connection, owner: str, conversation_id: str) -> None:
        self._find(connection, owner, conversation_id)
        snapshots.remove_all(connection, conversation_id)

    @transaction("read")
    def history(
        self, connection: Connection, owner: str, conversation_id: str, param: str | None = None
    ) -> PackedHistory:
        _, current = self._find(connection, owner, conversation_id, param)
        return PackedHistory(owner, current, snapshots.load(connection, current, MAX_HISTORY_BYTES))

    @transaction("read")
    def page(
        self,
        connection: Connection,
        owner: str,
        conversation_id: str,
        after: str | None,
        limit: int,
        newest_first: bool,
    ) -> ItemPage:
        _, current = self._find(connection, owner, conversation_id)
        conditions = []
        if after:
            start = _locate_item(connection, current, after, "after").key
            conditions.append(items.c.position < start if newest_first else items.c.position > start)
        candidates = snapshots.locate(connection, current, *conditions, newest_first=newest_first, limit=limit + 1)
        return read_page(connection, snapshots.mark_repeats(connection, current, candidates), limit)

    @transaction("read")
    def item(self, connection: Connection, owner: str, conversation_id: str, item_id: str) -> Listed:
        _, current = self._find(connection, owner, conversation_id)
        found = read_page(connection, [_locate_item(connection, current, item_id)], limit=1).items
        if not found:
            raise not_found("item", item_id)
        return found[0]

    @transaction("write")
    def add(self, connection: Connection, owner: str, conversation_id: str, entries: Sequence[Entry]) -> None:
        self._find(connection, owner, conversation_id)
        snapshots.append(connection, conversation_id, entries)

    @transaction("exclusive")
    def delete_item(self, connection: Connection, owner: str, conversation_id: str, item_id: str) -> Json:
        body, _ = self._find(connection, owner, conversation_id)
        if not snapshots.remove(connection, conversation_id, item_id):
            raise not_found("item", item_id)
        return body

    async def purge(self) -> None:
        while expired := await self._some_expired():
            await self._delete_if_expired(expired)

    @transaction("read")
    def _some_expired(self, connection: Connection) -> Sequence[str]:
        return connection.scalars(self._expired().limit(_PURGE_SIZE)).all()

    @transaction("exclusive")
    def _delete_if_expired(self, connection: Connection, conversation_ids: Sequence[str]) -> None:
        for expired in connection.scalars(self._expired().where(conversations.c.id.in_(conversation_ids))).all():
            snapshots.remove_all(connection, expired)

    def _expired(self) -> sa.Select[str]:
        query = sa.select(conversations.c.id).filter_by(deleted=False)
        return query.where(conversations.c.used_at < self._earliest_use())

    def _earliest_use(self) -> float:
        """Of a conversation that has not expired."""
        return time.time() - self._retention if self._retention else 0

    def _find(
        self, connection: Connection, owner: str, conversation_id: str, param: str | None = None
    ) -> tuple[Json, Snapshot]:
        """Its body and its current version."""
        query = sa.select(conversations.c.body, conversations.c.version)
        query = query.filter_by(id=conversation_id, deleted=False).where(is_owned_by(conversations, owner))
        query = query.where(conversations.c.used_at >= self._earliest_use())
        row = connection.execute(query).first() if is_identifier(conversation_id) else None
        if row is None:
            raise not_found("conversation", conversation_id, param)
        return orjson.loads(row.body), Snapshot(conversation_id, row.version)


def _locate_item(connection: Connection, snapshot: Snapshot, listed_id: str, param: str | None = None) -> Location:
    found = snapshots.locate(connection, snapshot, snapshots.is_named_by(listed_id), limit=1)
    if not found:
        raise not_found("item", listed_id, param)
    return snapshots.mark_repeats(connection, snapshot, found)[0]
