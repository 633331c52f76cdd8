"""Reads streamed text as if it were all there.

A parser is written as a generator. Each method here that returns a `Reading` is a generator too, which yields when it
needs more text. So `yield from cursor.accept("{")` reads like a plain call, and pauses the whole parser until the next
token decides the matter.

Control tokens that matter to a format travel in the text as *marks*. A mark is a lone surrogate, which decoded
UTF-8 never holds, so no text can pass for one. `END` is the mark that follows the output, and nothing reads past it.
"""

import functools
import re
from collections.abc import Callable, Generator, Mapping
from typing import TypeVar

from parsers.reading.json_scanner import JsonScanner

T = TypeVar("T")
Reading = Generator[None, None, T]
Sink = Callable[[str], object]
Phrase = tuple[str, ...]
"""Words, of text or marks, that may have a little blank space between them."""

END = "\ud800"
MARKS = "\ud800-\ud8ff"
_MARK = re.compile(f"[{MARKS}]")
_SPACE = re.compile(r"[ \t\r\n]*")
_GAP = re.compile(r"[ \t\r\n]{0,16}")


def mark(number: int) -> str:
    return chr(ord(END) + number)


def is_mark(text: str) -> bool:
    return bool(_MARK.fullmatch(text))


def has_mark(text: str) -> bool:
    return bool(_MARK.search(text))


def without_marks(text: str) -> str:
    return _MARK.sub("", text)


def discard(text: str) -> None:
    """The sink for text that nobody wants."""


class Cursor:
    def __init__(self, textlike_marks: Mapping[str, str] | None = None) -> None:
        """`textlike_marks` has the spelling of each mark that stands for text where it makes no sense as a mark."""
        self.unread = ""
        self.textlike_marks = textlike_marks or {}
        self._record: list[str] | None = None

    def start_recording(self) -> None:
        """Keeps what is read from here on, in case it turns out to be ordinary text."""
        self._record = []

    def stop_recording(self) -> str:
        record, self._record = self._record, None
        return "".join(record or ())

    def rewind(self) -> None:
        """Makes all that was recorded unread again."""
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
        if option:
            self.advance(len(option))
        return option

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

    def ahead(self, phrase: Phrase, or_cut_short: bool = False) -> Reading[int]:
        """The length of the phrase if it comes next, and 0 if not. It is left unread.

        With `or_cut_short`, a beginning of the phrase also counts if the output ends there.
        """
        position = 0
        for word in phrase:
            start = position
            while True:
                gap = _GAP.match(self.unread, start)
                position = gap.end() if gap and start else start
                found = self.unread[position : position + len(word)]
                if found == word:
                    break
                if or_cut_short and found.endswith(END) and word.startswith(found[:-1]):
                    return position + len(found) - 1
                if not word.startswith(found):
                    return 0
                yield
            position += len(word)
        return position

    def first_ahead(self, phrases: tuple[Phrase, ...], or_cut_short: bool = False) -> Reading[Phrase | None]:
        for phrase in phrases:
            if (yield from self.ahead(phrase, or_cut_short)):
                return phrase
        return None

    def skip(self, phrase: Phrase, or_cut_short: bool = False) -> Reading[bool]:
        """Reads the phrase if it comes next. An empty one never does."""
        length = yield from self.ahead(phrase, or_cut_short)
        self.advance(length)
        return length > 0

    def until(self, tags: tuple[str, ...], sink: Sink) -> Reading[str]:
        """Passes text on up to one of `tags` or any mark, and returns that, unread."""
        initials = "".join(tag[0] for tag in tags)
        while True:
            found = yield from self.until_character(initials, sink)
            if is_mark(found):
                return found
            if tag := (yield from self.upcoming(*tags)):
                return tag
            sink(self.advance(1))

    def until_phrase(
        self, phrases: tuple[Phrase, ...], sink: Sink, or_cut_short: bool = False
    ) -> Reading[Phrase | None]:
        """Passes text on up to one of `phrases`, and returns that, unread. None if some other mark came first."""
        initials = "".join(phrase[0][0] for phrase in phrases)
        while True:
            found = yield from self.until_character(initials, sink)
            if phrase := (yield from self.first_ahead(phrases, or_cut_short)):
                return phrase
            if is_mark(found):
                return None
            sink(self.advance(1))

    def until_character(self, characters: str, sink: Sink) -> Reading[str]:
        """Passes text on up to one of the characters or any mark, and returns that, unread."""
        stop = _character_or_mark(characters)
        while True:
            found = stop.search(self.unread)
            if found:
                sink(self.advance(found.start()))
                return found[0]
            sink(self.advance(len(self.unread)))
            yield

    def json_value(self, sink: Sink, depth: int = 0) -> Reading[bool]:
        """Passes on an object, array or string, or the rest of `depth` open ones. False if a mark came first."""
        scanner = JsonScanner()
        scanner.depth = depth
        while True:
            found = _MARK.search(self.unread)
            text = self.unread[: found.start()] if found else self.unread
            end = scanner.feed(text)
            if end is not None:
                sink(self.advance(end))
                return True
            sink(self.advance(len(text)))
            if not found:
                yield
            elif scanner.in_string and found[0] in self.textlike_marks:
                self.unread = self.textlike_marks[found[0]] + self.unread[1:]
            else:
                return False


@functools.lru_cache(maxsize=256)
def _character_or_mark(characters: str) -> re.Pattern[str]:
    return re.compile(f"[{MARKS}{re.escape(characters)}]")
