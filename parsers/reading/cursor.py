"""Reads streamed text as if it were all there.

A parser is written as a generator. Each method here that returns a `Reading` is a generator too, which yields when it
needs more text. So `yield from cursor.accept("{")` reads like a plain call, and pauses the whole parser until the next
token decides the matter.

Control tokens that matter to a format travel in the text as *marks*. A mark is a lone surrogate, which decoded
UTF-8 never holds, so no text can pass for one. `END` is the mark that follows the output, and nothing reads past it.
A mark that opens and closes nothing is text, and `Cursor.spelled` makes it so.
"""

import bisect
import functools
import re
from collections.abc import Callable, Container, Generator, Mapping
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
_STRING_STOP = re.compile(rf'["\\{MARKS}]')
_CHUNK = 256


def mark(number: int) -> str:
    return chr(ord(END) + number)


def is_mark(text: str) -> bool:
    return bool(_MARK.fullmatch(text))


def has_mark(text: str) -> bool:
    return bool(_MARK.search(text))


def discard(text: str) -> None:
    """The sink for text that nobody wants."""


class Cursor:
    def __init__(self, spellings: Mapping[str, str] | None = None, call_closers: Container[str] = ()) -> None:
        """`spellings` has the text of each mark. The marks in `call_closers` end a string that was left open."""
        self.unread = ""
        self.backlog = ""
        """What follows `unread`, when much was given back. Each step of reading copies `unread`, so it stays short."""
        self.bypass: tuple[re.Pattern[str], Sink] | None = None
        """While the reader waits: new text in which this pattern finds nothing may go straight to this sink."""
        self._backlog_start = 0
        self._spellings = {ord(each): text for each, text in (spellings or {}).items()}
        self._call_closers = call_closers
        self._record: list[str] | None = None
        self._surpluses: dict[re.Pattern[str], _Surplus] = {}

    def spelled(self, text: str) -> str:
        return text.translate(self._spellings)

    @property
    def remaining(self) -> int:
        return len(self.unread) + len(self.backlog) - self._backlog_start

    def give_back(self, text: str) -> None:
        """Puts text before what is unread."""
        self.unread = text + self.unread
        if len(self.unread) > 4 * _CHUNK:
            self.backlog = self.unread[_CHUNK:] + self.backlog[self._backlog_start :]
            self._backlog_start = 0
            self.unread = self.unread[:_CHUNK]

    def draw_on_backlog(self) -> None:
        start = self._backlog_start
        self._backlog_start += _CHUNK
        self.unread += self.backlog[start : self._backlog_start]
        if self._backlog_start >= len(self.backlog):
            self.backlog, self._backlog_start = "", 0

    def drop_rest(self) -> None:
        """For when the output has ended."""
        self.unread = END
        self.backlog, self._backlog_start = "", 0

    def start_recording(self) -> None:
        """Keeps what is read from here on, in case it turns out to be ordinary text."""
        self._record = []

    def stop_recording(self) -> str:
        record, self._record = self._record, None
        return "".join(record or ())

    def rewind(self) -> None:
        """Makes all that was recorded unread again."""
        self.give_back(self.stop_recording())

    def attempt(self, reading: Reading[T]) -> Reading[T]:
        """Leaves everything unread unless `reading` finds something. It must not report what it reads."""
        outer, self._record = self._record, []
        found = yield from reading
        if not found:
            self.rewind()
        elif outer is not None:
            outer.append(self.stop_recording())
        self._record = outer
        return found

    def preview(self, reading: Reading[T]) -> Reading[T]:
        """Like `attempt`, but it always leaves everything unread."""
        outer, self._record = self._record, []
        found = yield from reading
        self.rewind()
        self._record = outer
        return found

    def rest(self) -> Reading[str]:
        """Waits for the output to end, and returns all that is unread. Nothing streams in the meantime."""
        pieces = []
        while not self.unread.endswith(END):
            pieces.append(self.unread + self.backlog[self._backlog_start :])
            self.unread, self.backlog, self._backlog_start = "", "", 0
            if pieces[-1].endswith(END):
                break
            yield
        text = "".join(pieces) + self.unread
        self.unread = ""
        self.give_back(text)
        return text

    def unopened(self, brackets: re.Pattern[str]) -> Reading[int]:
        """How many of the closings in the `rest` lack an opening there. The pattern's group `closing` tells which."""
        surplus = self._surpluses.get(brackets)
        if surplus is None or self.remaining > surplus.length:
            surplus = self._surpluses[brackets] = _Surplus(brackets, (yield from self.rest()))
        return surplus.within_last(self.remaining)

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

    def match(self, pattern: re.Pattern[str]) -> Reading[str]:
        """Reads what a pattern matches. It has to match every beginning of that too, and only a bounded length."""
        while True:
            found = pattern.match(self.unread.removesuffix(END))
            length = found.end() if found else 0
            if length < len(self.unread):
                return self.advance(length)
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
            self.bypass = (stop, sink) if self._record is None else None
            yield
            self.bypass = None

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
                self.bypass = (_STRING_STOP, sink) if scanner.is_in_plain_text and self._record is None else None
                yield
                self.bypass = None
            elif not (scanner.in_string and (yield from self.string_goes_on('"'))):
                return False

    def string_goes_on(self, quote: str) -> Reading[bool]:
        """At a mark inside a quoted string: whether it is part of the string. If so, it is now spelled out.

        A token that closes a call is, only if the string comes to a proper end after it.
        """
        if self.unread[0] == END:
            return False
        length = 1
        if self.unread[0] in self._call_closers:
            length = yield from self.preview(self._length_of_string(quote))
        pieces = []
        while length > len(self.unread):
            length -= len(self.unread)
            pieces.append(self.unread)
            self.unread = ""
            yield
        text = "".join(pieces) + self.unread[:length]
        self.unread = self.unread[length:]
        self.give_back(self.spelled(text))
        return bool(text)

    def _length_of_string(self, quote: str) -> Reading[int]:
        """Up to its closing quote, or 0 if what follows that shows it to be the opening of another."""
        pieces: list[str] = []
        while (found := (yield from self.until((quote, "\\\\", "\\" + quote[0]), pieces.append))) != quote:
            if found == END:
                return 0
            pieces.append(self.advance(len(found)))
        self.advance(len(quote))
        return sum(map(len, pieces)) if (yield from self.symbol(*",:)]}")) else 0


class _Surplus:
    """For each place in a text, how many of the closings after it lack an opening."""

    def __init__(self, brackets: re.Pattern[str], text: str) -> None:
        self.length = len(text)
        self._distances_from_end = [0]
        self._counts = [0]
        for found in reversed(list(brackets.finditer(text))):
            self._distances_from_end.append(len(text) - found.start())
            self._counts.append(max(0, self._counts[-1] + (1 if found["closing"] else -1)))

    def within_last(self, length: int) -> int:
        return self._counts[bisect.bisect_right(self._distances_from_end, length) - 1]


@functools.lru_cache(maxsize=256)
def _character_or_mark(characters: str) -> re.Pattern[str]:
    return re.compile(f"[{MARKS}{re.escape(characters)}]")
