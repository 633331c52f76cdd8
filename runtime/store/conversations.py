"""Conversations: lists of items that clients and responses add to. One expires when it has long gone unchanged."""

import time
from collections.abc import Sequence

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from parsers.conversation import Json
from runtime.errors import not_found
from runtime.store.database import Database, Store, is_identifier, transaction
from runtime.store.history import Entry
from runtime.store.schema import conversation_items as items
from runtime.store.schema import conversations

_PURGE_SIZE = 50


class ConversationStore(Store):
    def __init__(self, database: Database, retention_seconds: float) -> None:
        self.database, self._retention = database, retention_seconds

    @transaction("write")
    def create(self, connection: Connection, owner: str, body: Json, entries: Sequence[Entry]) -> None:
        row = {"id": body["id"], "owner": owner, "used_at": time.time(), "body": orjson.dumps(body)}
        connection.execute(sa.insert(conversations), row)
        append(connection, body["id"], entries)

    @transaction("read")
    def get(self, connection: Connection, owner: str, conversation_id: str) -> Json:
        return self._get(connection, owner, conversation_id)

    @transaction("write")
    def set_metadata(self, connection: Connection, owner: str, conversation_id: str, metadata: Json) -> Json:
        body = self._get(connection, owner, conversation_id) | {"metadata": metadata}
        update = sa.update(conversations).filter_by(id=conversation_id)
        connection.execute(update.values(body=orjson.dumps(body), used_at=time.time()))
        return body

    @transaction("write")
    def delete(self, connection: Connection, owner: str, conversation_id: str) -> None:
        self._get(connection, owner, conversation_id)
        connection.execute(sa.delete(conversations).filter_by(id=conversation_id))

    @transaction("read")
    def entries(
        self, connection: Connection, owner: str, conversation_id: str, param: str | None = None
    ) -> list[Entry]:
        self._get(connection, owner, conversation_id, param)
        query = sa.select(items.c.entry).filter_by(conversation_id=conversation_id).order_by(items.c.position)
        return [Entry.loads(entry) for entry in connection.scalars(query)]

    @transaction("write")
    def add(self, connection: Connection, owner: str, conversation_id: str, entries: Sequence[Entry]) -> None:
        self._get(connection, owner, conversation_id)
        append(connection, conversation_id, entries)

    @transaction("write")
    def delete_item(self, connection: Connection, owner: str, conversation_id: str, item_id: str) -> Json:
        body = self._get(connection, owner, conversation_id)
        delete = sa.delete(items).filter_by(conversation_id=conversation_id, item_id=item_id)
        if not (is_identifier(item_id) and connection.execute(delete).rowcount):
            raise not_found("item", item_id)
        return body

    async def purge(self) -> None:
        while await self._purge_some():
            pass

    @transaction("write")
    def _purge_some(self, connection: Connection) -> int:
        is_expired = conversations.c.used_at < time.time() - self._retention
        some = connection.scalars(sa.select(conversations.c.id).where(is_expired).limit(_PURGE_SIZE)).all()
        return connection.execute(sa.delete(conversations).where(conversations.c.id.in_(some), is_expired)).rowcount

    def _get(self, connection: Connection, owner: str, conversation_id: str, param: str | None = None) -> Json:
        query = sa.select(conversations.c.body).filter_by(id=conversation_id, owner=owner)
        query = query.where(conversations.c.used_at >= time.time() - self._retention)
        body = connection.scalar(query) if is_identifier(conversation_id) else None
        if body is None:
            raise not_found("conversation", conversation_id, param)
        return dict(orjson.loads(body))


def append(connection: Connection, conversation_id: str, entries: Sequence[Entry]) -> None:
    """The update comes first: it locks the conversation, so two turns never interleave, and finds one that is gone."""
    touched = connection.execute(sa.update(conversations).filter_by(id=conversation_id).values(used_at=time.time()))
    if touched.rowcount and entries:
        rows = [{"conversation_id": conversation_id, "item_id": e.item["id"], "entry": e.dumps()} for e in entries]
        connection.execute(sa.insert(items), rows)


def find_items(connection: Connection, owner: str, item_ids: Sequence[str]) -> dict[str, Entry]:
    query = sa.select(items.c.item_id, items.c.entry).join(conversations).where(conversations.c.owner == owner)
    rows = connection.execute(query.where(items.c.item_id.in_(item_ids)))
    return {item_id: Entry.loads(entry) for item_id, entry in rows}
