"""A choice's events, folded into items. Streaming writers watch the fold; a whole reply reads its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from parsers.call_ids import Stamp
from parsers.conversation import Assistant, Call, Part, Speech, Thought
from parsers.events import CallOpened, Citation
from runtime.generation.choices.exact import ExactTokens
from runtime.generation.choices.logprobs import LogprobTable

FinishReason = Literal["stop", "length", "tool_calls"]
WriteDelta = Callable[[str], object]


def ignore_delta(text: str) -> None:
    """For an item that nobody streams."""


@dataclass(slots=True)
class Item:
    """A run of reasoning, a run of text, or one call."""

    kind: Literal["reasoning", "text", "call"]
    call: CallOpened | None = None
    call_id: str = ""
    is_preamble: bool = False
    offset: int = 0
    """For text, how many code points of text the choice had before this item."""
    chunks: list[str] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    logprobs: LogprobTable = field(default_factory=LogprobTable)
    """Those of a delta are added before the delta is written. A writer that streams them takes them out."""
    complete: bool = False
    is_guessed: bool = False
    """Set as a call closes, if the parser has had to guess at any of the reply's calls so far."""
    is_last: bool = False
    """Set as it closes, if that is because the choice ends."""

    @property
    def text(self) -> str:
        return "".join(self.chunks)

    def has_broken_arguments(self) -> bool:
        """Whether it is a whole call to a function, with arguments that are not JSON."""
        if not (self.call and self.complete) or self.call.raw:
            return False
        try:
            msgspec.json.decode(self.text or "{}", type=msgspec.Raw)
        except (ValueError, RecursionError):
            return True
        return False

    def to_part(self) -> Part:
        if self.call:
            return Call(self.call_id, self.call.name, self.text, self.call.namespace, self.call.raw)
        return Thought(self.text) if self.kind == "reasoning" else Speech(self.text)


@dataclass(slots=True)
class Output:
    index: int
    items: list[Item] = field(default_factory=list)
    stamp: Stamp | None = None
    """For the ids that its items are given."""
    finish_reason: FinishReason | None = None
    stop_string: str | None = None
    """The one that ended the choice."""
    transcript: Sequence[int] | None = None
    """Set only when the choice ended in calls, since only then does a later prompt repeat it."""
    exact_prompt: ExactTokens | None = None
    exact_output: ExactTokens | None = None
    """Both are set if the sampling `is_exact`. A token is added before any delta that it brings is written."""

    def to_message(self) -> Assistant:
        return Assistant([item.to_part() for item in self.items], self.transcript)

    def text_of(self, kind: str) -> str:
        return "".join(item.text for item in self.items if item.kind == kind)

    @property
    def is_empty(self) -> bool:
        """Whether it has no call, and no text but white space."""
        return not any(item.call or (item.kind == "text" and item.text.strip()) for item in self.items)

    @property
    def calls(self) -> list[Item]:
        return [item for item in self.items if item.call]


@dataclass(slots=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def add(self, other: "Usage") -> None:
        self.prompt_tokens += other.prompt_tokens
        self.cached_tokens += other.cached_tokens
        self.output_tokens += other.output_tokens
        self.reasoning_tokens += other.reasoning_tokens


class Listener:
    """Told of each change to an output as it happens. This one, for replies sent whole, does nothing."""

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        """Returns what to call with each delta of the item, so that the work per token can be made ready once."""
        return ignore_delta

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        pass

    def close_item(self, output: Output, item: Item) -> None:
        pass

    def begin_exact_tokens(self, output: Output) -> None:
        """Called when the output's `exact_prompt` is whole, before its first token."""

    def add_exact_tokens(self, output: Output) -> None:
        """Called after each of the engine's steps that the output's `exact_output` has grown by."""

    def finish_choice(self, output: Output) -> None:
        pass

    def end_generation(self) -> None:
        """Called once, after the last choice, also when the generation is broken off."""

    def flush(self) -> None:
        """Called once after each of the engine's steps."""
