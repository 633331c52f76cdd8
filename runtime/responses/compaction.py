"""Decides what of a history is summarised and what is kept word for word. `compacted.py` has the result's format."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from parsers.conversation import Json
from parsers.tokens.vocabulary import Vocabulary
from runtime.responses import compacted
from runtime.responses.compacted import Compacted
from runtime.store.entries import Entry

_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True, slots=True)
class Division:
    """A history that is about to be compacted."""

    to_summarise: Sequence[Entry]
    instructions: Sequence[Entry]
    request: Sequence[Entry]
    request_is_new: bool
    digest: str | None

    @property
    def has_work_to_summarise(self) -> bool:
        """Whether the model or a tool has added anything since the last compaction."""
        return not all(compacted.is_given_message(entry) or compacted.is_summary(entry) for entry in self.to_summarise)

    def with_summary(self, summary: str) -> Compacted:
        return Compacted(summary, _items(self.instructions), _items(self.request), self.request_is_new, self.digest)


def divide(history: Sequence[Entry], vocabulary: Vocabulary, most_kept_tokens: int, is_answered_now: bool) -> Division:
    """The open request is kept if it is short enough. A new one that `is_answered_now` is kept at any length."""
    entries = compacted.without_tool_lists(compacted.expanded(history))
    instructions = compacted.opening_instructions(entries)
    start, end = _open_request(entries, len(instructions))
    request = entries[start:end]
    is_new = end == len(entries)
    digest = compacted.digest_of_messages(history)

    if not (is_new and is_answered_now) and _is_longer(request, most_kept_tokens, vocabulary):
        return Division(entries, instructions, [], False, digest)
    has_earlier_messages = start > len(instructions)
    if is_new and request and has_earlier_messages:
        return Division(entries[:start], instructions, request, True, digest)
    return Division(entries, instructions, request, False, digest)


def _open_request(entries: Sequence[Entry], first: int) -> tuple[int, int]:
    """Where the last run of given messages starts and ends. It is empty if the model has answered it."""
    end = len(entries)
    last = entries[-1].item if entries else {}
    if last.get("role") == "assistant" and last.get("phase") != "commentary":
        return end, end
    while end > first and not compacted.is_given_message(entries[end - 1]):
        end -= 1
    start = end
    while start > first and compacted.is_given_message(entries[start - 1]):
        start -= 1
    return start, end


def _is_longer(messages: Sequence[Entry], tokens: int, vocabulary: Vocabulary) -> bool:
    texts = [text for message in messages for text in _texts(message.item)]
    if sum(map(len, texts)) > tokens * _MOST_CHARACTERS_PER_TOKEN:  # No need to encode megabytes.
        return True
    return sum(len(vocabulary.encode(text)) for text in texts) > tokens


def _texts(message: Json) -> list[str]:
    if message["type"] != "message":
        return [orjson.dumps(message).decode()]
    return [part.get("text", "") for part in message["content"]]


def _items(messages: Sequence[Entry]) -> list[Json]:
    return [message.item for message in messages]
