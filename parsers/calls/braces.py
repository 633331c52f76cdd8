"""Gemma's arguments: `{city:<|"|>Münster<|"|>,days:[1,2]}`.

It is JSON with bare keys, and with a control token for a quote, so a string needs no escapes. Models often leave a
string's opening quote out. The tool's schema then says that it is a string, and the closing quote says where it ends.
They also fall into Python: `name(key="text")`, or keys in quotes.

Where any other quote or bracket is missing, a value may have taken in the next argument. Such a call is abandoned.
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
from parsers.reading.cursor import END, MARKS, Reading, is_mark
from parsers.reading.markers import Markers
from parsers.reading.strings import read_string

_CLOSERS = {"{": "}", "(": ")"}
_QUOTES = ('"', "'")
_LONGEST_KEY = 128
_PUNCTUATION = re.compile(r"[\s,\[\]{})]*")
_WORD = re.compile(rf"[^\n:=,\]}}{MARKS}]{{0,128}}")
_BARE_MEMBER = re.compile(r"[\w-]+[:=](?!//)")
_KEY_AT_END = re.compile(rf"(?:,|[{MARKS}])\s*([\w-]+)[:=]?[\s\[]*\Z")
_VALUE_START = re.compile(r"(?:\A\s*[\w-]+:|[{(,]\s*[\w-]+[:=])[\s\[]*\Z")


@dataclass(frozen=True)
class Braces(Body):
    quote: str

    def needed_tokens(self) -> tuple[str, ...]:
        return (self.quote,)

    def string_closing(self) -> str:
        return self.quote

    def read(self, site: CallSite) -> Reading[bool]:
        cursor = site.parser.cursor
        yield from cursor.space()
        is_surely_a_call = site.is_announced and (
            site.name in site.parser.tools or (yield from cursor.first_ahead(site.closers))
        )
        brackets = "{(" if site.is_announced else "{"
        if not is_surely_a_call and cursor.unread[0] not in brackets:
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
        self._site = site
        self._parser = site.parser
        self._cursor = site.parser.cursor
        self._quote = site.markers.marked(syntax.quote)
        self._call_ends = (END, *(closer[0] for closer in site.closers))
        self._call_start = site.next_calls[0][0]
        self._calls = re.compile(rf"(?P<closing>}}{site.closers[0][0]})|{self._call_start}[\w.:/-]{{1,128}}{{")
        self._stream = ArgumentStream(site.parser, site.name)
        self._delimiters = ",}]"
        self._writes_no_quotes = False
        self._taken_in: set[str] = set()
        """The keys that stand in a string, before a quote that it holds."""
        self._has_stray_member = False
        """Whether an inner object has an undeclared key. If a brace is missing, that member belongs outside it."""

    def read(self) -> Reading[None]:
        cursor, parser = self._cursor, self._parser
        bracket = yield from cursor.accept(*_CLOSERS)
        if bracket == "(":
            parser.repair("argument_tag")
            self._delimiters += ")"
            bracket = (yield from cursor.symbol("{")) or bracket
        self._stream.punctuation("{")
        complete = not bracket or (yield from self._members(self._stream.expected, 1, _CLOSERS[bracket]))
        if complete:
            yield from cursor.symbol(")")
        self._stream.is_in_doubt |= self._has_stray_member and not complete
        if self._stream.is_in_doubt or not (yield from cursor.preview(self._is_over())):
            yield from self._stream.abandon(self._site)
            return
        self._stream.close("}", complete)
        parser.close_call(complete)
        while (yield from cursor.symbol("}")):
            parser.repair("extra_brace")

    def _is_over(self) -> Reading[bool]:
        """After the last bracket, or where reading came to a halt. If that was too early, more arguments follow."""
        cursor = self._cursor
        while (yield from cursor.symbol("}")):
            pass
        return bool((yield from cursor.first_ahead(self._site.closers)) or (yield from self._site.is_between_calls()))

    def _value(self, expected: Expected, depth: int, is_item: bool = False) -> Reading[bool]:
        cursor = self._cursor
        yield from cursor.space()
        if (yield from cursor.accept(self._quote)):
            return (yield from self._string(depth, is_item))
        is_string = expected.types <= {"string", "null"}
        if not is_string and depth < MAX_DEPTH:
            if (yield from cursor.accept("{")):
                self._stream.punctuation("{")
                complete = yield from self._members(expected, depth + 1, "}")
                self._stream.close("}", complete)
                return complete
            if (yield from cursor.accept("[")):
                return (yield from self._array(expected, depth + 1))
        if "string" in expected.types and (yield from self._lacks_opening_quote(is_string)):
            self._parser.repair("missing_quote")
            return (yield from self._string(depth, is_item))
        return (yield from self._bare_value(expected, is_item))

    def _members(self, expected: Expected, depth: int, closer: str) -> Reading[bool]:
        """Reads on from the opening bracket, to the end of the closing one."""
        written: set[str] = set()
        while not (yield from self._cursor.symbol(closer, "}")):
            if (yield from self._cursor.upcoming(*self._call_ends)):
                return False
            key = yield from self._key(expected)
            if key is None or ("," in key and expected.is_stranger(key) and not self._parser.constrained):
                self._stream.is_in_doubt = True
                return False
            self._has_stray_member |= depth > 1 and expected.is_stranger(key)
            self._stream.key(key, written)
            if not (yield from self._value(expected.member(key), depth)):
                # The output may end in the middle of a value, since a stop token that a string only quotes ends it too.
                self._stream.is_in_doubt |= (yield from self._cursor.peek()) == END
                return False
            yield from self._cursor.symbol(",")
        if self._taken_in:
            self._stream.is_in_doubt |= not self._taken_in.isdisjoint(expected.property_names() - written)
        return True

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
            complete = yield from self._value(expected.item(index), depth, is_item=True)
            index += 1
            yield from self._cursor.symbol(",")
        self._stream.close("]", complete)
        return complete

    def _key(self, expected: Expected) -> Reading[str | None]:
        cursor = self._cursor
        is_exact = self._parser.constrained
        pieces: list[str] = []
        if (yield from cursor.accept(self._quote)):
            yield from cursor.until_character("", pieces.append)
            yield from cursor.accept(self._quote)
        elif not is_exact and (quote := (yield from cursor.accept(*_QUOTES))):
            yield from read_string(cursor, quote, pieces.append)
        else:
            yield from cursor.until_character(":}" if is_exact else ":=}", pieces.append)
            if not is_exact:
                yield from self._rest_of_declared_key(pieces, expected)
        separator = yield from cursor.symbol(":", "=")
        if separator == "=":
            self._parser.repair("argument_tag")
        return "".join(pieces) if separator else None

    def _rest_of_declared_key(self, pieces: list[str], expected: Expected) -> Reading[None]:
        """A key may have an equals sign of its own."""
        start = "".join(pieces)
        if self._cursor.unread[0] == "=":
            rests = [name[len(start) :] for name in expected.property_names() if name.startswith(start + "=")]
            if found := (yield from self._cursor.upcoming(*(rest + ":" for rest in rests))):
                start += self._cursor.advance(len(found) - 1)
        pieces[:] = [start.rstrip()]

    def _string(self, depth: int, is_item: bool) -> Reading[bool]:
        cursor, stream = self._cursor, self._stream
        stream.punctuation('"')
        tail = ""

        def add(text: str) -> None:
            nonlocal tail
            tail = (tail + text)[-_LONGEST_KEY:]
            stream.characters(text)

        is_quoting = holds_call = False
        stops = "}" if depth == 1 and not self._parser.constrained else ""
        while (found := (yield from cursor.until_character(stops, add))) != END:
            if found == "}" and (yield from cursor.preview(self._is_last_brace(is_quoting))):
                self._parser.repair("missing_quote")
                stream.punctuation('"')
                return True
            may_end = found == self._quote or found in self._call_ends
            if may_end and (yield from cursor.preview(self._ends_string(is_quoting, is_item))):
                break
            if found == self._quote and not holds_call:
                self._note_quote_in_string(tail, is_item)
            holds_call |= found == self._call_start
            is_quoting |= may_end or holds_call
            tail += found
            stream.characters(cursor.spelled(cursor.advance(1)))
        complete = bool((yield from cursor.accept(self._quote)))
        stream.is_in_doubt |= not complete and depth > 1
        stream.close('"', complete)
        return complete

    def _note_quote_in_string(self, text_before: str, is_item: bool) -> None:
        """It may really open the next value, after a string that lacks its closing quote or its comma."""
        if is_item and text_before.rstrip().endswith((",", self._quote)):
            self._stream.is_in_doubt = True
        elif key := _KEY_AT_END.search(text_before):
            self._taken_in.add(key[1])

    def _is_last_brace(self, is_quoting: bool) -> Reading[bool]:
        """At a brace in a string: whether the call ends with it, so that the string lacks its closing quote."""
        self._cursor.advance(1)
        if not (yield from self._cursor.first_ahead(self._site.closers)):
            return False
        return (yield from self._ends_string(is_quoting, is_item=False))

    def _ends_string(self, is_quoting: bool, is_item: bool) -> Reading[bool]:
        """At a quote or the call's closing tag. Either is text if the string goes on to another end.

        `is_quoting` says that the string has held such a token before, and so may hold a whole call.
        """
        cursor = self._cursor
        is_quote = cursor.advance(1) == self._quote
        if self._parser.constrained:
            return True
        if is_quoting and ((yield from cursor.unopened(self._calls)) > is_quote or self._parser.cut_off):
            return False
        if is_quote and is_item and (yield from cursor.upcoming(",")):  # The next item may lack its opening quote.
            return True
        if is_quote and (yield from self._follows_a_value()):
            return True
        # The next quote either closes this string, or opens that of a later argument.
        before: list[str] = []
        while (found := (yield from cursor.until_character("", before.append))) not in (self._quote, END):
            before.append(cursor.advance(1))
        if found == END:
            return True
        cursor.advance(1)
        return bool(_VALUE_START.search("".join(before)[-64:])) and not (yield from self._follows_a_value())

    def _follows_a_value(self) -> Reading[bool]:
        """Whether the syntax goes on here as it does after a value."""
        cursor = self._cursor
        punctuation = yield from cursor.run(_PUNCTUATION)
        if cursor.unread[0] in self._call_ends:
            return True
        if "," not in punctuation:
            return False
        if not punctuation.rstrip().endswith(","):
            return True
        word = yield from cursor.match(_WORD)
        return not word or _is_scalar(word.strip()) or cursor.unread[0] in ":="

    def _lacks_opening_quote(self, is_string: bool) -> Reading[bool]:
        """Whether the next quote closes a string that starts here. It reads ahead, and leaves everything unread."""
        cursor = self._cursor
        if self._writes_no_quotes or self._parser.constrained:
            return False
        pieces: list[str] = []
        found = yield from cursor.until_character(self._delimiters, pieces.append)
        bare_word = "".join(pieces).strip()
        is_other_type = bare_word == "null" or (not is_string and _is_scalar(bare_word))
        if not is_mark(found) and not is_other_type:
            found = yield from cursor.until_character("", pieces.append)
        is_closing = False
        if found == self._quote:
            is_closing = bool((yield from cursor.upcoming(*(self._quote + end for end in self._delimiters))))
        cursor.give_back("".join(pieces))
        # Looking ahead again from each of many bare words would take quadratic time.
        self._writes_no_quotes = not is_closing and not is_other_type
        return is_closing

    def _bare_value(self, expected: Expected, is_item: bool) -> Reading[bool]:
        cursor = self._cursor
        if quote := (yield from cursor.accept(*_QUOTES)):
            self._stream.punctuation('"')
            complete = yield from read_string(cursor, quote, self._stream.characters)
            self._stream.is_in_doubt |= not complete
            self._stream.close('"', complete)
            return complete
        pieces: list[str] = []
        complete = not is_mark((yield from cursor.until_character(self._delimiters, pieces.append)))
        text = "".join(pieces).strip()
        self._stream.is_in_doubt |= is_item and bool(_BARE_MEMBER.match(text))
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
                return self._quoted(self.with_quoted_tokens(raw_string(branch, self.markers.textlike_spellings)))
            case "object":
                return sequence("{", self.members(branch, expected), "}")
            case "array":
                return sequence("[", self.items(branch, expected), "]")
        return self.as_json(branch)

    def _quoted(self, text: Block) -> Block:
        return sequence(self._quote, text, self._quote)
