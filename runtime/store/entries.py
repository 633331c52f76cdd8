"""An item as it is stored, and the ways of reading items that both tables of them share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import orjson
import sqlalchemy as sa

from parsers.conversation import Json
from runtime.limits import MAX_PAGE_BYTES
from runtime.store.database import is_identifier

_ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "compaction": "cmp",
}
_REPEAT_MARK = "_again_"


@dataclass(slots=True)
class Entry:
    item: Json
    """In the Responses API's own shape."""
    record: Json | None = None
    """On one item of a reply that ended in calls: what the model generated, to the token. On a compaction item: what
    it seals."""
    logprobs: bytes | None = None
    """A message's, as JSON. They have a column of their own, which only a listing reads."""

    def dumps(self) -> bytes:
        return orjson.dumps([self.item, self.record])

    @classmethod
    def loads(cls, stored: bytes) -> "Entry":
        return cls(*orjson.loads(stored))

    def columns(self) -> Json:
        return {"item_id": self.item["id"], "entry": self.dumps(), "logprobs": self.logprobs}

    def leaving_unread(self, item_ids: Sequence[str]) -> "Entry":
        """A compaction item then names these items as ones that it doesn't replace. Any other is as it was."""
        if self.item["type"] != "compaction" or not self.record:
            return self
        return replace(self, record=self.record | {"unread": item_ids})

    def with_id(self, unique: str) -> "Entry":
        """The item's own id stays if it can be stored."""
        if self.item.get("id") and is_identifier(self.item["id"]):
            return self
        return replace(self, item=self.item | {"id": f"{_ID_PREFIXES.get(self.item['type'], 'fco')}_{unique}"})


class Location(NamedTuple):
    """Where an item is and how large, known before it is read."""

    column: sa.Column[Any]
    """The primary key of its table."""
    key: int | str
    item_id: str
    size: int
    is_repeat: bool = False
    """Whether a client gave an earlier item of the same list this id too."""

    @property
    def listed_id(self) -> str:
        """No two items of a list have the same one, since a client pages by naming the last item that it got."""
        if self.is_repeat or _REPEAT_MARK in self.item_id:
            return f"{self.item_id}{_REPEAT_MARK}{self.key}"
        return self.item_id


def read_listed_id(listed_id: str) -> tuple[str, str | None]:
    """The item's own id, and its `Location.key` if the listed id has that."""
    item_id, mark, key = listed_id.rpartition(_REPEAT_MARK)
    return (item_id, key) if mark else (listed_id, None)


def with_repeats_marked(locations: Sequence[Location]) -> list[Location]:
    """`locations` is a whole list, oldest first."""
    first_uses: dict[str, Location] = {}
    marked = []
    for location in locations:
        is_first = first_uses.setdefault(location.item_id, location) is location
        marked.append(location if is_first else location._replace(is_repeat=True))
    return marked


class Listed(NamedTuple):
    item_id: str
    item: orjson.Fragment


class ItemPage(NamedTuple):
    items: list[Listed]
    has_more: bool


def listed_size(table: sa.FromClause) -> sa.ColumnElement[int]:
    """Both databases know a value's length without reading it."""
    return sa.func.length(table.c.entry) + sa.func.coalesce(sa.func.length(table.c.logprobs), 0)


def read_page(connection: sa.Connection, candidates: Sequence[Location], limit: int) -> ItemPage:
    """The first `limit` candidates, or fewer if they are very large."""
    chosen: list[Location] = []
    size = 0
    for candidate in candidates[:limit]:
        size += candidate.size
        if chosen and size > MAX_PAGE_BYTES:
            break
        chosen.append(candidate)
    rows = read_rows(connection, chosen, "entry", "logprobs")
    items = [Listed(location.listed_id, _as_listed(location, *row)) for location, row in rows.items()]
    return ItemPage(items, has_more=len(chosen) < len(candidates))


def read_rows(connection: sa.Connection, locations: Sequence[Location], *names: str) -> dict[Location, list[Any]]:
    """The named columns, in the order of `locations`. A row that has been deleted meanwhile is left out."""
    found: dict[int | str, list[Any]] = {}
    for column in {location.column for location in locations}:
        keys = [location.key for location in locations if location.column is column]
        query = sa.select(column, *(column.table.c[name] for name in names)).where(column.in_(keys))
        found |= {key: values for key, *values in connection.execute(query)}
    return {location: found[location.key] for location in locations if location.key in found}


def _as_listed(location: Location, entry: bytes, logprobs: bytes | None) -> orjson.Fragment:
    encoded_item, _ = msgspec.json.decode(entry, type=tuple[msgspec.Raw, msgspec.Raw])
    if logprobs is None and location.listed_id == location.item_id:
        return orjson.Fragment(bytes(encoded_item))
    item = orjson.loads(bytes(encoded_item)) | {"id": location.listed_id}
    if logprobs is not None:
        item["content"][0]["logprobs"] = orjson.Fragment(logprobs)
    return orjson.Fragment(orjson.dumps(item))
