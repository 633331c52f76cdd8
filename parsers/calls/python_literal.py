"""Turns a streamed Python literal into JSON. It reads JSON's own spellings too, and evaluates nothing."""

import math
import re

from parsers.calls.functions import dump
from parsers.reading.cursor import END, Cursor, Reading, Sink
from parsers.reading.strings import read_string

_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_CONSTANTS = {"True": "true", "False": "false", "None": "null", "true": "true", "false": "false", "null": "null"}
_NUMBER_CHARACTERS = re.compile(r"[-+.0-9eE_]*")
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")


def literal_as_json(text: str) -> str:
    """Empty unless the whole text is one literal."""
    cursor = Cursor()
    cursor.unread = text + END
    pieces: list[str] = []
    try:
        next(read_literal(cursor, pieces.append))
    except StopIteration as stop:  # It never has to wait, since the text is all there.
        if stop.value and cursor.unread == END:
            return "".join(pieces)
    return ""


def read_literal(cursor: Cursor, sink: Sink) -> Reading[bool]:
    """False at the first thing that no literal has. It keeps its own stack, so that depth costs nothing."""
    closers: list[str] = []
    while True:
        opener = yield from cursor.symbol(*_CLOSERS)
        if opener:
            closers.append(_CLOSERS[opener])
            sink("{" if opener == "{" else "[")
        elif not (yield from _scalar(cursor, sink)):
            return False
        if not (yield from _until_next_item(cursor, closers, sink, follows_item=not opener)):
            return False
        if not closers:
            return True
        if closers[-1] == "}" and not (yield from _key(cursor, sink)):
            return False


def _until_next_item(cursor: Cursor, closers: list[str], sink: Sink, follows_item: bool) -> Reading[bool]:
    """Reads the brackets that close here, and the comma before the next item. False if that comma is missing."""
    while closers:
        has_comma = follows_item and bool((yield from cursor.symbol(",")))
        if not (yield from cursor.symbol(closers[-1])):
            if has_comma:
                sink(", ")
            return has_comma or not follows_item
        sink("}" if closers.pop() == "}" else "]")
        follows_item = True
    return True


def read_quoted(cursor: Cursor, sink: Sink) -> Reading[bool]:
    """Passes on the contents of a string in any of Python's quotes."""
    yield from cursor.space()
    quote = yield from cursor.peek()
    if quote not in "\"'":
        return False
    opening = (yield from cursor.accept(quote * 3)) or cursor.advance(1)
    return (yield from read_string(cursor, opening, sink))


def _key(cursor: Cursor, sink: Sink) -> Reading[bool]:
    if not ((yield from _string(cursor, sink)) and (yield from cursor.symbol(":"))):
        return False
    sink(": ")
    return True


def _string(cursor: Cursor, sink: Sink) -> Reading[bool]:
    sink('"')
    closed = yield from read_quoted(cursor, lambda text: sink(dump(text)[1:-1]))
    if closed:
        sink('"')
    return closed


def _scalar(cursor: Cursor, sink: Sink) -> Reading[bool]:
    if (yield from cursor.peek()) in "\"'":
        return (yield from _string(cursor, sink))
    constant = yield from cursor.accept(*_CONSTANTS)
    if constant:
        sink(_CONSTANTS[constant])
        return True
    text = _number((yield from cursor.run(_NUMBER_CHARACTERS)))
    sink(text)
    return bool(text)


def _number(text: str) -> str:
    """Empty if it is none."""
    if _JSON_NUMBER.fullmatch(text):
        return text
    try:
        number = float(text) if set(text) & set(".eE") else int(text)
        return repr(number) if math.isfinite(number) else ""
    except (ValueError, OverflowError):
        return ""
