"""Which of the items before a compaction item it replaces. Clients send different things there:

- Nothing.
- The whole history that it replaces. That is dropped, but for its opening instructions.
- Messages that the client chose to keep, as Codex does. They stay.

The last two are told apart by what they hold. Only messages that were given to the model count as chosen, and only if
they are not the very ones that the item replaces, whose digest is in the item's record.
"""

import hashlib
import itertools
from collections.abc import Sequence

import orjson

from parsers.conversation import Json
from runtime.store.entries import Entry


def without_replaced(entries: Sequence[Entry]) -> Sequence[Entry]:
    """The history less what its last compaction item replaces. It reads the same, and is `entries` if nothing goes."""
    position = last_compaction(entries)
    if position is None:
        return entries
    before, unread = read_and_unread(entries, position)
    digest = digest_of_messages(before)
    if digest is not None and digest != (entries[position].record or {}).get("replaced_digest"):
        return entries
    said = (entry for entry in before if entry.item["type"] != "mcp_list_tools")
    return [*itertools.takewhile(lambda entry: is_instruction(entry.item), said), *unread, *entries[position:]]


def last_compaction(entries: Sequence[Entry]) -> int | None:
    for position in reversed(range(len(entries))):
        if entries[position].item["type"] == "compaction":
            return position
    return None


def read_and_unread(entries: Sequence[Entry], position: int) -> tuple[list[Entry], list[Entry]]:
    """Splits the entries before a compaction: those that it summarised, and those that were added while it ran."""
    unread_ids = set((entries[position].record or {}).get("unread", ()))
    read = [entry for entry in entries[:position] if entry.item.get("id") not in unread_ids]
    unread = [entry for entry in entries[:position] if entry.item.get("id") in unread_ids]
    return read, [entry for entry in unread if entry.item["type"] != "compaction"]


def is_instruction(item: Json) -> bool:
    """An `additional_tools` item is one too."""
    return item.get("role") in ("system", "developer")


def digest_of_messages(entries: Sequence[Entry]) -> str | None:
    """A digest of messages that were given to the model, or None if any entry is something else.

    It leaves out their ids, since clients drop those.
    """
    if not all(_is_given(entry.item) for entry in entries):
        return None
    return hashlib.sha256(orjson.dumps([_words(entry.item) for entry in entries])).hexdigest()[:32]


def _is_given(item: Json) -> bool:
    if item["type"] == "message":
        return bool(item["role"] != "assistant")
    return item["type"] in ("agent_message", "additional_tools")


def _words(message: Json) -> list[str]:
    if message["type"] == "additional_tools":
        return ["tools", orjson.dumps(message["tools"]).decode()]
    if message["type"] == "agent_message":  # Its fields are unchecked.
        return ["agent", orjson.dumps(message.get("content")).decode()]
    return [message["role"], *(part.get("text") or part.get("image_url") or "" for part in message["content"])]
