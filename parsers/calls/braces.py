"""Gemma's arguments: `{city:<|"|>Münster<|"|>,days:[1,2]}`.

It is JSON with bare keys, and with a control token for a quote, so a string needs no escapes. Models often leave a
string's opening quote out. The tool's schema then says that it is a string, and the closing quote says where it ends.
"""

import re
from dataclasses import dataclass
from typing import Any

from parsers.calls.body import Body, CallSite
from parsers.calls.expected import Expected
from parsers.calls.functions import ShownCall, dump
from parsers.calls.raw_values import JSON_WORDS, NO_STRING, STRING_ONLY, ArgumentStream, RawValue
from parsers.calls.spelled_grammar import PLAIN_KEY, SpelledGrammar
from parsers.conversation import Conversation, Json, Tool
from parsers.grammar.blocks import Block, either, sequence
from parsers.grammar.keywords import branch_type
from parsers.grammar.raw_strings import raw_string
from parsers.grammar.subschemas import MAX_DEPTH
from parsers.reading.cursor import END, Reading, Sink, is_mark
from parsers.reading.markers import Markers
from parsers.reading.strings import read_string

_DELIMITERS = ",}]"


@dataclass(frozen=True)
class Braces(Body):
    quote: str

    def needed_tokens(self) -> tuple[str, ...]:
        return (self.quote,)

    def read(self, site: CallSite) -> Reading[bool]:
        yield from site.parser.cursor.space()
        if (yield from site.parser.cursor.peek()) != "{" and not site.is_announced:
            return False
        yield from _Reader(self, site).read()
        return True

    def write(self, call: ShownCall) -> str:
        return self._written(call.arguments)

    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        return sequence("{", _Grammar(self, tool, conversation, markers).build(), "}")

    def _written(self, value: Any) -> str:
        if isinstance(value, dict):
            members = (f"{key}:{self._written(value[key])}" for key in sorted(value, key=str.lower))
            return "{" + ",".join(members) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(self._written, value)) + "]"
        if isinstance(value, str):
            return self.quote + value + self.quote
        return dump(value)


class _Reader:
    """Each method returns whether its value came to a proper end. If not, it still closes the JSON that it opened."""

    def __init__(self, syntax: Braces, site: CallSite) -> None:
        self._parser = site.parser
        self._cursor = site.parser.cursor
        self._quote = site.markers.marked(syntax.quote)
        self._call_ends = (END, *(closer[0] for closer in site.closers))
        self._stream = ArgumentStream(site.parser, site.name)
        self._writes_no_quotes = False

    def read(self) -> Reading[None]:
        complete = True
        if (yield from self._cursor.accept("{")):
            complete = yield from self._object(self._stream.expected, depth=1)
        self._parser.close_call(complete)

    def _value(self, expected: Expected, depth: int) -> Reading[bool]:
        cursor = self._cursor
        yield from cursor.space()
        if (yield from cursor.accept(self._quote)):
            return (yield from self._string())
        is_string = expected.types <= {"string", "null"}
        if not is_string and depth < MAX_DEPTH:
            if (yield from cursor.accept("{")):
                return (yield from self._object(expected, depth + 1))
            if (yield from cursor.accept("[")):
                return (yield from self._array(expected, depth + 1))
        if "string" in expected.types and (yield from self._lacks_opening_quote(is_string)):
            self._parser.repair("missing_quote")
            return (yield from self._string())
        return (yield from self._bare_value(expected))

    def _object(self, expected: Expected, depth: int) -> Reading[bool]:
        self._stream.punctuation("{")
        is_first = True
        complete = True
        while complete and not (yield from self._cursor.symbol("}")):
            key = yield from self._key()
            if key is None:
                complete = False
                break
            self._stream.key(key, is_first)
            is_first = False
            complete = yield from self._value(expected.member(key), depth)
            yield from self._cursor.symbol(",")
        self._stream.close("}", complete)
        return complete

    def _array(self, expected: Expected, depth: int) -> Reading[bool]:
        self._stream.punctuation("[")
        index = 0
        complete = True
        while complete and not (yield from self._cursor.symbol("]")):
            if (yield from self._cursor.upcoming("}", *self._call_ends)):
                complete = False
                break
            if index:
                self._stream.punctuation(", ")
            complete = yield from self._value(expected.item(index), depth)
            index += 1
            yield from self._cursor.symbol(",")
        self._stream.close("]", complete)
        return complete

    def _key(self) -> Reading[str | None]:
        cursor = self._cursor
        pieces: list[str] = []
        if (yield from cursor.accept(self._quote)):
            yield from self._until_quote(pieces.append)
        elif (yield from cursor.accept('"')):
            yield from read_string(cursor, '"', pieces.append)
        else:
            yield from cursor.until_character(":}", pieces.append)
        if not (yield from cursor.symbol(":")):
            return None
        return "".join(pieces)

    def _string(self) -> Reading[bool]:
        self._stream.punctuation('"')
        complete = yield from self._until_quote(self._stream.characters)
        self._stream.close('"', complete)
        return complete

    def _until_quote(self, sink: Sink) -> Reading[bool]:
        while True:
            found = yield from self._cursor.until_character("", sink)
            if found == self._quote:
                self._cursor.advance(1)
                return True
            if found in self._call_ends:
                return False
            sink(self._parser.drop_mark())

    def _lacks_opening_quote(self, is_string: bool) -> Reading[bool]:
        """Whether the next quote closes a string that starts here. It reads ahead, and leaves everything unread."""
        cursor = self._cursor
        if self._writes_no_quotes or self._parser.constrained:
            return False
        pieces: list[str] = []
        found = yield from cursor.until_character(_DELIMITERS, pieces.append)
        bare_word = "".join(pieces).strip()
        is_other_type = bare_word == "null" or (not is_string and _is_scalar(bare_word))
        if not is_mark(found) and not is_other_type:
            found = yield from cursor.until_character("", pieces.append)
        is_closing = False
        if found == self._quote:
            is_closing = bool((yield from cursor.upcoming(*(self._quote + end for end in _DELIMITERS))))
        cursor.unread = "".join(pieces) + cursor.unread
        # Looking ahead again from each of many bare words would take quadratic time.
        self._writes_no_quotes = not is_closing and not is_other_type
        return is_closing

    def _bare_value(self, expected: Expected) -> Reading[bool]:
        cursor = self._cursor
        if (yield from cursor.accept('"')):
            self._stream.punctuation('"')
            complete = yield from read_string(cursor, '"', self._stream.characters)
            self._stream.close('"', complete)
            return complete
        pieces: list[str] = []
        complete = not is_mark((yield from cursor.until_character(_DELIMITERS, pieces.append)))
        text = "".join(pieces).strip()
        is_string = expected.types == {"string"} and text != "null"
        value = RawValue(self._stream, STRING_ONLY if is_string else NO_STRING)
        value.add(text)
        value.finish(is_cut_off=self._parser.cut_off and not complete)
        return complete


def _is_scalar(word: str) -> bool:
    return word in JSON_WORDS or bool(re.fullmatch(r"-?[0-9][-+.0-9eE]*", word))


class _Grammar(SpelledGrammar):
    separator = ","

    def __init__(self, syntax: Braces, tool: Tool, conversation: Conversation, markers: Markers) -> None:
        super().__init__(tool, conversation, markers)
        self._quote = markers.block(syntax.quote)

    def verbatim_input(self, text: Block) -> Block:
        return sequence("input:", self._quoted(text))

    def property_order(self, names: list[str]) -> list[str]:
        """The model sees them sorted, in declarations and in past calls."""
        return sorted(names, key=str.lower)

    def member(self, key: Block | str, schema: Json, expected: Expected) -> Block:
        if isinstance(key, str) and not re.fullmatch(PLAIN_KEY, key):
            key = self._quoted(sequence(key))
        return sequence(key, ":", self.value(schema, expected))

    def spelled_value(self, schema: Json, expected: Expected) -> Block:
        branches = self.branches(schema)
        if expected.types <= {"string", "null"}:  # The parser would take a bracket for the start of a string.
            branches = [branch for branch in branches if branch_type(branch) not in ("object", "array")]
        return either(*(self._branch(branch, expected) for branch in branches))

    def _branch(self, branch: Json, expected: Expected) -> Block:
        match branch_type(branch):
            case "string":
                return self._quoted(raw_string(branch, self.markers.tags_to_avoid()))
            case "object":
                return sequence("{", self.members(branch, expected), "}")
            case "array":
                return sequence("[", self.items(branch, expected), "]")
        return self.as_json(branch)

    def _quoted(self, text: Block) -> Block:
        return sequence(self._quote, text, self._quote)
