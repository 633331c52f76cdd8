"""A conversation's items, in every version that a response has read.

Each change makes a new version. An item belongs to the versions from `added_in` up to, but not including,
`removed_in`. A response names the version that it read, and copies nothing. A removed item is deleted once no
response names a version that has it, and so is a deleted conversation's own row.
"""

import re
import time
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from runtime.store.adoptions import is_owned_by
from runtime.store.database import is_identifier
from runtime.store.entries import Entry, Location, listed_size, read_listed_id
from runtime.store.history import Snapshot
from runtime.store.schema import conversation_items as items
from runtime.store.schema import conversations, responses

_POSITION = re.compile(r"[0-9]{1,18}")


def append(connection: Connection, conversation_id: str, entries: Sequence[Entry]) -> None:
    """Does nothing if the conversation is gone."""
    version = _next_version(connection, conversation_id, used_at=time.time())
    if version and entries:
        added = {"conversation_id": conversation_id, "added_in": version}
        connection.execute(sa.insert(items), [added | entry.columns() for entry in entries])


def append_turn(connection: Connection, read: Snapshot, entries: Sequence[Entry]) -> None:
    """Adds a turn that began from the version `read`. A compaction in it must not replace what it has not read."""
    if any(entry.item["type"] == "compaction" for entry in entries) and (unread := _added_since(connection, read)):
        entries = [entry.leaving_unread(unread) for entry in entries]
    append(connection, read.conversation_id, entries)


def is_named_by(listed_id: str) -> sa.ColumnElement[bool]:
    """An item's own id names every item that has it. The id under which a repeat is listed names only that one."""
    item_id, key = read_listed_id(listed_id)
    by_own_id = items.c.item_id == listed_id if is_identifier(listed_id) else sa.false()
    if key is None or not (is_identifier(item_id) and _POSITION.fullmatch(key)):
        return by_own_id
    return sa.and_(items.c.item_id == item_id, items.c.position == int(key))


def remove(connection: Connection, conversation_id: str, listed_id: str) -> bool:
    """Whether there was such an item. It takes an exclusive transaction."""
    version = _next_version(connection, conversation_id)
    these = items.c.conversation_id == conversation_id, is_named_by(listed_id)
    update = sa.update(items).where(*these, items.c.removed_in.is_(None))
    removed = connection.execute(update.values(removed_in=version)).rowcount
    _delete_unread(connection, *these)
    return bool(removed)


def remove_all(connection: Connection, conversation_id: str) -> None:
    """Deletes the conversation, but for what responses have read. It takes an exclusive transaction."""
    version = _next_version(connection, conversation_id, deleted=True, body=b"{}")
    # An update writes its row anew, for which a full disk has no room. So what no response has read goes first.
    is_read = sa.exists().where(
        responses.c.conversation_id == conversation_id, responses.c.conversation_version >= items.c.added_in
    )
    connection.execute(sa.delete(items).where(items.c.conversation_id == conversation_id, ~is_read))
    update = sa.update(items).where(items.c.conversation_id == conversation_id, items.c.removed_in.is_(None))
    connection.execute(update.values(removed_in=version))
    prune(connection, conversation_id)


def prune(connection: Connection, conversation_id: str) -> None:
    """Deletes what nothing needs now. It takes an exclusive transaction."""
    _delete_unread(connection, items.c.conversation_id == conversation_id)
    is_read = sa.exists().where(responses.c.conversation_id == conversation_id)
    connection.execute(sa.delete(conversations).filter_by(id=conversation_id, deleted=True).where(~is_read))


def load(connection: Connection, snapshot: Snapshot, max_bytes: int) -> list[bytes]:
    """The entries, oldest first. It reads one entry past `max_bytes` at most."""
    size = sa.func.length(items.c.entry)
    bytes_before = sa.func.sum(size).over(order_by=items.c.position) - size
    sized = sa.select(items.c.position, bytes_before.label("bytes_before")).where(*_belongs_to(snapshot)).subquery()
    query = sa.select(items.c.entry).join(sized, sized.c.position == items.c.position)
    return list(connection.scalars(query.where(sized.c.bytes_before <= max_bytes).order_by(items.c.position)))


def count(connection: Connection, snapshot: Snapshot) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(*_belongs_to(snapshot))) or 0


def locate(
    connection: Connection,
    snapshot: Snapshot,
    *conditions: sa.ColumnElement[bool],
    newest_first: bool = False,
    limit: int | None = None,
) -> list[Location]:
    query = sa.select(items.c.position, items.c.item_id, listed_size(items)).where(*_belongs_to(snapshot), *conditions)
    query = query.order_by(items.c.position.desc() if newest_first else items.c.position).limit(limit)
    return [Location(items.c.position, *row) for row in connection.execute(query)]


def mark_repeats(connection: Connection, snapshot: Snapshot, locations: Sequence[Location]) -> list[Location]:
    """For a few of the snapshot's items, without reading where all the others are."""
    query = sa.select(sa.func.min(items.c.position)).where(*_belongs_to(snapshot))
    query = query.where(items.c.item_id.in_({location.item_id for location in locations}))
    first_uses = set(connection.scalars(query.group_by(items.c.item_id)))
    return [location._replace(is_repeat=location.key not in first_uses) for location in locations]


def locate_items(connection: Connection, owner: str, item_ids: Sequence[str]) -> dict[str, Location]:
    query = sa.select(items.c.position, items.c.item_id, sa.func.length(items.c.entry)).join(conversations)
    rows = connection.execute(query.where(is_owned_by(conversations, owner), items.c.item_id.in_(item_ids)))
    return {row.item_id: Location(items.c.position, *row) for row in rows}


def _added_since(connection: Connection, snapshot: Snapshot) -> list[str]:
    """The ids of the items that later versions have added. This locks the conversation, so no more can come."""
    _next_version(connection, snapshot.conversation_id)
    query = sa.select(items.c.item_id).filter_by(conversation_id=snapshot.conversation_id, removed_in=None)
    return list(connection.scalars(query.where(items.c.added_in > snapshot.version)))


def _belongs_to(snapshot: Snapshot) -> list[sa.ColumnElement[bool]]:
    is_not_yet_removed = sa.or_(items.c.removed_in.is_(None), items.c.removed_in > snapshot.version)
    return [
        items.c.conversation_id == snapshot.conversation_id,
        items.c.added_in <= snapshot.version,
        is_not_yet_removed,
    ]


def _next_version(connection: Connection, conversation_id: str, **changes: object) -> int | None:
    """None if the conversation is gone. This locks it, so that two turns never interleave."""
    update = sa.update(conversations).filter_by(id=conversation_id, deleted=False)
    update = update.values(version=conversations.c.version + 1, **changes)
    version: int | None = connection.scalar(update.returning(conversations.c.version))
    return version


def _delete_unread(connection: Connection, *conditions: sa.ColumnElement[bool]) -> None:
    is_read = sa.exists().where(
        responses.c.conversation_id == items.c.conversation_id,
        responses.c.conversation_version >= items.c.added_in,
        responses.c.conversation_version < items.c.removed_in,
    )
    connection.execute(sa.delete(items).where(*conditions, items.c.removed_in.is_not(None), ~is_read))
