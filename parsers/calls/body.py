"""The body of a call is the part that holds its arguments. Each way to spell one is a `Body`."""

import difflib
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from parsers.calls.functions import ShownCall
from parsers.conversation import Conversation, Tool
from parsers.grammar.blocks import Block
from parsers.reading.cursor import END, MARKS, Cursor, Phrase, Reading
from parsers.reading.markers import Markers, split_form
from parsers.reading.parser import TextParser

SERIAL = "[A-Za-z0-9]{9}"
"""A call's id, as Mistral's models write it."""
_NAME_ENDS = ' \t\r\n<>"(){[],'
_PLAIN_TAG = re.compile(rf"[{MARKS}]?(?:</?[{MARKS}]?[\w :/-]{{0,40}}>?)?")


@dataclass(frozen=True)
class CallSite:
    """Where a parser stands when it comes to a body."""

    parser: TextParser
    markers: Markers
    name: str
    """Empty if the name is inside the body."""
    is_announced: bool
    """Whether a tag has said that this is a call. If not, it may still turn out to be text."""
    head: str
    """The form of what stood before the body."""
    closers: tuple[Phrase, ...]
    """What ends the call after the body, line by line."""
    endings: tuple[Phrase, ...]
    """The `closers`, and then the section's."""
    next_calls: tuple[Phrase, ...]
    """What another call may start with."""
    verbatim_ending: str
    """Exactly what a grammar puts after the body of a custom tool's call."""

    def pass_endings(self) -> Reading[bool]:
        """Reads those of the `endings` that come next, even misspelt. False if there were none."""
        cursor = self.parser.cursor
        has_passed = False
        for ending in self.endings:
            if (yield from cursor.skip(ending, or_cut_short=True)) or (
                yield from cursor.attempt(read_misspelt(cursor, ending))
            ):
                has_passed = True
                yield from cursor.space()
        return has_passed

    def is_between_calls(self) -> Reading[bool]:
        """Whether another call or the end of the output comes next."""
        cursor = self.parser.cursor
        return (yield from cursor.peek()) == END or bool((yield from cursor.first_ahead(self.next_calls)))


class Body(ABC):
    def strings(self) -> Iterator[str]:
        """All the fixed strings of the syntax."""
        return (value for value in vars(self).values() if isinstance(value, str))

    def needed_tokens(self) -> tuple[str, ...]:
        """The syntax is ambiguous unless these are control tokens."""
        return ()

    def string_closing(self) -> str:
        """What ends a string that is written without escapes. Empty if only the call's own closing does."""
        return ""

    @abstractmethod
    def read(self, site: CallSite) -> Reading[bool]:
        """Reports the call, with its arguments as JSON. False, with nothing reported, if there is none."""

    @abstractmethod
    def write(self, call: ShownCall) -> str: ...

    @abstractmethod
    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block: ...


@functools.lru_cache(maxsize=1024)
def resembles(written: str, tag: str, least_ratio: float) -> bool:
    """Whether one could be a misspelling of the other. An opening tag never resembles a closing one."""
    return ("</" in written) == ("</" in tag) and difflib.SequenceMatcher(None, written, tag).ratio() >= least_ratio


def read_misspelt(cursor: Cursor, tag: Phrase) -> Reading[bool]:
    """Reads what comes next if it is shaped like a tag, and says whether it is meant as this one."""
    if not tag or not tag[-1].endswith(">"):
        return False
    written = yield from cursor.match(_PLAIN_TAG)
    return written.endswith(">") and resembles(cursor.spelled(written), cursor.spelled("".join(tag)), 0.7)


def read_slots(parser: TextParser, markers: Markers, form: str) -> Reading[dict[str, str] | None]:
    """Reads a form from its first slot on. None as soon as the text departs from it."""
    cursor = parser.cursor
    slots: dict[str, str] = {}
    for slot, following in split_form(form)[1]:
        phrase = markers.phrase(following)
        pieces: list[str] = []
        if slot == "key":  # A key may hold nearly anything.
            yield from cursor.until_phrase((phrase, ("\n",), ("</",)), pieces.append)
        else:
            yield from cursor.space()
            yield from cursor.until_character(_NAME_ENDS, pieces.append)
        slots[slot] = "".join(pieces)
        is_half_written = parser.cut_off and cursor.unread[0] == END
        if is_half_written or not slots[slot]:
            return None
        if phrase:
            yield from cursor.space()
            if not (yield from cursor.skip(phrase)):
                return None
    return slots
