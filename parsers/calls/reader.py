"""Reads the calls of a `CallSyntax`, and the ways in which models get it wrong.

- A call that a tag has announced may name any tool, so that the agent can answer it with an error.
- Models sometimes leave that tag out. What is left counts as a call if it names a declared tool. Not so under a
  grammar, which has no hold on the arguments of such a call.
- A tag after which a sentence goes on announces nothing.
- Blank space around tags is free, any closing tag may be missing, and a section's tags may be misspelt.
"""

import json
import re

from parsers.calls.body import CallSite, read_misspelt, read_slots
from parsers.calls.expected import Expected
from parsers.calls.syntax import CallSyntax
from parsers.conversation import Tool
from parsers.reading.cursor import END, Reading, has_mark
from parsers.reading.markers import Markers
from parsers.reading.parser import TextParser
from parsers.reading.shown import ends_mention

_LONGEST_REWIND = 1000


class CallReader:
    def __init__(self, syntax: CallSyntax, markers: Markers) -> None:
        self.syntax = syntax
        self._markers = markers
        self._header_opening = markers.phrase(syntax.header.partition("{name}")[0])
        self._section_opening = markers.phrase(syntax.section_opening)
        self._section_closing = markers.phrase(syntax.section_closing)
        self._call_opening = markers.phrase(syntax.call_opening)
        self._closers = tuple(filter(None, map(markers.phrase, syntax.tail.split("\n"))))
        self._verbatim_ending = markers.marked(syntax.tail) or markers.marked(syntax.section_closing) + END
        self._call_announces = has_mark("".join(self._call_opening)) or not (syntax.section_opening or syntax.is_bare)

        openings = [markers.phrase(syntax.announcement), self._call_opening if self._call_announces else ()]
        self.announcements = tuple(filter(None, openings))
        """What says that a call starts, wherever it stands."""
        self._untagged_opening = self._call_opening[1:] if not syntax.section_opening else self._call_opening
        is_tag_like = bool(self._untagged_opening) and self._untagged_opening[0].startswith("<")
        self.untagged_openings = [self._untagged_opening] if is_tag_like else []
        """What may start a call in the middle of text, although its announcement is missing."""
        if len(self._section_opening) > 1 and self._call_announces:  # The section's tag is a token and a word.
            self.untagged_openings.append(self._section_opening[:-1])
        self.endings = tuple(filter(None, (*self._closers, self._section_closing)))
        """All the tags that may close a call."""
        self._next_calls = tuple(filter(None, (*openings, self._call_opening, markers.phrase(syntax.separator))))

    def read(self, parser: TextParser) -> Reading[bool]:
        """Reads a section, or a call that stands by itself. False, with everything left unread, if there is none."""
        cursor = parser.cursor
        cursor.start_recording()
        has_header = yield from self._header(parser)
        if not has_header:
            cursor.rewind()
            cursor.start_recording()
        is_mentioned = yield from self._is_mentioned(parser)
        in_section = yield from cursor.skip(self._section_opening)
        if not (in_section or parser.constrained) and (yield from cursor.attempt(self._misspelt_opening(parser))):
            parser.repair("misspelt_section")
            in_section = True
        is_announced = has_header or (in_section and not self.syntax.is_bare and not is_mentioned)
        if in_section and is_announced and (yield from self._closes_section(parser)):
            cursor.stop_recording()
            parser.repair("empty_section")
            return True
        needs_section = bool(self._section_opening) and not self._call_opening
        if (needs_section and not in_section) or not (yield from self._call(parser, is_announced, is_mentioned)):
            return self._give_back(parser)
        if self._section_opening and not in_section:
            parser.repair("missing_opener")
        if in_section:
            yield from self._rest_of_section(parser, is_announced)
        return True

    def _is_mentioned(self, parser: TextParser) -> Reading[bool]:
        for announcement in self.announcements:
            if length := (yield from parser.cursor.ahead(announcement)):
                return (yield from ends_mention(parser.cursor, length))
        return False

    def _misspelt_opening(self, parser: TextParser) -> Reading[bool]:
        if not self._call_opening or not (yield from read_misspelt(parser.cursor, self._section_opening)):
            return False
        yield from parser.cursor.space()
        return bool((yield from parser.cursor.ahead(self._call_opening)))

    def _give_back(self, parser: TextParser) -> bool:
        """Reading much text a second time could take quadratic time, so that is reported as it is."""
        text = parser.cursor.stop_recording()
        if len(text) <= _LONGEST_REWIND:
            parser.cursor.give_back(text)
            return False
        parser.say(parser.cursor.spelled(text))
        return True

    def _header(self, parser: TextParser) -> Reading[bool]:
        if not self.syntax.header:
            return False
        if self._header_opening and not (yield from parser.cursor.skip(self._header_opening)):
            return False
        if (yield from read_slots(parser, self._markers, self.syntax.header)) is None:
            return False
        yield from parser.cursor.space()
        return True

    def _rest_of_section(self, parser: TextParser, is_announced: bool) -> Reading[None]:
        cursor = parser.cursor
        separator = () if self.syntax.header else self._markers.phrase(self.syntax.separator)
        while True:
            yield from cursor.space()
            yield from cursor.skip(separator)
            if (yield from self._closes_section(parser)):
                return
            cursor.start_recording()
            if not (yield from self._call(parser, is_announced)):
                self._give_back(parser)
                return

    def _closes_section(self, parser: TextParser) -> Reading[bool]:
        cursor = parser.cursor
        yield from cursor.space()
        if (yield from cursor.skip(self._section_closing, or_cut_short=True)):
            return True
        is_misspelt = yield from cursor.attempt(read_misspelt(cursor, self._section_closing))
        if is_misspelt:
            parser.repair("misspelt_section")
        return is_misspelt

    def _call(self, parser: TextParser, is_announced: bool, is_mentioned: bool = False) -> Reading[bool]:
        cursor = parser.cursor
        lacks_tag = False
        if (yield from cursor.skip(self._call_opening)):
            is_announced = is_announced or (self._call_announces and not is_mentioned)
        elif self._call_opening:
            lacks_tag = yield from cursor.skip(self._untagged_opening)
            if not lacks_tag:
                return False
        if parser.constrained and not is_announced and not self.syntax.is_bare:
            return False
        if is_announced:
            parser.channel = "call"
        slots = yield from read_slots(parser, self._markers, self.syntax.head)
        if slots is None:
            return False
        if is_announced and not parser.constrained and (yield from ends_mention(cursor)):
            is_announced = False
        name = slots.get("name", "")
        if "id" in slots:
            name = yield from self._name_beside_id(parser, name, slots["id"])
        if name and name not in parser.tools and not (is_announced and re.search(r"\w", name)):
            return False
        site = CallSite(
            parser,
            self._markers,
            name,
            is_announced,
            head=self.syntax.head,
            closers=self._closers,
            endings=self.endings,
            next_calls=self._next_calls,
            verbatim_ending=self._verbatim_ending,
        )
        if not (yield from self.syntax.body.read(site)):
            return False
        if lacks_tag:
            parser.repair("missing_opener")
        for closer in self._closers:
            yield from cursor.space()
            if not (yield from cursor.skip(closer, or_cut_short=True)) and not (
                yield from cursor.first_ahead(self.endings)
            ):
                yield from cursor.attempt(read_misspelt(cursor, closer))
        return True

    def _name_beside_id(self, parser: TextParser, name: str, call_id: str) -> Reading[str]:
        """Kimi has the name only inside the id, as in `functions.find:3`, and garbles ids in several ways."""
        if not re.fullmatch(self.syntax.id_pattern, call_id):
            parser.repair("odd_call_id")
        if name:
            return name
        uncounted = re.sub(r"[:_]\d+$", "", call_id)
        unprefixed = re.sub(r"^functions[._]", "", uncounted)
        for candidate in unprefixed, uncounted, call_id.removeprefix("functions."):
            if candidate in parser.tools:
                return candidate
        if re.fullmatch(self.syntax.id_pattern, call_id):
            return unprefixed
        return (yield from _name_by_arguments(parser)) or unprefixed or call_id


def _name_by_arguments(parser: TextParser) -> Reading[str | None]:
    """The one tool that takes the arguments which come next. They are left unread."""
    cursor = parser.cursor
    pieces: list[str] = []
    yield from cursor.space()
    if (yield from cursor.peek()) == "{":
        yield from cursor.json_value(pieces.append)
    text = "".join(pieces)
    cursor.give_back(text)
    try:
        keys = set(json.loads(text))
    except (ValueError, RecursionError):
        return None
    fitting = [name for name, tool in parser.tools.items() if _takes(tool, keys)]
    return fitting[0] if len(fitting) == 1 else None


def _takes(tool: Tool, keys: set[str]) -> bool:
    names = {"input"} if tool.raw else Expected(tool.parameters or {}).property_names()
    return keys <= names and bool(keys) == bool(names)
