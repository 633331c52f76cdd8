"""When a history is compacted, what of it is summarised, and what is kept word for word."""

from collections.abc import Sequence
from dataclasses import dataclass

from parsers.conversation import Assistant, Instruction, Message, ToolResult, User, text_of
from parsers.tokens.vocabulary import Vocabulary
from runtime.agent.compacted import Compacted, opening_instructions
from runtime.agent.history import Summary, ToolMemory

_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True, slots=True)
class CompactionRule:
    threshold: int | None = None
    """A longer prompt is compacted before the model answers."""
    instructions: str | None = None
    """What the model is asked to put in the summary."""
    pauses: bool = False
    """Whether the loop ends after a compaction, for the client to go on from it."""
    is_in_budget: bool = True
    """Whether the summary's tokens count as the reply's, and so against its limit."""

    def threshold_in(self, context: int) -> int:
        """The last eighth of the context is the summary's room."""
        return min(self.threshold or context, context * 7 // 8)


@dataclass(frozen=True, slots=True)
class Division:
    """A history that is about to be compacted."""

    to_summarise: Sequence[Message]
    request: Sequence[Message]
    request_is_new: bool

    @property
    def has_work_to_summarise(self) -> bool:
        """Whether the model or a tool has added anything since the last compaction."""
        return any(isinstance(message, Assistant | ToolResult) for message in self.to_summarise)

    def with_summary(self, summary: str, memory: ToolMemory) -> Compacted:
        instructions = opening_instructions(self.to_summarise)
        return Compacted(summary, instructions, self.request, self.request_is_new, memory.compacted())


def divide(
    messages: Sequence[Message], vocabulary: Vocabulary, most_kept_tokens: int, is_answered_now: bool
) -> Division:
    """Splits off the open request, which is kept word for word if it has at most `most_kept_tokens`.

    A request that the model has not begun on is kept at any length if `is_answered_now`.
    """
    first = len(opening_instructions(messages))
    start, end = _open_request(messages, first)
    request = messages[start:end]
    is_new = end == len(messages)
    if _is_reminder(messages, start, end):
        while _is_reminder(messages, start, end):
            start, end = _last_given_run(messages, first, start)
        request, is_new = [*messages[start:end], *request], False
    if not (is_new and is_answered_now) and _is_longer(request, most_kept_tokens, vocabulary):
        return Division(messages, [], False)
    if is_new and request and start > first:
        return Division(messages[:start], request, True)
    return Division(messages, request, False)


def _open_request(messages: Sequence[Message], first: int) -> tuple[int, int]:
    """Where the last run of given messages starts and ends. It is empty if the model has answered it."""
    end = len(messages)
    if messages and isinstance(messages[-1], Assistant) and messages[-1].ends_turn:
        return end, end
    return _last_given_run(messages, first, end)


def _is_reminder(messages: Sequence[Message], start: int, end: int) -> bool:
    """Whether this run is only instructions that follow a tool's result. The request is then an earlier run."""
    follows_result = 0 < start < end and isinstance(messages[start - 1], ToolResult)
    return follows_result and all(isinstance(message, Instruction) for message in messages[start:end])


def _last_given_run(messages: Sequence[Message], first: int, end: int) -> tuple[int, int]:
    while end > first and not _is_given(messages[end - 1]):
        end -= 1
    start = end
    while start > first and _is_given(messages[start - 1]):
        start -= 1
    return start, end


def _is_given(message: Message) -> bool:
    return isinstance(message, Instruction | User) and not isinstance(message, Summary)


def _is_longer(given: Sequence[Message], tokens: int, vocabulary: Vocabulary) -> bool:
    texts = [message.text for message in given if isinstance(message, Instruction)]
    texts += [text_of(message.content) for message in given if isinstance(message, User)]
    if sum(map(len, texts)) > tokens * _MOST_CHARACTERS_PER_TOKEN:  # No need to encode megabytes.
        return True
    return sum(len(vocabulary.encode(text)) for text in texts) > tokens
