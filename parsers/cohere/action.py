"""Reads an action, `[{"tool_call_id": "0", "tool_name": "f", "parameters": {…}}, …]`, as it is written.

Melody's reader is quadratic in a long argument and says nothing of a malformed action. The rules here:
- An object with a name is a call, whatever the order of its members and the punctuation between objects.
- Arguments stream from the moment that the name is known.
- Whatever is part of no call is returned as text when the action ends, unless it is only the list's punctuation.
"""

import re
from dataclasses import dataclass, field

from parsers.calls.json_call import read_arguments
from parsers.reading.cursor import MARKS, Reading, mark
from parsers.reading.parser import TextParser
from parsers.reading.strings import read_string

LIST_END = "\n]"
END_ACTION = mark(6)
# A custom tool's grammar may allow any text, so its input runs to the end of the action.
_VERBATIM_ENDING = "}" + LIST_END + END_ACTION
_NAME_KEYS = ("tool_name", "name")
_UNUSED_KEYS = ("tool_call_id", "id", "type")
_ARGUMENT_KEYS = ("parameters", "arguments")
_PUNCTUATION = "[], \t\r\n"
_SEPARATORS = re.compile(r"[\s,]*")
_SCALAR = re.compile(rf"[^,}}\]{MARKS}]*")


@dataclass(slots=True)
class _Entry:
    name: str = ""
    arguments: str | None = None
    """None until their key has come; then as much of them as had to be read before the name."""
    surplus: list[str] = field(default_factory=list)
    """Members that a call has no place for. They are returned as text."""
    reported: bool = False


class ActionReader:
    def __init__(self, parser: TextParser) -> None:
        self._parser = parser
        self._cursor = parser.cursor
        self._calls = 0
        self._outside: list[str] = []
        """The text that is part of no call."""

    def read(self) -> Reading[None]:
        """Reads up to the next mark."""
        parser = self._parser
        while (yield from self._cursor.until(("{",), self._outside.append)) == "{":
            yield from self._entry()
        outside = "".join(self._outside)
        if not self._is_regular_list(outside):
            parser.repair("malformed_action")
        if not self._calls and not parser.cut_off:
            parser.say(outside.strip())
        elif outside.strip(_PUNCTUATION + "}"):
            parser.say(outside.strip(_PUNCTUATION))

    def _is_regular_list(self, outside: str) -> bool:
        """Whether there were calls, with just the brackets and commas of a list around them."""
        if not self._calls:
            return False
        commas = "," * (self._calls - 1)
        return self._parser.constrained or "".join(outside.split()) == f"[{commas}]"

    def _entry(self) -> Reading[None]:
        """Reads one object of the list, from its opening brace."""
        entry = _Entry()
        self._cursor.start_recording()
        self._cursor.advance(1)
        if (yield from self._members(entry)):
            yield from self._close(entry)
        if entry.name:
            self._outside.append(", ".join(entry.surplus))

    def _members(self, entry: _Entry) -> Reading[bool]:
        """False when the entry's end has been read too, or will never come."""
        while (key := (yield from self._key())) is not None:
            yield from self._member(entry, key)
            is_due = entry.name and entry.arguments is not None and not entry.reported
            if is_due and not (yield from self._call(entry)):
                return False
        return True

    def _member(self, entry: _Entry, key: str) -> Reading[None]:
        if key in _UNUSED_KEYS:
            yield from self._value()
        elif key == "function" and self._cursor.unread[0] == "{":
            self._cursor.advance(1)  # OpenAI's shape. The inner object's members count as the entry's own.
        elif key in _NAME_KEYS and not entry.name and self._cursor.unread[0] == '"':
            entry.name = yield from self._string()
        elif key in _ARGUMENT_KEYS and entry.arguments is None:
            if entry.name:  # They stream from here, in `_call`.
                entry.arguments = ""
            else:
                entry.arguments = yield from self._value()
        elif value := (yield from self._value()):
            entry.surplus.append(f'"{key}": {value}')

    def _call(self, entry: _Entry) -> Reading[bool]:
        """Reports the call, reading again any arguments that came before the name. It returns as `_members` does."""
        entry.reported = True
        self._calls += 1
        self._cursor.give_back(entry.arguments or "")
        return (yield from read_arguments(self._parser, entry.name, _VERBATIM_ENDING))

    def _close(self, entry: _Entry) -> Reading[None]:
        parser = self._parser
        closed = bool((yield from self._cursor.accept("}")))
        source = self._cursor.stop_recording()
        if not closed:
            parser.repair("malformed_action")
        if not entry.name:
            if entry.arguments or entry.surplus or not parser.cut_off:  # An entry cut off at its start is dropped.
                self._outside.append(source)
        elif not entry.reported:
            self._calls += 1
            parser.open_call(entry.name)
            parser.close_call(closed)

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
