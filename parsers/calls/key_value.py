"""Arguments as a run of tagged pairs, such as `<parameter name="city">Münster</parameter>`.

A string is written as it is, and any other value as JSON. Blank space inside a value is data. `pairs` has the reader.
"""

from dataclasses import dataclass
from typing import Any

from parsers.calls.body import Body, CallSite
from parsers.calls.expected import Expected
from parsers.calls.functions import ShownCall, dump
from parsers.calls.pair_form import PairForm
from parsers.calls.pairs import PairReader
from parsers.calls.spelled_grammar import SpelledGrammar, checked_key
from parsers.conversation import Conversation, Json, Tool
from parsers.grammar.blocks import (
    Block,
    Closed,
    Rule,
    TextWithout,
    either,
    is_one_terminal,
    optional,
    repeated,
    sequence,
)
from parsers.grammar.keywords import branch_type, is_any_value
from parsers.grammar.raw_strings import raw_string
from parsers.grammar.subschemas import type_of
from parsers.reading.cursor import Reading
from parsers.reading.markers import Markers, fill, split_form


@dataclass(frozen=True)
class KeyValue(PairForm, Body):
    def string_closing(self) -> str:
        return self.closing

    def read(self, site: CallSite) -> Reading[bool]:
        return PairReader(self, site).read()

    def write(self, call: ShownCall) -> str:
        return "".join(self._written_pair(key, value) for key, value in call.arguments.items()) or self.empty

    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        members = _Grammar(self, tool, conversation, markers).build()
        return Rule(sequence(optional(self.empty) if self.empty else None, members))

    def _written_pair(self, key: str, value: Any) -> str:
        text = value if isinstance(value, str) else dump(value)
        return fill(self.pair, key=self.spelled_key(key), type=self.type_words.get(type_of(value), ""), value=text)


class _Grammar(SpelledGrammar):
    def __init__(self, syntax: KeyValue, tool: Tool, conversation: Conversation, markers: Markers) -> None:
        super().__init__(tool, conversation, markers)
        self._syntax = syntax
        self.words = syntax.words
        self._tags = markers.textlike_spellings
        after_key = dict(split_form(syntax.pair)[1])["key"]
        self._key_ends = ("\n", "</", markers.phrase(after_key)[0])

    def verbatim_input(self, text: Block) -> Block:
        return self._pair("input", "string", self._closed(self.without_markup(text)))

    def member(self, key: Block | str, schema: Json, expected: Expected) -> Block:
        branches = self.branches(schema)
        if is_any_value(branches) and not self._syntax.type_words:
            # Any text is read as some value, so the string stands for them all.
            return self._pair(key, "string", self._string(raw_string(branches[0], self._tags)))
        return either(*(self._typed_pair(key, branch, branches, expected) for branch in branches))

    def _typed_pair(self, key: Block | str, branch: Json, branches: list[Json], expected: Expected) -> Block:
        kind = branch_type(branch)
        if kind != "string":
            return self._pair(key, kind, sequence(self.as_json(branch), self.markers.block(self._syntax.closing)))
        if self._syntax.type_words:
            return self._pair(key, kind, self._string(raw_string(branch, self._tags)))
        return self._pair(key, kind, self._string(self.untyped_string(branch, branches, expected, self._tags)))

    def _pair(self, key: Block | str, kind: str, closed_value: Block) -> Block:
        if isinstance(key, str):
            key = self._syntax.spelled_key(key)
        type_word = self._syntax.type_words.get(kind, "")
        opening = self.markers.block(self._syntax.opening, key=checked_key(key, self._key_ends), type=type_word)
        return Rule(sequence(opening, Rule(closed_value)))

    def _string(self, text: Block) -> Block:
        """With its closing tag."""
        if not isinstance(text, TextWithout):
            return self._closed(text)
        if self.markers.has_control(self._syntax.closing):
            return self._closed(self.with_quoted_tokens(text))
        last_piece = self._closed(text, may_lack_line_break=True)
        if not (tokens := self.markers.quotable_in_strings):
            return last_piece
        return sequence(repeated(Closed(text, ("",), self._stops()), tokens), last_piece)

    def _closed(self, text: Block, may_lack_line_break: bool = False) -> Block:
        """Only with its closing tag in the same terminal does a raw string have an end."""
        closing = self._syntax.closing
        if self.markers.has_control(closing) or not is_one_terminal(text):
            return sequence(text, self.markers.block(closing))
        spellings = [closing, closing + "\n"]
        if may_lack_line_break and closing.startswith("\n"):
            spellings += [spelling[1:] for spelling in spellings]
        return Closed(text, tuple(spellings), self._stops())

    def _stops(self) -> tuple[str, ...]:
        """They lack the tag's `<`. llguidance looks for a way to close a string by always taking the step that leaves
        it the simplest expression. If the tag's first character began a stop too, it would never take that step, and
        would run out of fuel on its way to a large `maxLength`."""
        tag = self._syntax.closing.strip("\n").removeprefix("<")
        return tuple(tag + follower for follower in self._syntax.followers(self.markers))
