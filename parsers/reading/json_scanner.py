"""Finds where a streamed JSON object or array ends, without parsing it."""

import re

_STRUCTURE = re.compile(r'["{}\[\]]')
_STRING_STOP = re.compile(r'["\\]')


class JsonScanner:
    """Counts brackets outside strings. It doesn't check that the text is valid JSON."""

    __slots__ = ("_escaped", "depth", "in_string")

    def __init__(self) -> None:
        self.depth = 0
        self.in_string = False
        self._escaped = False

    @property
    def is_in_plain_text(self) -> bool:
        """Whether text without a quote or a backslash would change nothing."""
        return self.in_string and not self._escaped

    def feed(self, text: str, start: int = 0) -> int | None:
        """The index just after the bracket or quote that closes the value, or None if the value goes on."""
        position = start
        while position < len(text):
            if self._escaped:
                self._escaped = False
                position += 1
                continue
            pattern = _STRING_STOP if self.in_string else _STRUCTURE
            found = pattern.search(text, position)
            if not found:
                break
            position = found.end()
            if found[0] == "\\":
                self._escaped = True
            elif found[0] == '"':
                self.in_string = not self.in_string
            elif found[0] in "{[":
                self.depth += 1
            else:
                self.depth -= 1
            if self.depth <= 0 and not self.in_string:
                return position
        return None
