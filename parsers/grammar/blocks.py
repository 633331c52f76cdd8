"""The pieces that a grammar is made of.

llguidance's lexer is greedy, and looks one byte ahead. So where text could go on past the end of one block and into
the next, the two have to be neighbours in one `sequence`, which `lark` then writes as a single terminal.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

from parsers.tokens.vocabulary import Vocabulary


@dataclass(frozen=True)
class Literal:
    text: str


@dataclass(frozen=True)
class Pattern:
    regex: str


@dataclass(frozen=True)
class TextWithout:
    """Any text that holds none of the tags."""

    tags: tuple[str, ...]


@dataclass(frozen=True)
class TextMatching:
    """Any text that matches all of the regular expressions, and holds none of the tags."""

    regexes: tuple[str, ...]
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Closed:
    """Text and one of its closings, as a single terminal that holds none of the `stops`, not even across the two.

    So where a stop is a closing and one more character, the terminal ends before that character, and before any other
    the closing is only more text. With `may_end_in_stop`, a stop is allowed as the terminal's very end.
    """

    text: "Block"
    closings: tuple[str, ...]
    stops: tuple[str, ...]
    may_end_in_stop: bool = False

    @property
    def plain(self) -> "Block":
        """For an engine with no lexer to look ahead. It allows less: no text holds a stop's first line."""
        tags = tuple(dict.fromkeys(stop.partition("\n")[0] for stop in self.stops))
        text = self.text
        if isinstance(text, TextWithout | TextMatching):
            text = replace(text, tags=text.tags + tags)
        return sequence(text, self.closings[0])


@dataclass(frozen=True)
class Token:
    """Control tokens go in by id. Written as a string, the model could spell one from ordinary tokens."""

    id: int


@dataclass(frozen=True)
class AnyTokenBut:
    excluded: frozenset[int]
    vocabulary_size: int


@dataclass(frozen=True)
class JsonValue:
    schema: str
    """As JSON, after the pre-pass."""


@dataclass(frozen=True)
class CustomText:
    """A custom tool's own grammar, in Lark, with a mark where each of its names needs a prefix."""

    definitions: str
    is_regular: bool


@dataclass(frozen=True, eq=False)
class Sequence:
    blocks: tuple["Block", ...]


@dataclass(frozen=True, eq=False)
class Either:
    blocks: tuple["Block", ...]


@dataclass(frozen=True, eq=False)
class Repeat:
    block: "Block"
    most: int | None


@dataclass(eq=False)
class Rule:
    """A block that is never joined with its neighbours. It can be filled in later, and so may contain itself."""

    block: "Block" = Sequence(())


Text = Literal | Pattern | TextWithout | TextMatching | CustomText | Closed
Block = Text | Token | AnyTokenBut | JsonValue | Sequence | Either | Repeat | Rule


def sequence(*blocks: Block | str | None) -> Block:
    """A string is a literal, and None is left out."""
    flat: list[Block] = []
    for block in filter(None, blocks):
        if isinstance(block, Sequence):
            flat += block.blocks
        elif isinstance(block, str):
            flat.append(Literal(block))
        else:
            flat.append(block)
    return flat[0] if len(flat) == 1 else Sequence(tuple(flat))


def either(*blocks: Block | str | None) -> Block:
    """A string is a literal, and None is left out."""
    present = tuple(sequence(block) for block in blocks if block is not None)
    return present[0] if len(present) == 1 else Either(present)


def optional(*blocks: Block | str | None) -> Block:
    return Repeat(sequence(*blocks), most=1)


def repeated(*blocks: Block | str | None) -> Block:
    """Any number of times, or not at all."""
    return Repeat(sequence(*blocks), most=None)


def is_one_terminal(text: Block) -> bool:
    """Of all text, only a recursive grammar is not."""
    return not isinstance(text, CustomText) or text.is_regular


def ordinary_token(vocabulary: Vocabulary, but: Collection[int] = (), also: Collection[int] = ()) -> Block:
    """`also` has control tokens that count as ordinary."""
    return AnyTokenBut(frozenset([*vocabulary.control_names, *but]).difference(also), vocabulary.size)


def free_text(vocabulary: Vocabulary, max_tokens: int | None = None) -> Block:
    """llguidance's own `max_tokens` would turn off rollback, which speculative decoding needs."""
    return Repeat(ordinary_token(vocabulary), max_tokens)


def some_text(vocabulary: Vocabulary) -> Block:
    return sequence(ordinary_token(vocabulary), free_text(vocabulary))
