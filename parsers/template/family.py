"""What a row of the table in `families` holds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from parsers.calls.syntax import CallSyntax
from parsers.conversation import Effort, Json
from parsers.template.tool_prompts import plain_tool_prompt


class Frame(NamedTuple):
    opening: str = ""
    closing: str = ""


THINK = Frame("<think>\n", "\n</think>\n\n")


@dataclass(frozen=True)
class Turn:
    """What a model writes around its reasoning and its answer, as its template would print it."""

    thought: Frame | None = THINK
    answer: Frame = field(default_factory=Frame)
    preamble: str = ""
    """What opens text that leads up to a call, if that is not the answer's opening."""
    between: str = ""
    """What stands between reasoning, text and calls, if each is a message of its own."""
    ending: str = ""
    """What comes last, before the stop token."""
    ignored: tuple[str, ...] = ()
    """Tokens that may stand anywhere, and mean nothing."""
    closes_skipped_thought: bool = False
    """Whether a model that chooses not to reason writes the thought's closing all the same."""

    @property
    def always_has_answer(self) -> bool:
        """In a reply that is one message, the answer's frame stands before calls even if it is empty."""
        return bool(self.answer.opening) and not self.between

    def strings(self) -> Iterator[str]:
        yield from self.thought or ()
        yield from (*self.answer, self.preamble, self.between, self.ending, *self.ignored)


@dataclass(frozen=True)
class Efforts:
    """How a template is told to reason. Which words it takes is found out at start-up, since revisions differ."""

    switch: str = "enable_thinking"
    on: bool | str = True
    off: bool | str = False
    variables: tuple[str, ...] = ("reasoning_effort",)
    """Those that take the word."""
    words: Mapping[Effort, str] = field(default_factory=dict)
    """For a template that takes any word: the levels whose word is not the nearest of low, medium and high."""
    unknown_word_means_max: bool = False
    flags: Mapping[Effort, str] = field(default_factory=dict)
    """Variables that are true at one level."""


@dataclass(frozen=True)
class Family:
    name: str
    calls: tuple[CallSyntax, ...]
    """A grammar allows them all. Past calls are written in the first, where the template doesn't write them."""
    turn: Turn = field(default_factory=Turn)
    stops: tuple[str, ...] = ()
    """Tokens that end a generation, which a checkpoint's configuration may leave out."""
    efforts: Efforts = field(default_factory=Efforts)
    slips: tuple[CallSyntax, ...] = ()
    """Other syntaxes that the models fall into. They are only read."""
    needs: tuple[str, ...] = ()
    """Control tokens without which a model is not of this family, however its calls look."""
    tool_prompt: Callable[[list[Json], CallSyntax], tuple[str, str]] = plain_tool_prompt
    """For a template that doesn't list tools: the listing, and the words on how to call."""
    tool_variables: Callable[[list[Json]], Json] | None = None
    """What the checkpoint's own code would make of the tools and hand to the template."""

    def needed_tokens(self) -> list[str]:
        return [*self.needs, *(token for syntax in self.calls for token in syntax.body.needed_tokens())]

    def strings(self) -> Iterator[str]:
        yield from self.turn.strings()
        for syntax in self.calls + self.slips:
            yield from syntax.strings()
