"""Arguments as a run of tagged pairs, such as `<parameter name="city">Münster</parameter>`.

A string is written as it is, and any other value as JSON. Blank space inside a value is data. Where the closing tag is
ordinary text, a string may hold it too, so it ends the value only if another pair or the end of the call follows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from parsers.calls.body import Body, CallSite, read_slots
from parsers.calls.expected import Expected
from parsers.calls.functions import ShownCall, dump
from parsers.calls.json_call import read_arguments
from parsers.calls.raw_values import JSON_WORDS, NO_STRING, PYTHON_WORDS, STRING_ONLY, ArgumentStream, RawValue
from parsers.calls.spelled_grammar import SpelledGrammar, checked_key
from parsers.conversation import Conversation, Json, Tool
from parsers.grammar.blocks import Block, Rule, either, optional, sequence
from parsers.grammar.keywords import branch_type, is_any_value
from parsers.grammar.raw_strings import raw_string
from parsers.grammar.subschemas import type_of
from parsers.reading.cursor import END, Phrase, Reading, has_mark
from parsers.reading.markers import Markers, fill, split_form


@dataclass(frozen=True)
class KeyValue(Body):
    pair: str
    """A form with `{key}` and `{value}`, and with `{type}` if the syntax states types."""
    type_words: Mapping[str, str] = field(default_factory=dict)
    """What stands in `{type}` for each JSON type."""
    empty: str = ""
    """What stands for no arguments."""
    knows_python_words: bool = False
    """Whether models also write `True`, `False` and `None`."""
    escapes_keys: bool = False
    whole: str = "{json}"
    """The form in which a model may give all the arguments as one JSON object instead."""

    @property
    def opening(self) -> str:
        return self.pair.partition("{value}")[0]

    @property
    def closing(self) -> str:
        return self.pair.partition("{value}")[2]

    @property
    def words(self) -> dict[str, str]:
        return JSON_WORDS | PYTHON_WORDS if self.knows_python_words else JSON_WORDS

    def spelled_key(self, key: str) -> str:
        return key.replace("&", "&amp;").replace('"', "&quot;") if self.escapes_keys else key

    def read(self, site: CallSite) -> Reading[bool]:
        yield from _Reader(self, site).read()
        return True

    def write(self, call: ShownCall) -> str:
        return "".join(self._written_pair(key, value) for key, value in call.arguments.items()) or self.empty

    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        members = _Grammar(self, tool, conversation, markers).build()
        return Rule(sequence(optional(self.empty) if self.empty else None, members))

    def _written_pair(self, key: str, value: Any) -> str:
        text = value if isinstance(value, str) else dump(value)
        return fill(self.pair, key=self.spelled_key(key), type=self.type_words.get(type_of(value), ""), value=text)


class _Reader:
    def __init__(self, syntax: KeyValue, site: CallSite) -> None:
        self._syntax = syntax
        self._site = site
        self._parser = site.parser
        self._cursor = site.parser.cursor
        self._pair_start = site.markers.phrase(split_form(syntax.pair)[0])
        self._value_ends = self._spellings_of_value_end()

    def read(self) -> Reading[None]:
        cursor, parser = self._cursor, self._parser
        yield from cursor.space()
        if (yield from self._whole_object()):
            return
        stream = ArgumentStream(parser, self._site.name)
        stream.punctuation("{")
        is_first = True
        while (yield from cursor.skip(self._pair_start, or_cut_short=True)):
            slots = yield from read_slots(parser, self._site.markers, self._syntax.opening)
            if slots is None:
                parser.repair("malformed_argument")
                break
            key = self._unescaped(slots["key"])
            stream.key(key, is_first)
            is_first = False
            yield from self._value(RawValue(stream, self._expected(stream, key, slots), self._syntax.words))
            yield from cursor.space()
        yield from close_arguments(self._site, stream)

    def _whole_object(self) -> Reading[bool]:
        cursor, markers = self._cursor, self._site.markers
        opening, _, closing = self._syntax.whole.partition("{json}")
        if not (yield from cursor.skip(markers.phrase(opening))) and (yield from cursor.peek()) != "{":
            return False
        yield from read_arguments(self._parser, self._site.name, END)
        yield from cursor.space()
        yield from cursor.skip(markers.phrase(closing))
        return True

    def _unescaped(self, key: str) -> str:
        return key.replace("&quot;", '"').replace("&amp;", "&") if self._syntax.escapes_keys else key

    def _expected(self, stream: ArgumentStream, key: str, slots: dict[str, str]) -> Expected:
        if "type" not in slots:
            return stream.expected.member(key)
        return STRING_ONLY if slots["type"] == self._syntax.type_words["string"] else NO_STRING

    def _value(self, value: RawValue) -> Reading[None]:
        cursor, parser = self._cursor, self._parser
        if self._syntax.opening.endswith("\n"):
            yield from cursor.accept("\n")
        endings = self._endings()
        while not (yield from cursor.until_phrase(endings, value.add, or_cut_short=True)):
            if cursor.unread[0] == END:
                break
            value.add(parser.drop_mark())
        is_closed = False
        for value_end in self._value_ends:
            if (yield from cursor.skip(value_end)):
                is_closed = True
                break
        if not is_closed:
            yield from self._skip_half_a_tag()
            parser.repair("unfinished_call")
        value.finish(is_cut_off=parser.cut_off and not is_closed)

    def _skip_half_a_tag(self) -> Reading[None]:
        for value_end in self._value_ends:
            yield from self._cursor.skip(value_end, or_cut_short=True)

    def _spellings_of_value_end(self) -> tuple[Phrase, ...]:
        """A line break that frames the value is no part of it, and models sometimes leave it out."""
        closing = self._syntax.closing
        first_word, *rest = self._site.markers.phrase(closing)
        if closing.startswith("\n"):
            return ("\n" + first_word, *rest), (first_word, *rest)
        return ((first_word, *rest),)

    def _endings(self) -> tuple[Phrase, ...]:
        """All that ends a value. A control token of the call's own does so even if the value was never closed."""
        followers = [self._pair_start, *self._site.closers]
        whole_closer = tuple(word for closer in self._site.closers for word in closer)
        if self._syntax.closing.startswith("\n") and len(self._site.closers) > 1:
            whole_closer = ("\n" + whole_closer[0], *whole_closer[1:])
        unmistakable = [phrase for phrase in (whole_closer, *followers) if has_mark("".join(phrase))]
        if has_mark("".join(self._value_ends[0])):
            return (*self._value_ends, *unmistakable)
        closed = [value_end + follower for value_end in self._value_ends for follower in followers]
        return (*closed, *unmistakable)


def close_arguments(site: CallSite, stream: ArgumentStream) -> Reading[None]:
    complete = bool((yield from site.parser.cursor.first_ahead(site.closers)))
    stream.close("}", complete)
    site.parser.close_call(complete)


class _Grammar(SpelledGrammar):
    def __init__(self, syntax: KeyValue, tool: Tool, conversation: Conversation, markers: Markers) -> None:
        super().__init__(tool, conversation, markers)
        self._syntax = syntax
        self.words = syntax.words
        self._tags = markers.tags_to_avoid(syntax.closing)
        after_key = dict(split_form(syntax.pair)[1])["key"]
        self._key_ends = ("\n", markers.phrase(after_key)[0])

    def verbatim_input(self, text: Block) -> Block:
        return self._pair("input", "string", text)

    def member(self, key: Block | str, schema: Json, expected: Expected) -> Block:
        branches = self.branches(schema)
        if is_any_value(branches) and not self._syntax.type_words:
            branches = branches[:1]  # Any text is read as some value, so the string stands for them all.
            return self._pair(key, "string", raw_string(branches[0], self._tags))
        return either(*(self._typed_pair(key, branch, branches, expected) for branch in branches))

    def _typed_pair(self, key: Block | str, branch: Json, branches: list[Json], expected: Expected) -> Block:
        kind = branch_type(branch)
        if kind != "string":
            return self._pair(key, kind, self.as_json(branch))
        if self._syntax.type_words:
            return self._pair(key, kind, raw_string(branch, self._tags))
        return self._pair(key, kind, self.untyped_string(branch, branches, expected, self._tags))

    def _pair(self, key: Block | str, kind: str, value: Block) -> Block:
        if isinstance(key, str):
            key = self._syntax.spelled_key(key)
        type_word = self._syntax.type_words.get(kind, "")
        opening = self.markers.block(self._syntax.opening, key=checked_key(key, self._key_ends), type=type_word)
        # Only with its closing tag in the same terminal does a raw string have an end.
        return Rule(sequence(opening, Rule(sequence(value, self.markers.block(self._syntax.closing)))))
