"""All the items before and in a response: a version of its conversation, if it has one, and then its own chain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from runtime.allowance import Allowance
from runtime.limits import MAX_HISTORY_BYTES, MAX_HISTORY_VALUES
from runtime.store.chains import Chain, Link, extend
from runtime.store.entries import Entry


class Snapshot(NamedTuple):
    """A conversation as it was at one moment."""

    conversation_id: str
    version: int


@dataclass(frozen=True, slots=True)
class StoredHistory:
    owner: str
    snapshot: Snapshot | None = None
    snapshot_entries: Sequence[Entry] = ()
    chain: Chain = ()

    @property
    def entries(self) -> list[Entry]:
        return [*self.snapshot_entries, *(link.entry for link in self.chain)]

    def extended(self, entries: Iterable[Entry]) -> "StoredHistory":
        root = self.owner
        if self.snapshot:  # So that the same words in two turns get two item ids.
            root += f"{self.snapshot.conversation_id}:{self.snapshot.version}"
        return replace(self, chain=extend(root, self.chain, entries))

    def without_snapshot(self) -> "StoredHistory":
        """The same items, all in the chain."""
        return StoredHistory(self.owner).extended(self.entries)


@dataclass(frozen=True, slots=True)
class PackedHistory:
    """As it comes from the database. Unpacking a long one is work for a thread."""

    owner: str
    snapshot: Snapshot | None = None
    snapshot_entries: Sequence[bytes] = ()
    links: Sequence[tuple[str, bytes]] = ()

    @property
    def size(self) -> int:
        return sum(map(len, self.snapshot_entries)) + sum(len(entry) for _, entry in self.links)

    def unpack(self) -> StoredHistory:
        """This refuses any history that the store did not read to its end."""
        allowance = Allowance("the stored history", MAX_HISTORY_BYTES, MAX_HISTORY_VALUES)
        for packed in [*self.snapshot_entries, *(entry for _, entry in self.links)]:
            allowance.spend(packed)
        chain = [Link(link_id, Entry.loads(entry)) for link_id, entry in self.links]
        return StoredHistory(self.owner, self.snapshot, [Entry.loads(entry) for entry in self.snapshot_entries], chain)
