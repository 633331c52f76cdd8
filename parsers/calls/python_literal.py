"""Turns a streamed Python literal into JSON. It reads JSON's own spellings too, and evaluates nothing."""

import math
import re

from parsers.calls.functions import dump
from parsers.reading.cursor import Cursor, Reading, Sink
from parsers.reading.strings import read_string

_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_CONSTANTS = {"True": "true", "False": "false", "None": "null", "true": "true", "false": "false", "null": "null"}
_NUMBER_CHARACTERS = re.compile(r"[-+.0-9eE_]*")
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")


def read_literal(cursor: Cursor, sink: Sink) -> Reading[bool]:
    """False at the first thing that no literal has. It keeps its own stack, so that depth costs nothing."""
    closers: list[str] = []
    while True:
        if opener := (yield from cursor.symbol(*_CLOSERS)):
            closers.append(_CLOSERS[opener])
            sink("{" if opener == "{" else "[")
        elif not (yield from _scalar(cursor, sink)):
            return False
        follows_item, comma = not opener, None
        while closers:
            comma = (yield from cursor.symbol(",")) if follows_item else None
            if not (yield from cursor.symbol(closers[-1])):
                break
            sink("}" if closers.pop() == "}" else "]")
            follows_item = True
        if not closers:
            return True
        if follows_item and not comma:
            return False
        sink(", " if follows_item else "")
        if closers[-1] == "}" and not (yield from _key(cursor, sink)):
            return False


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
    sink('"' if closed else "")
    return closed


def _scalar(cursor: Cursor, sink: Sink) -> Reading[bool]:
    if (yield from cursor.peek()) in "\"'":
        return (yield from _string(cursor, sink))
    constant = yield from cursor.accept(*_CONSTANTS)
    text = _CONSTANTS[constant] if constant else _number((yield from cursor.run(_NUMBER_CHARACTERS)))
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
