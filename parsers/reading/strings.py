"""Unescapes a quoted string as it streams. It knows JSON's escapes and Python's, and keeps unknown ones as written."""

import re

from parsers.reading.cursor import MARKS, Cursor, Reading, Sink

_SIMPLE = dict(zip("\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))
_DIGIT_COUNTS = {"x": 2, "u": 4, "U": 8}
_HEX = re.compile("[0-9a-fA-F]*")
_STOPS = {quote: re.compile(rf"[{MARKS}\\{quote}]") for quote in "\"'"}
_HIGH_SURROGATES = range(0xD800, 0xDC00)


def read_string(cursor: Cursor, quote: str, sink: Sink) -> Reading[bool]:
    """Reads on from the opening `quote`, one character or three. False if a mark came before the closing one."""
    stop = _STOPS[quote[0]]
    while True:
        found = stop.search(cursor.unread)
        sink(cursor.advance(found.start() if found else len(cursor.unread)))
        if not found:
            yield
        elif found[0] == "\\":
            sink((yield from _escapes(cursor)))
        elif found[0] != quote[0]:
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
    size = 1 + _DIGIT_COUNTS[letter]
    while _HEX.fullmatch(digits := cursor.unread[1:size]):
        if len(cursor.unread) >= size:
            cursor.advance(size)
            return chr(code) if (code := int(digits, 16)) <= 0x10FFFF else "\ufffd"
        yield
    return "\\"
