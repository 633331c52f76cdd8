"""Unescapes a quoted string as it streams. It knows JSON's escapes and Python's, and keeps unknown ones as written."""

import re
import sys

from parsers.reading.cursor import Cursor, Reading, Sink, is_mark

_SIMPLE = dict(zip("\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))
_DIGIT_COUNTS = {"x": 2, "u": 4, "U": 8}
_HEX = re.compile("[0-9a-fA-F]*")
_HIGH_SURROGATES = range(0xD800, 0xDC00)


def read_string(cursor: Cursor, quote: str, sink: Sink) -> Reading[bool]:
    """Reads on from the opening `quote`, one character or three. False if a mark ended it before the closing one."""
    while True:
        found = yield from cursor.until_character("\\" + quote[0], sink)
        if found == "\\":
            sink((yield from _escapes(cursor)))
        elif is_mark(found):
            if not (yield from cursor.string_goes_on(quote)):
                return False
        elif (yield from cursor.accept(quote)):
            return True
        else:
            sink(cursor.advance(1))


def _escapes(cursor: Cursor) -> Reading[str]:
    """One escape, or the two that make a surrogate pair. Half a pair becomes U+FFFD."""
    text = yield from _escape(cursor)
    while ord(text[-1]) in _HIGH_SURROGATES and (yield from cursor.upcoming("\\u")):
        text += yield from _escape(cursor)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _escape(cursor: Cursor) -> Reading[str]:
    cursor.advance(1)
    letter = yield from cursor.peek()
    if letter in _SIMPLE:
        return _SIMPLE[cursor.advance(1)]
    if letter not in _DIGIT_COUNTS:
        return "\\"
    end = 1 + _DIGIT_COUNTS[letter]
    while True:
        digits = cursor.unread[1:end]
        if not _HEX.fullmatch(digits):
            return "\\"
        if len(cursor.unread) >= end:
            cursor.advance(end)
            code = int(digits, 16)
            return chr(code) if code <= sys.maxunicode else "\ufffd"
        yield
