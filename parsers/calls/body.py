"""The body of a call is the part that holds its arguments. Each way to spell one is a `Body`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from parsers.calls.functions import ShownCall
from parsers.conversation import Conversation, Tool
from parsers.grammar.blocks import Block
from parsers.reading.cursor import END, Phrase, Reading
from parsers.reading.markers import Markers, split_form
from parsers.reading.parser import TextParser

SERIAL = "[A-Za-z0-9]{9}"
"""A call's id, as Mistral's models write it."""
_NAME_ENDS = ' \t\r\n<>"(){[],'


@dataclass(frozen=True)
class CallSite:
    """Where a parser stands when it comes to a body."""

    parser: TextParser
    markers: Markers
    name: str
    """Empty if the name is inside the body."""
    is_announced: bool
    """Whether a tag has said that this is a call. If not, it may still turn out to be text."""
    closers: tuple[Phrase, ...]
    """What ends the call after the body, line by line."""
    verbatim_ending: str
    """Exactly what a grammar puts after the body of a custom tool's call."""


class Body(ABC):
    def strings(self) -> Iterator[str]:
        """All the fixed strings of the syntax."""
        return (value for value in vars(self).values() if isinstance(value, str))

    def needed_tokens(self) -> tuple[str, ...]:
        """The syntax is ambiguous unless these are control tokens."""
        return ()

    @abstractmethod
    def read(self, site: CallSite) -> Reading[bool]:
        """Reports the call, with its arguments as JSON. False, with nothing reported, if there is none."""

    @abstractmethod
    def write(self, call: ShownCall) -> str: ...

    @abstractmethod
    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block: ...


def read_slots(parser: TextParser, markers: Markers, form: str) -> Reading[dict[str, str] | None]:
    """Reads a form from its first slot on. None as soon as the text departs from it."""
    cursor = parser.cursor
    slots: dict[str, str] = {}
    for slot, following in split_form(form)[1]:
        phrase = markers.phrase(following)
        pieces: list[str] = []
        if slot == "key":  # A key may hold nearly anything.
            yield from cursor.until_phrase((phrase, ("\n",)), pieces.append)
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
