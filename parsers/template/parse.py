"""Reads a family's output: reasoning, text and calls, in whatever order they come.

The output is a run of *parts*. At the start of each, the parser looks for what opens reasoning, an answer or calls,
and otherwise reads text up to the next tag. `parsers.calls.reader` reads the calls. The rules:

- A tag is a control token where the vocabulary has one for it, and ordinary text otherwise.
- As text, the tag that opens reasoning counts only at the start of the output, and a call's only outside reasoning.
- A call's control token ends reasoning that the model forgot to close.
- Blank lines after a tag are framing. A tag that announces a call and holds none is text.
"""

from parsers.calls.reader import CallReader
from parsers.conversation import Conversation
from parsers.events import Reasoning, Text
from parsers.reading.cursor import END, Phrase, Reading, has_mark, is_mark
from parsers.reading.parser import TextParser
from parsers.template.opening import Opening
from parsers.template.wire import Wire


class TemplateParser(TextParser):
    def __init__(self, wire: Wire, conversation: Conversation, opening: Opening, reads_slips: bool = True) -> None:
        super().__init__(wire, conversation, wire.markers.marks)
        self._wire = wire
        self._opening = opening
        self._may_call_again = conversation.tool_choice.parallel
        self._call_count = 0
        self._thought_opening = wire.markers.phrase(wire.thought.opening)
        self._thought_closing = wire.markers.phrase(wire.thought.closing)
        self._readers = self._usable_readers(conversation, reads_slips)
        self._announcements = tuple(phrase for reader in self._readers for phrase in reader.announcements)
        self._stray_closers = tuple(phrase for reader in wire.readers for phrase in reader.stray_closers)
        self._text_ends = self._tags_that_end_text()

    def _usable_readers(self, conversation: Conversation, reads_slips: bool) -> list[CallReader]:
        if not self.tools:
            return []
        readers = self._wire.readers
        if conversation.output_format or conversation.text_format:  # The answer may look like a bare call.
            return [reader for reader in readers if not reader.syntax.is_bare]
        if reads_slips and not self.constrained:
            return readers + self._wire.slip_readers
        return readers

    def _tags_that_end_text(self) -> tuple[Phrase, ...]:
        """Any mark ends text too, so only those that start with ordinary text are listed."""
        untagged = [phrase for reader in self._readers for phrase in reader.untagged_openings]
        closers = [phrase for phrase in self._stray_closers if phrase[0].startswith("<")]
        phrases = dict.fromkeys([*self._announcements, *untagged, *closers])
        return tuple(phrase for phrase in phrases if not is_mark(phrase[0]))

    def read(self) -> Reading[None]:
        space = yield from self._start()
        while (yield from self.cursor.peek()) != END:
            space = yield from self._part(space)
        self.say(space)

    def _start(self) -> Reading[str]:
        """Like the other parts, it returns the blank space after it that belongs to the text, if text comes next."""
        cursor, opening = self.cursor, self._opening
        if opening.is_answering:
            return (yield from self._text())
        self.channel = "reasoning" if opening.is_thinking else "text"
        space = yield from cursor.space()
        if (yield from cursor.skip(self._thought_opening)) or opening.is_thinking:
            return (yield from self._reasoning())
        if self._wire.turn.closes_skipped_thought and (yield from cursor.skip(self._thought_closing)):
            return (yield from self._indentation())
        return space.rpartition("\n")[2] if opening.has_thought else space

    def _part(self, space: str) -> Reading[str]:
        cursor, wire = self.cursor, self._wire
        if has_mark("".join(self._thought_opening)) and (yield from cursor.skip(self._thought_opening)):
            return (yield from self._reasoning())
        for opening in wire.turn.answer.opening, wire.turn.preamble:
            if (yield from cursor.skip(wire.markers.phrase(opening))):
                self.in_preamble = opening == wire.turn.preamble
                return (yield from self._text())
        for reader in self._readers:
            if (yield from reader.read(self)):
                return (yield from self._indentation())
        if framing := (yield from cursor.first_ahead(wire.framing + self._stray_closers)):
            yield from cursor.skip(framing)
            if framing not in wire.framing:
                self.repair("stray_token")
            return (yield from self._indentation())
        self.say(space)
        yield from self._pass_unusable_tag()
        return (yield from self._text())

    def _pass_unusable_tag(self) -> Reading[None]:
        """Moves past the start of a tag that has opened nothing, so that it doesn't end the text again."""
        cursor = self.cursor
        first = yield from cursor.peek()
        if (yield from cursor.first_ahead(self._announcements)):
            self.repair("not_a_call")
        elif is_mark(first):
            self.repair("stray_token")
        if is_mark(first) and first != END:
            cursor.advance(1)
        elif (yield from cursor.first_ahead(self._text_ends)):
            self.say(cursor.advance(1))

    def _text(self) -> Reading[str]:
        yield from self.json_answer()
        yield from self.prose_until(Text, self._text_ends)
        return ""

    def _reasoning(self) -> Reading[str]:
        cursor, turn = self.cursor, self._wire.turn
        self.channel = "reasoning"
        yield from cursor.space()
        openings = (*self._announcements, *self._wire.phrases([turn.answer.opening]))
        ends = [phrase for phrase in openings if has_mark("".join(phrase)) and not turn.between]
        if self._thought_closing:
            ends.append(self._thought_closing)
        while not (yield from self.prose_until(Reasoning, tuple(ends))):
            if cursor.unread[0] == END or turn.between:  # Where reasoning is a message, any mark ends it.
                break
            self.think(self.drop_mark())
        if (yield from cursor.skip(self._thought_closing)):
            return (yield from self._indentation())
        if self._thought_closing or cursor.unread[0] == END:
            self.repair("unclosed_reasoning")
        self.channel = "framing"
        return ""

    def _indentation(self) -> Reading[str]:
        """Skips the blank lines after a tag."""
        self.channel = "framing"
        _, line_break, indentation = (yield from self.cursor.space()).rpartition("\n")
        if not line_break or self.cursor.unread[0] == END:
            return ""
        return indentation

    def open_call(self, name: str) -> None:
        """A custom tool's open-ended grammar can't tell the end of its call from more of its text, so even under a
        grammar a second call can follow where one was asked for. It is not reported."""
        self._call_count += 1
        if self._is_reporting_calls:
            super().open_call(name)
        else:
            self.cursor.stop_recording()
            self.repair("extra_call")

    def add_arguments(self, text: str) -> None:
        if self._is_reporting_calls:
            super().add_arguments(text)

    def close_call(self, complete: bool = True) -> None:
        if self._is_reporting_calls:
            super().close_call(complete)

    @property
    def _is_reporting_calls(self) -> bool:
        return self._may_call_again or self._call_count <= 1
