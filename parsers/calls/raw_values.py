"""Turns arguments that are written without quotes or escapes into JSON, as they stream.

A value that can only be a string is passed on at once, and untouched. One that may be of another type is held for as
long as it looks like one. At its end it is read as JSON, or as a Python literal, and failing that it is a string.
"""

import json
import re
from json.encoder import encode_basestring
from typing import NoReturn

from parsers.calls.body import CallSite
from parsers.calls.expected import Expected
from parsers.calls.functions import RAW_PARAMETERS
from parsers.calls.python_literal import literal_as_json
from parsers.conversation import Tool
from parsers.grammar.subschemas import type_of
from parsers.reading.cursor import END, Reading
from parsers.reading.json_scanner import JsonScanner
from parsers.reading.parser import TextParser

JSON_WORDS = {"true": "boolean", "false": "boolean", "null": "null"}
PYTHON_WORDS = {"True": "boolean", "False": "boolean", "None": "null"}
NO_SCHEMA = Expected({})
STRING_ONLY = Expected({"type": "string"})
NO_STRING = Expected({"type": ["object", "array", "number", "boolean", "null"]})

_LONGEST_SCALAR = 64
_NUMBER_START = re.compile(r"\s*(-?[0-9][-+.0-9eE]*|-?)")
_CONTAINERS = {"[": "array", "{": "object"}


def expected_of(tool: Tool | None) -> Expected:
    if tool is None:
        return NO_SCHEMA
    return Expected(RAW_PARAMETERS if tool.raw else tool.parameters or {})


class ArgumentStream:
    """Reports one call. A custom tool gets the contents of its string, and none of the JSON around it."""

    def __init__(self, parser: TextParser, name: str) -> None:
        tool = parser.tools.get(name)
        self._parser = parser
        self.is_raw = tool is not None and tool.raw
        self.expected = expected_of(tool)
        self.is_in_doubt = False
        """Whether part of an argument may be lost, or may have ended up in another. Such a call is abandoned."""
        parser.open_call(name)

    def punctuation(self, text: str) -> None:
        if not self.is_raw:
            self._parser.add_arguments(text)

    def key(self, key: str, written: set[str]) -> None:
        """`written` has the object's keys so far, and gets this one. Clients lose a value of a repeated key."""
        separator = ", " if written else ""
        self.is_in_doubt |= key in written and not self._parser.constrained
        written.add(key)
        self.punctuation(f"{separator}{encode_basestring(key)}: ")

    def characters(self, text: str) -> None:
        """Part of a string."""
        self._parser.add_arguments(text if self.is_raw else encode_basestring(text)[1:-1])

    def literal(self, text: str) -> None:
        self._parser.add_arguments(text)

    def close(self, text: str, complete: bool) -> None:
        """A model that stops early still gets valid JSON. A call that the token limit cut off must not look whole."""
        if complete or not self._parser.cut_off:
            self.punctuation(text)

    def abandon(self, site: CallSite) -> Reading[None]:
        """Ends a call in which something can't be read. Its JSON stays open, so that no client runs it as it is."""
        cursor = self._parser.cursor
        pieces: list[str] = []
        while not (yield from cursor.until_phrase(site.endings, pieces.append)) and cursor.unread[0] != END:
            pieces.append(cursor.advance(1))
        is_cut_off = self._parser.cut_off and cursor.unread[0] == END
        if not is_cut_off:
            self.literal(" " * (not self.is_raw) + cursor.spelled("".join(pieces)).rstrip("}] \n"))
        self._parser.repair("malformed_argument")
        self._parser.close_call(complete=not is_cut_off)


def close_arguments(site: CallSite, stream: ArgumentStream) -> Reading[None]:
    """After the last argument that could be read. Only the end of the call may come next."""
    parser = site.parser
    complete = bool((yield from parser.cursor.first_ahead(site.closers)))
    is_over = (yield from parser.cursor.preview(site.pass_endings())) or (yield from site.is_between_calls())
    if is_over and not stream.is_in_doubt:
        stream.close("}", complete)
        parser.close_call(complete)
    else:
        yield from stream.abandon(site)


class RawValue:
    def __init__(self, stream: ArgumentStream, expected: Expected, words: dict[str, str] = JSON_WORDS) -> None:
        """`words` are the syntax's own for true, false and null, with their types."""
        self._stream = stream
        self._expected = STRING_ONLY if stream.is_raw else expected
        self._words = words
        self._held: list[str] = []
        self._start = ""
        self._is_streaming = False
        self._scanner = JsonScanner()
        self._scanned = 0

    def add(self, text: str) -> None:
        if self._is_streaming:
            self._stream.characters(text)
            return
        self._held.append(text)
        self._start = (self._start + text)[: _LONGEST_SCALAR + 1]
        if not self._may_be_literal():
            self._start_string()

    def is_in_json_string(self) -> bool:
        """Whether the text so far is an array or object that stops inside one of its strings."""
        if self._is_streaming or self._start.lstrip()[:1] not in _CONTAINERS:
            return False
        self._scanner.feed("".join(self._held[self._scanned :]))
        self._scanned = len(self._held)
        return self._scanner.in_string

    def finish(self, is_cut_off: bool) -> None:
        if not self._is_streaming:
            text = "".join(self._held)
            literal = self._literal(text)
            if is_cut_off and "string" not in self._expected.types:
                literal = text
            if literal is not None:
                self._stream.literal(literal)
                return
            self._start_string()
        if not is_cut_off:
            self._stream.punctuation('"')

    def _start_string(self) -> None:
        self._is_streaming = True
        self._stream.punctuation('"')
        self._stream.characters("".join(self._held))

    def _may_be_literal(self) -> bool:
        types, start = self._expected.types, self._start
        if "string" not in types or _CONTAINERS.get(start.lstrip()[:1]) in types:
            return True
        if len(start) > _LONGEST_SCALAR or types == {"string"}:
            return False
        if _NUMBER_START.fullmatch(start):
            return not start.strip() or not types.isdisjoint({"integer", "number"})
        return any(word.startswith(start) and kind in types for word, kind in self._words.items())

    def _literal(self, text: str) -> str | None:
        """The value as JSON, unless it is a string."""
        literal = text.strip()
        kind = _json_type(literal)
        if kind is None:
            literal = literal_as_json(literal)
            kind = _json_type(literal)
        if "string" not in self._expected.types:
            return literal if kind else None
        if kind == "string" or kind not in self._expected.types or self._expected.lists(text):
            return None
        return literal


def _json_type(text: str) -> str | None:
    """None if the text is not JSON."""
    try:
        value = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return None
    return "number" if isinstance(value, float) else type_of(value)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
