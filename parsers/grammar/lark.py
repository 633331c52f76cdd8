"""Writes blocks as llguidance's Lark."""

import itertools
import re
from collections.abc import Collection

import orjson

from parsers.grammar import blocks
from parsers.grammar.blocks import Block
from parsers.interruption import stop_if_unwanted

NAME_MARK = "\0"
"""In a `CustomText`, it stands before each name."""
_ANY_TEXT = r"/[\s\S]*/"
_ANY_BYTES = r"(~/[^\s\S]/)"
LARGEST_COUNT = 2**31 - 1
"""llguidance reads no larger count of repeats, items or characters."""
# Or a mask would first spell out all the text that has to come next. A short regex can make that a gigabyte, anywhere
# in a reply, and no limit of llguidance's stops it.
_NO_FORCING = '%llguidance {"no_forcing": true}'


def quoted(text: str) -> str:
    return orjson.dumps(text).decode()


def has_custom_rules(lark: str) -> bool:
    """Whether it holds a custom tool's recursive grammar. Any other custom grammar is written as terminals."""
    return "\ncustom_" in lark


def with_mark_after_stop(lark: str, stop_tokens: Collection[int]) -> str:
    """The same grammar, but its end is one of the stop tokens and then a full stop."""
    start, _, definitions = lark.partition("\n")
    return f'{start} <[{",".join(map(str, sorted(stop_tokens)))}]> "."\n{definitions}'


class LarkWriter:
    """Every block becomes one definition, so nothing is nested and equal blocks are written once.

    What is plain text throughout becomes a terminal, named in capitals. Everything else becomes a rule.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names_of_blocks: dict[Block, str] = {}
        self._names_of_bodies: dict[str, str] = {}
        self._undefined_rules: list[blocks.Rule] = []

    def write(self, grammar: Block) -> str:
        start = self._name(grammar)
        # Rules are defined one after another, so that a long chain of them takes no deep recursion.
        while self._undefined_rules:
            rule = self._undefined_rules.pop()
            body = self._name(rule.block)
            self._lines.append(f"{self._names_of_blocks[rule]}: {body}")
        return "\n".join([f"start: {start}", *self._lines, _NO_FORCING])

    def _name(self, block: Block) -> str:
        if block not in self._names_of_blocks:
            self._names_of_blocks[block] = self.define_block(block)
        return self._names_of_blocks[block]

    def define_block(self, block: Block) -> str:
        """Returns its name."""
        match block:
            case blocks.Literal(text):
                return self.define(quoted(text), is_text=True)
            case blocks.Pattern(regex):
                return self.define(f"/{regex}/", is_text=True)
            case blocks.TextWithout(()):
                return self.define(_ANY_TEXT, is_text=True)
            case blocks.TextWithout(tags):
                return self.define(f"{_ANY_TEXT} & ~({_holding(tags)})", is_text=True)
            case blocks.Closed(text, closings, stops, may_end_in_stop):
                whole = self._name(blocks.sequence(text, blocks.either(*map(blocks.Literal, closings))))
                return self.define(f"{whole} & ~({_holding(stops, before_more=may_end_in_stop)})", is_text=True)
            case blocks.TextMatching(regexes, tags):
                conditions = [self._name(blocks.TextWithout(tags)), *(f"/{regex}/" for regex in regexes)]
                return self.define(" & ".join(conditions), is_text=True)
            case blocks.Rule():
                self._undefined_rules.append(block)
                return f"apart_{len(self._names_of_blocks)}"
            case blocks.Token(token):
                return self.define(f"<[{token}]>")
            case blocks.AnyTokenBut(excluded, size):
                gaps = itertools.pairwise([-1, *sorted(excluded), size])
                return self.define(f"<[{','.join(f'{a + 1}-{b - 1}' for a, b in gaps if b - a > 1)}]>")
            case blocks.JsonValue(schema):
                return self.define(f"%json {schema}")
            case blocks.CustomText():
                return self._define_custom(block)
            case blocks.Sequence(parts):
                return self._define_sequence([self._name(part) for part in parts])
            case blocks.Either(branches):
                return self._define_from(" | ", [self._name(branch) for branch in branches])
            case blocks.Repeat(inner, most):
                return self._define_repeat(self._name(inner), most)
        raise AssertionError(block)

    def define(self, body: str, is_text: bool = False) -> str:
        if body not in self._names_of_bodies:
            stop_if_unwanted()
            name = f"{'TEXT' if is_text else 'rule'}_{len(self._lines)}"
            self._names_of_bodies[body] = name
            self._lines.append(f"{name}: {body}")
        return self._names_of_bodies[body]

    def _define_from(self, separator: str, names: list[str]) -> str:
        if len(names) == 1:
            return names[0]
        return self.define(separator.join(names) or '""', is_text=all(map(_is_terminal, names)))

    def _define_sequence(self, names: list[str]) -> str:
        joined: list[str] = []
        for is_text, run in itertools.groupby(names, _is_terminal):
            neighbours = list(run)
            joined += [self._define_from(" ", neighbours)] if is_text else neighbours
        return self._define_from(" ", joined)

    def _define_repeat(self, name: str, most: int | None) -> str:
        if most == 0:
            return self.define('""', is_text=True)
        count = "*" if most is None else f"{{0,{min(most, LARGEST_COUNT)}}}"
        return self.define(name + count, is_text=_is_terminal(name))

    def _define_custom(self, custom: blocks.CustomText) -> str:
        """The caller's names are numbered. Those of its terminals start with `T`, and those of its rules with `r`."""
        is_text = custom.is_regular
        unique = len(self._lines)

        def rename(found: re.Match[str]) -> str:
            return f"{'CUSTOM' if is_text or found[1] == 'T' else 'custom'}_{unique}_{found[2]}"

        self._lines.append(re.sub(rf"{NAME_MARK}([Tr])(\d+)", rename, custom.definitions))
        return f"{'CUSTOM' if is_text else 'custom'}_{unique}_0"


def _holding(tags: tuple[str, ...], before_more: bool = False) -> str:
    """All that holds one of the tags.

    Around the tag stand any bytes, and not any text. Only then does llguidance see at once that nothing can match the
    opposite after a tag. Otherwise it tries every length up to a string's `maxLength`, and runs out of fuel.
    """
    one_more = r"/[\s\S]/ " if before_more else ""
    return f"{_ANY_BYTES} ({' | '.join(map(quoted, tags))}) {one_more}{_ANY_BYTES}"


def _is_terminal(name: str) -> bool:
    return name[0].isupper()
