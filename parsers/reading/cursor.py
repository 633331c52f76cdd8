"""Reads streamed text as if it were all there: each method is a generator that yields when it needs more.

Control tokens that matter to a format travel in the text as *marks*. A mark is a lone surrogate, which decoded
UTF-8 never holds, so no text can pass for one. `END` is the last mark, and nothing reads past it.
"""

import re
from collections.abc import Callable, Generator
from typing import TypeVar

from parsers.reading.json_scanner import JsonScanner

T = TypeVar("T")
Reading = Generator[None, None, T]
Sink = Callable[[str], object]

END = "\ud800"
MARKS = "\ud800-\ud80f"
_MARK = re.compile(f"[{MARKS}]")
_SPACE = re.compile(r"[ \t\r\n]*")


def mark(number: int) -> str:
    return chr(ord(END) + number)


def is_mark(text: str) -> bool:
    return bool(_MARK.fullmatch(text))


class Cursor:
    def __init__(self) -> None:
        self.unread = ""
        self._record: list[str] | None = None

    def start_recording(self) -> None:
        """Keeps what is read from here on, in case it turns out to be ordinary text."""
        self._record = []

    def stop_recording(self) -> str:
        record, self._record = self._record, None
        return "".join(record or ())

    def rewind(self) -> None:
        self.unread = self.stop_recording() + self.unread

    def advance(self, count: int) -> str:
        taken, self.unread = self.unread[:count], self.unread[count:]
        if self._record is not None:
            self._record.append(taken)
        return taken

    def peek(self) -> Reading[str]:
        while not self.unread:
            yield
        return self.unread[0]

    def upcoming(self, *options: str) -> Reading[str | None]:
        """The option that comes next, left unread. It waits only while the text could still become one."""
        while True:
            for option in options:
                if self.unread.startswith(option):
                    return option
            if not any(option.startswith(self.unread) for option in options):
                return None
            yield

    def accept(self, *options: str) -> Reading[str | None]:
        option = yield from self.upcoming(*options)
        return self.advance(len(option)) if option else None

    def run(self, characters: re.Pattern[str]) -> Reading[str]:
        """Reads the longest run that a pattern of the form `[...]*` matches."""
        pieces = []
        while True:
            found = characters.match(self.unread)
            pieces.append(self.advance(found.end() if found else 0))
            if self.unread:
                return "".join(pieces)
            yield

    def space(self) -> Reading[str]:
        return self.run(_SPACE)

    def symbol(self, *options: str) -> Reading[str | None]:
        """`accept`, after any whitespace."""
        yield from self.space()
        return (yield from self.accept(*options))

    def until(self, tags: tuple[str, ...], sink: Sink) -> Reading[str]:
        """Passes text on up to one of `tags` or any mark, and returns that, unread."""
        stop = re.compile(f"[{MARKS}{re.escape(''.join(tag[0] for tag in tags))}]")
        while True:
            found = stop.search(self.unread)
            sink(self.advance(found.start() if found else len(self.unread)))
            if not found:
                yield
            elif is_mark(found[0]):
                return found[0]
            elif tag := (yield from self.upcoming(*tags)):
                return tag
            else:
                sink(self.advance(1))

    def json_value(self, sink: Sink, depth: int = 0) -> Reading[bool]:
        """Passes on an object, array or string, or the rest of `depth` open ones. False if a mark came first."""
        scanner = JsonScanner()
        scanner.depth = depth
        while True:
            found = _MARK.search(self.unread)
            text = self.unread[: found.start()] if found else self.unread
            end = scanner.feed(text)
            sink(self.advance(end or len(text)))
            if end or found:
                return end is not None
            yield
