"""Histories as chains of items, each item named by a hash of itself and of all that came before it.

A response points at the end of its chain. Histories with the same beginning share its rows, whether the client sent
`previous_response_id` or everything again, and a row stays for as long as any response's chain runs through it.
"""

import hashlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from parsers.conversation import Json
from runtime.store.database import insert_if_new, is_identifier
from runtime.store.schema import history, responses

_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}
_FIRST_LOOKUP_SIZE, _LOOKUP_SIZE = 8, 500
_COUNT_PRESENT = sa.select(sa.func.count()).where(history.c.id.in_(sa.bindparam("ids", expanding=True)))


@dataclass(slots=True)
class Entry:
    item: Json
    """In the Responses API's own shape."""
    record: Json | None = None
    """On one item of a step that ended in calls: what the model generated, to the token."""

    def dumps(self) -> bytes:
        return orjson.dumps([self.item, self.record])

    @classmethod
    def loads(cls, stored: bytes) -> "Entry":
        return cls(*orjson.loads(stored))

    def with_id(self, unique: str) -> "Entry":
        """The item's own id stays if it can be stored."""
        if self.item.get("id") and is_identifier(self.item["id"]):
            return self
        return Entry(self.item | {"id": f"{_ID_PREFIXES.get(self.item['type'], 'fco')}_{unique}"}, self.record)


class Link(NamedTuple):
    id: str
    entry: Entry


Chain = Sequence[Link]


def extend(owner: str, chain: Chain, entries: Iterable[Entry]) -> Chain:
    links = list(chain)
    for entry in entries:
        before = links[-1].id if links else owner
        link_id = hashlib.sha256(before.encode() + entry.dumps()).hexdigest()[:32]
        links.append(Link(link_id, entry.with_id(link_id)))
    return links


def save(connection: Connection, owner: str, chain: Chain) -> None:
    """Adds the links that are missing, which includes any that were deleted since the chain was read."""
    present = _present_length(connection, chain)
    now = time.time()
    rows = [
        {"id": link.id, "item_id": link.entry.item["id"], "entry": link.entry.dumps()}
        | {"parent": chain[index - 1].id if index else None, "owner": owner, "created_at": now}
        for index, link in enumerate(chain[present:], present)
    ]
    if rows:
        insert_if_new(connection, history, rows)


def load(connection: Connection, tail: str | None) -> Chain:
    """One statement, so a chain comes whole or not at all."""
    columns = history.c.id, history.c.parent, history.c.entry
    chain = sa.select(*columns, sa.literal_column("0").label("depth")).where(history.c.id == tail).cte(recursive=True)
    chain = chain.union_all(sa.select(*columns, chain.c.depth + 1).where(history.c.id == chain.c.parent))
    rows = connection.execute(sa.select(chain.c.id, chain.c.entry).order_by(chain.c.depth.desc()))
    return [Link(link_id, Entry.loads(entry)) for link_id, entry in rows]


def find_items(connection: Connection, owner: str, item_ids: Sequence[str]) -> dict[str, Entry]:
    """Where a client has sent an item back changed, the first version is the one that its id names."""
    query = sa.select(history.c.item_id, history.c.entry).where(history.c.owner == owner)
    rows = connection.execute(query.where(history.c.item_id.in_(item_ids)).order_by(history.c.created_at.desc()))
    return {item_id: Entry.loads(entry) for item_id, entry in rows}


def prune(connection: Connection, tail: str | None) -> None:
    """Deletes, from this end back, the links that nothing needs now. It takes an exclusive transaction."""
    link, child = history.alias(), history.alias()
    links = sa.select(link.c.id, link.c.parent).where(~sa.exists().where(responses.c.tail == link.c.id))
    has_child = sa.exists().where(child.c.parent == link.c.id)
    unneeded = links.where(link.c.id == tail, ~has_child).cte(recursive=True, nesting=True)
    has_other_child = has_child.where(child.c.id != unneeded.c.id)
    unneeded = unneeded.union_all(links.where(link.c.id == unneeded.c.parent, ~has_other_child))
    connection.execute(sa.delete(history).where(history.c.id.in_(sa.select(unneeded.c.id))))


def _present_length(connection: Connection, chain: Chain) -> int:
    """Looks back from the end in growing steps, since a turn mostly adds just a few links."""
    end, size = len(chain), _FIRST_LOOKUP_SIZE
    while end:
        start = max(end - size, 0)
        if count := connection.scalar(_COUNT_PRESENT, {"ids": [link.id for link in chain[start:end]]}):
            return start + int(count)  # A link's ancestors are always present.
        end, size = start, min(size * 8, _LOOKUP_SIZE)
    return 0
