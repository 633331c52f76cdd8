"""Conversations: lists of items that clients and responses add to. One expires when it has long gone unchanged."""

import time
from collections.abc import Sequence

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from parsers.conversation import Json
from runtime.errors import not_found
from runtime.store.database import Database, is_identifier
from runtime.store.history import Entry
from runtime.store.schema import conversation_items as items
from runtime.store.schema import conversations

_PURGE_SIZE = 50


class ConversationStore:
    def __init__(self, database: Database, retention_seconds: float) -> None:
        self._database, self._retention = database, retention_seconds

    async def create(self, owner: str, body: Json, entries: Sequence[Entry]) -> None:
        row = {"id": body["id"], "owner": owner, "used_at": time.time(), "body": orjson.dumps(body)}
        async with self._database.write() as connection:
            await connection.execute(sa.insert(conversations), row)
            await append(connection, body["id"], entries)

    async def get(self, owner: str, conversation_id: str) -> Json:
        async with self._database.read() as connection:
            return await self._get(connection, owner, conversation_id)

    async def set_metadata(self, owner: str, conversation_id: str, metadata: Json) -> Json:
        async with self._database.write() as connection:
            body = await self._get(connection, owner, conversation_id) | {"metadata": metadata}
            update = sa.update(conversations).filter_by(id=conversation_id)
            await connection.execute(update.values(body=orjson.dumps(body), used_at=time.time()))
        return body

    async def delete(self, owner: str, conversation_id: str) -> None:
        async with self._database.write() as connection:
            await self._get(connection, owner, conversation_id)
            await connection.execute(sa.delete(conversations).filter_by(id=conversation_id))

    async def entries(self, owner: str, conversation_id: str, param: str | None = None) -> list[Entry]:
        query = sa.select(items.c.entry).filter_by(conversation_id=conversation_id).order_by(items.c.position)
        async with self._database.read() as connection:
            await self._get(connection, owner, conversation_id, param)
            return [Entry.loads(entry) for entry in await connection.scalars(query)]

    async def add(self, owner: str, conversation_id: str, entries: Sequence[Entry]) -> None:
        async with self._database.write() as connection:
            await self._get(connection, owner, conversation_id)
            await append(connection, conversation_id, entries)

    async def delete_item(self, owner: str, conversation_id: str, item_id: str) -> Json:
        delete = sa.delete(items).filter_by(conversation_id=conversation_id, item_id=item_id)
        async with self._database.write() as connection:
            body = await self._get(connection, owner, conversation_id)
            if not (is_identifier(item_id) and (await connection.execute(delete)).rowcount):
                raise not_found("item", item_id)
        return body

    async def purge(self) -> None:
        is_expired = conversations.c.used_at < time.time() - self._retention
        while True:
            async with self._database.read() as connection:
                query = sa.select(conversations.c.id).where(is_expired).limit(_PURGE_SIZE)
                expired = (await connection.scalars(query)).all()
            if not expired:
                return
            async with self._database.write() as connection:
                await connection.execute(sa.delete(conversations).where(conversations.c.id.in_(expired), is_expired))

    async def _get(
        self, connection: AsyncConnection, owner: str, conversation_id: str, param: str | None = None
    ) -> Json:
        query = sa.select(conversations.c.body).filter_by(id=conversation_id, owner=owner)
        query = query.where(conversations.c.used_at >= time.time() - self._retention)
        body = await connection.scalar(query) if is_identifier(conversation_id) else None
        if body is None:
            raise not_found("conversation", conversation_id, param)
        return dict(orjson.loads(body))


async def append(connection: AsyncConnection, conversation_id: str, entries: Sequence[Entry]) -> None:
    """The update comes first: it locks the conversation, so two turns never interleave, and finds one that is gone."""
    touched = await connection.execute(
        sa.update(conversations).filter_by(id=conversation_id).values(used_at=time.time())
    )
    if touched.rowcount and entries:
        rows = [{"conversation_id": conversation_id, "item_id": e.item["id"], "entry": e.dumps()} for e in entries]
        await connection.execute(sa.insert(items), rows)


async def find_items(connection: AsyncConnection, owner: str, item_ids: Sequence[str]) -> dict[str, Entry]:
    query = sa.select(items.c.item_id, items.c.entry).join(conversations).where(conversations.c.owner == owner)
    rows = await connection.execute(query.where(items.c.item_id.in_(item_ids)))
    return {item_id: Entry.loads(entry) for item_id, entry in rows}
