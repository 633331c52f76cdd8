"""Chains of items, each item named by a hash of itself and of all that came before it.

A response points at the end of its chain. Histories with the same beginning share its rows, whether the client sent
`previous_response_id` or everything again, and a row stays for as long as any response's chain runs through it.
"""

import hashlib
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from runtime.store.adoptions import is_owned_by
from runtime.store.database import insert_if_new
from runtime.store.entries import Entry, Location, listed_size
from runtime.store.schema import history, responses

_FIRST_LOOKUP_SIZE = 8
_LOOKUP_SIZE = 500
_COUNT_PRESENT = sa.select(sa.func.count()).where(history.c.id.in_(sa.bindparam("ids", expanding=True)))


class Link(NamedTuple):
    id: str
    entry: Entry


Chain = Sequence[Link]


def extend(root: str, chain: Chain, entries: Iterable[Entry]) -> Chain:
    """`root` is what comes before the first link. It starts with the owner, so that no two owners share a row."""
    links = list(chain)
    for entry in entries:
        before = links[-1].id if links else root
        link_id = hashlib.sha256(before.encode() + entry.dumps()).hexdigest()[:32]
        links.append(Link(link_id, entry.with_id(link_id)))
    return links


def save(connection: Connection, owner: str, chain: Chain) -> None:
    """Adds the links that are missing, which includes any that were deleted since the chain was read."""
    now = time.time()
    rows = []
    for index in range(_present_length(connection, chain), len(chain)):
        link = chain[index]
        parent = chain[index - 1].id if index > 0 else None
        rows.append({"id": link.id, "parent": parent, "owner": owner, "created_at": now} | link.entry.columns())
    if rows:
        insert_if_new(connection, history, rows)


def load(connection: Connection, tail: str | None, max_bytes: int) -> list[tuple[str, bytes]]:
    """Each link's id and entry, oldest first. It reads one entry past `max_bytes` at most.

    It is one statement, so a chain comes whole or not at all.
    """
    size = sa.cast(sa.func.length(history.c.entry), sa.BigInteger)
    columns = history.c.id, history.c.parent, history.c.entry
    chain = sa.select(*columns, size.label("total")).where(history.c.id == tail).cte(recursive=True)
    earlier = sa.select(*columns, chain.c.total + size).where(history.c.id == chain.c.parent)
    chain = chain.union_all(earlier.where(chain.c.total <= max_bytes))
    rows = connection.execute(sa.select(chain.c.id, chain.c.entry).order_by(chain.c.total.desc()))
    return [(link_id, entry) for link_id, entry in rows]


def locate_chain(connection: Connection, tail: str | None) -> list[Location]:
    """Oldest first."""
    columns = history.c.id, history.c.parent, history.c.item_id, listed_size(history).label("size")
    chain = sa.select(*columns, sa.literal_column("0").label("depth")).where(history.c.id == tail).cte(recursive=True)
    chain = chain.union_all(sa.select(*columns, chain.c.depth + 1).where(history.c.id == chain.c.parent))
    rows = connection.execute(sa.select(chain.c.id, chain.c.item_id, chain.c.size).order_by(chain.c.depth.desc()))
    return [Location(history.c.id, *row) for row in rows]


def locate_items(connection: Connection, owner: str, item_ids: Sequence[str]) -> dict[str, Location]:
    """Where a client has sent an item back changed, the first version is the one that its id names."""
    query = sa.select(history.c.id, history.c.item_id, sa.func.length(history.c.entry))
    query = query.where(is_owned_by(history, owner), history.c.item_id.in_(item_ids))
    rows = connection.execute(query.order_by(history.c.created_at.desc()))
    return {row.item_id: Location(history.c.id, *row) for row in rows}


def prune(connection: Connection, tail: str | None) -> None:
    """Deletes, from this end back, the links that nothing needs now. It takes an exclusive transaction."""
    link = history.alias()
    child = history.alias()
    links = sa.select(link.c.id, link.c.parent).where(~sa.exists().where(responses.c.tail == link.c.id))
    has_child = sa.exists().where(child.c.parent == link.c.id)
    unneeded = links.where(link.c.id == tail, ~has_child).cte(recursive=True, nesting=True)
    has_other_child = has_child.where(child.c.id != unneeded.c.id)
    unneeded = unneeded.union_all(links.where(link.c.id == unneeded.c.parent, ~has_other_child))
    connection.execute(sa.delete(history).where(history.c.id.in_(sa.select(unneeded.c.id))))


def _present_length(connection: Connection, chain: Chain) -> int:
    """Looks back from the end in growing batches, since a turn mostly adds just a few links."""
    end = len(chain)
    size = _FIRST_LOOKUP_SIZE
    while end:
        start = max(end - size, 0)
        if count := connection.scalar(_COUNT_PRESENT, {"ids": [link.id for link in chain[start:end]]}):
            return start + int(count)  # A link's ancestors are always present.
        end = start
        size = min(size * 8, _LOOKUP_SIZE)
    return 0
