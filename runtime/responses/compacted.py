"""What a compaction item holds, and how a history that has one is read.

The item's `encrypted_content` seals a `Compacted` as JSON. The store keeps the same JSON as the item's record, so a
stored history needs no key. Clients keep these items, so version 1 has to be read for ever.

The item is enough on its own: beside the summary it has the opening instructions and the request that the model was
working on, word for word. But clients send different things in front of it:

- Nothing.
- The whole history that it replaces. That is dropped, but for its opening instructions.
- Messages that the client chose to keep, as Codex does. They stay, and take the place of the item's own copies.

The last two are told apart by what they hold. Only messages that were given to the model count as
chosen, and only if they are not the very ones that the item replaces.
"""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import orjson

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.store.entries import Entry

_VERSION = 1
_INTRODUCTION = (
    "The conversation so far has been replaced by this summary, which you wrote. "
    "Carry on from it, and don't repeat work that it says is done.\n\n"
)
_SUMMARY_MARK = "is_summary"


@dataclass(frozen=True, slots=True)
class Compacted:
    summary: str
    instructions: list[Json]
    """The system and developer messages that opened the history."""
    request: list[Json]
    """The messages that the model has yet to answer, if any were kept."""
    request_is_new: bool
    """Whether the model had not begun on the request. It then follows the summary, which doesn't cover it."""
    replaced_digest: str | None
    """The `digest_of_messages` of the history that this replaces."""

    def to_record(self) -> Json:
        return {"version": _VERSION} | asdict(self)

    @classmethod
    def from_record(cls, record: Json) -> "Compacted":
        version = record["version"]
        if version != _VERSION:
            message = f"the history has a compaction that a later Descant made, in version {version} of the format"
            raise InvalidRequestError(message, "input", "unsupported_version")
        return cls(**{name: value for name, value in record.items() if name not in ("version", "unread")})


def without_replaced(entries: Sequence[Entry]) -> Sequence[Entry]:
    """The history less what its last compaction item replaces. It reads the same, and is `entries` if nothing goes."""
    position = _last_compaction(entries)
    if position is None:
        return entries
    before, unread = _read_and_unread(entries, position)
    digest = digest_of_messages(before)
    if digest is not None and digest != _compacted_of(entries[position]).replaced_digest:
        return entries
    return [*opening_instructions(without_tool_lists(before)), *unread, *entries[position:]]


def expanded(entries: Sequence[Entry]) -> Sequence[Entry]:
    """The history as the model reads it, with plain messages in the place of a compaction item."""
    entries = without_replaced(entries)
    position = _last_compaction(entries)
    if position is None:
        return entries
    compacted = _compacted_of(entries[position])
    chosen, unread = _read_and_unread(entries, position)
    opening = opening_instructions(chosen)
    chosen_request = chosen[len(opening) :]
    request = [Entry(item) for item in compacted.request]
    summary = _summary_entry(compacted.summary)

    window = opening or [Entry(item) for item in compacted.instructions]
    if not compacted.request_is_new:
        window += [*(chosen_request or request), summary, *unread]
    else:
        new_words = [_words(entry) for entry in request]
        window += [entry for entry in chosen_request if _words(entry) not in new_words]
        window += [summary, *unread, *request]
    return [*window, *entries[position + 1 :]]


def without_tool_lists(entries: Sequence[Entry]) -> list[Entry]:
    """An MCP server's list is no part of what was said: it neither ends a run of messages nor begins an answer."""
    return [entry for entry in entries if entry.item["type"] != "mcp_list_tools"]


def opening_instructions(entries: Sequence[Entry]) -> list[Entry]:
    return list(itertools.takewhile(lambda entry: entry.item.get("role") in ("system", "developer"), entries))


def is_given_message(entry: Entry) -> bool:
    """Whether it is a message from the user, the developer, the system or another agent."""
    if entry.item["type"] == "agent_message":
        return True
    return entry.item.get("role") in ("system", "developer", "user") and not is_summary(entry)


def is_summary(entry: Entry) -> bool:
    return _SUMMARY_MARK in entry.item


def summary_text(summary: str) -> str:
    """How the model is shown a summary."""
    return _INTRODUCTION + summary


def digest_of_messages(entries: Sequence[Entry]) -> str | None:
    """None unless they are all given messages. Ids don't count, since clients drop them."""
    if not all(map(is_given_message, entries)):
        return None
    return hashlib.sha256(orjson.dumps([_words(entry) for entry in entries])).hexdigest()[:32]


def _words(message: Entry) -> list[str]:
    if message.item["type"] == "additional_tools":
        return ["tools", orjson.dumps(message.item["tools"]).decode()]
    if message.item["type"] == "agent_message":  # Its fields are unchecked.
        return ["agent", orjson.dumps(message.item.get("content")).decode()]
    parts = [part.get("text") or part.get("image_url") or "" for part in message.item["content"]]
    return [message.item["role"], *parts]


def _last_compaction(entries: Sequence[Entry]) -> int | None:
    for position in reversed(range(len(entries))):
        if entries[position].item["type"] == "compaction":
            return position
    return None


def _read_and_unread(entries: Sequence[Entry], position: int) -> tuple[list[Entry], list[Entry]]:
    """What comes before a compaction item. The unread items joined its conversation while it was being written."""
    unread_ids = set((entries[position].record or {}).get("unread", ()))
    read = [entry for entry in entries[:position] if entry.item.get("id") not in unread_ids]
    unread = [entry for entry in entries[:position] if entry.item.get("id") in unread_ids]
    return read, [entry for entry in unread if entry.item["type"] != "compaction"]


def _compacted_of(entry: Entry) -> Compacted:
    assert entry.record, "a compaction item is opened as it is read"
    return Compacted.from_record(entry.record)


def _summary_entry(summary: str) -> Entry:
    content = [{"type": "input_text", "text": summary_text(summary)}]
    return Entry({"type": "message", "role": "user", "content": content, _SUMMARY_MARK: True})
