"""Reads an action, `[{"tool_call_id": "0", "tool_name": "f", "parameters": {…}}, …]`, as it is written.

Melody's reader is quadratic in a long argument and says nothing of a malformed action. The rules here:
- An object with a name is a call, whatever the order of its members and the punctuation between objects.
- Arguments stream from the moment that the name is known.
- Whatever is part of no call is returned as text when the action ends, unless it is only the list's punctuation.
"""

import re

from parsers.reading.cursor import MARKS, Reading
from parsers.reading.json_call import read_arguments
from parsers.reading.parser import TextParser
from parsers.reading.strings import read_string

LIST_END = "\n]"
_NAME_KEYS = ("tool_name", "name")
_ARGUMENT_KEYS = ("parameters", "arguments")
_PUNCTUATION = "[]{}, \t\r\n"
_SEPARATORS = re.compile(r"[\s,]*")
_SCALAR = re.compile(rf"[^,}}\]{MARKS}]*")


class ActionReader:
    def __init__(self, parser: TextParser, first_call: int) -> None:
        self.misnumbered = False
        """Whether a call has another number than the next prompt will give its result."""
        self._parser = parser
        self._cursor = parser.cursor
        self._next_call = first_call
        self._outside: list[str] = []

    def read(self) -> Reading[None]:
        """Reads up to the next mark."""
        parser, first_call = self._parser, self._next_call
        self._outside = []
        while (yield from self._cursor.until(("{",), self._outside.append)) == "{":
            yield from self._entry()
        outside, calls = "".join(self._outside), self._next_call - first_call
        if not parser.constrained and "".join(outside.split()) != f"[{',' * (calls - 1)}]":
            parser.repair("malformed_action")
        parser.say(outside.strip(_PUNCTUATION) if calls or parser.cut_off else outside.strip())

    def _entry(self) -> Reading[None]:
        cursor, number = self._cursor, self._next_call
        name = arguments = ""
        surplus: list[str] = []
        cursor.start_recording()
        cursor.advance(1)
        while (key := (yield from self._key())) is not None:
            is_pending = number == self._next_call
            if key == "tool_call_id":
                self.misnumbered |= (yield from self._value()).strip('"') != str(number)
            elif key in _NAME_KEYS and not name and cursor.unread[0] == '"':
                name = yield from self._string()
            elif key in _ARGUMENT_KEYS and is_pending and not arguments:
                arguments = " " if name else (yield from self._value())
            elif value := (yield from self._value()):
                surplus.append(f'"{key}": {value}')
            if name and arguments and is_pending and not (yield from self._call(name, arguments)):
                break
        else:
            yield from self._close_entry(
                name, is_pending=number == self._next_call, has_data=bool(arguments or surplus)
            )
        if name:
            self._outside.append(", ".join(surplus))

    def _call(self, name: str, already_read: str) -> Reading[bool]:
        """False when the rest of the entry has been read too, or will never come."""
        self._next_call += 1
        self._cursor.unread = already_read + self._cursor.unread
        return (yield from read_arguments(self._parser, name, "}" + LIST_END))

    def _close_entry(self, name: str, is_pending: bool, has_data: bool) -> Reading[None]:
        parser = self._parser
        closed = bool((yield from self._cursor.accept("}")))
        source = self._cursor.stop_recording()
        if not closed:
            parser.repair("malformed_action")
        if name and is_pending:
            self._next_call += 1
            parser.open_call(name)
            parser.close_call(closed)
        elif not name and (has_data or not parser.cut_off):  # A header that was cut off holds nothing yet.
            self._outside.append(source)

    def _key(self) -> Reading[str | None]:
        """Reads on to the first character of the member's value."""
        cursor = self._cursor
        yield from cursor.run(_SEPARATORS)
        if cursor.unread[0] != '"':
            return None
        key = yield from self._string()
        yield from cursor.symbol(":")
        yield from cursor.space()
        return key

    def _string(self) -> Reading[str]:
        """Empty if it is never closed."""
        pieces: list[str] = []
        closed = yield from read_string(self._cursor, self._cursor.advance(1), pieces.append)
        return "".join(pieces) if closed else ""

    def _value(self) -> Reading[str]:
        if self._cursor.unread[0] not in '{["':
            return (yield from self._cursor.run(_SCALAR)).strip()
        pieces: list[str] = []
        yield from self._cursor.json_value(pieces.append)
        return "".join(pieces)
