"""Reads a family's output: reasoning, text and calls, in whatever order they come.

The output is a run of *parts*. At the start of each, the parser looks for what opens reasoning, an answer or calls,
and otherwise reads text up to the next tag. `parsers.calls.reader` reads the calls. The rules:

- A tag is a control token where the vocabulary has one for it, and ordinary text otherwise.
- A tag means something only where the syntax has a place for it. Anywhere else it is text, and so is a tag in quotes.
- Reasoning opens only at the start of a part.
- A call inside reasoning, an answer's frame or Markdown code is real only if that never closes. From such a call on,
  nothing is reported until that is known.
- Blank lines after a tag are framing.

Under a grammar the parser has to agree with it on what is a call. So there a call is an example only if the code closes
right after it, and a quoted tag is text only if the grammar would have held all that follows it to the same rules.
"""

import re

from parsers.calls.reader import CallReader
from parsers.conversation import Conversation, Tool
from parsers.events import Reasoning, Text
from parsers.reading.cursor import END, Phrase, Reading, discard, has_mark
from parsers.reading.parser import TextParser
from parsers.reading.shown import ends_mention
from parsers.template.opening import Opening
from parsers.template.wire import Wire

_LINE_BREAKS = re.compile(r"\n{0,2}")


class TemplateParser(TextParser):
    def __init__(self, wire: Wire, conversation: Conversation, opening: Opening, reads_slips: bool = True) -> None:
        super().__init__(wire, conversation, wire.markers.marks, wire.call_closers, wire.vocabulary.unflagged_tokens)
        self._wire = wire
        self._opening = opening
        self._is_parallel = conversation.tool_choice.parallel
        self._keeps_space = conversation.text_format is not None
        has_free_answer = not (conversation.output_format or conversation.text_format)
        self.reads_quotes |= has_free_answer and conversation.reasoning_budget is None
        self._call_count = 0
        self._may_call = True
        self._is_reporting_call = True
        self._has_shown_call_tag = False
        self._readers = self._usable_readers(conversation, reads_slips)
        self._announcements = tuple(phrase for reader in self._readers for phrase in reader.announcements)
        untagged = [phrase for reader in self._readers for phrase in reader.untagged_openings]
        self._call_starts = tuple(dict.fromkeys([*self._announcements, *untagged]))

    def _usable_readers(self, conversation: Conversation, reads_slips: bool) -> list[CallReader]:
        if not self.tools:
            return []
        readers = self._wire.readers
        if conversation.output_format or conversation.text_format:  # The answer may look like a bare call.
            return [reader for reader in readers if not reader.syntax.is_bare]
        if reads_slips and not self.constrained:
            return readers + self._wire.slip_readers
        return readers

    def read(self) -> Reading[None]:
        space = yield from self._start()
        while (yield from self.cursor.peek()) != END:
            space = yield from self._part(space)
        self.say(space)

    def _start(self) -> Reading[str]:
        """Like the other parts, it returns the blank space after it that belongs to the text, if text comes next."""
        cursor, wire, opening = self.cursor, self._wire, self._opening
        if opening.is_answering:
            return (yield from self._text(is_framed=True))
        self.channel = "reasoning" if opening.is_thinking else "text"
        space = yield from cursor.space()
        if opening.has_thought:
            return space if self._keeps_space else space.rpartition("\n")[2]
        if (yield from cursor.skip(wire.thought_opening)) or opening.is_thinking:
            return (yield from self._reasoning())
        if wire.turn.closes_skipped_thought and (yield from cursor.skip(wire.thought_closing)):
            return (yield from self._space_after_thought())
        return space

    def _part(self, space: str) -> Reading[str]:
        cursor, wire = self.cursor, self._wire
        if (yield from self._skip_another_thoughts_opening()):
            return (yield from self._reasoning())
        for opening in wire.turn.answer.opening, wire.turn.preamble:
            if (yield from cursor.skip(wire.markers.phrase(opening))):
                self.in_preamble = opening == wire.turn.preamble
                return (yield from self._text(is_framed=True))
        if (yield from self._calls(may_be_bare=True)):
            return (yield from self._indentation())
        if framing := (yield from cursor.first_ahead(wire.framing)):
            yield from cursor.skip(framing)
            return (yield from self._indentation())
        if (yield from self._skip_unless_mentioned(wire.stray_closers)):
            self.repair("stray_token")
            return (yield from self._indentation())
        return (yield from self._text(is_framed=False, space=space))

    def _skip_another_thoughts_opening(self) -> Reading[bool]:
        wire = self._wire
        if wire.turn.between:
            return (yield from self.cursor.skip(wire.thought_opening))
        is_open_to_it = not self.constrained and (has_mark("".join(wire.thought_opening)) or not self.shown.pieces)
        return is_open_to_it and (yield from self._skip_unless_mentioned((wire.thought_opening,)))

    def _skip_unless_mentioned(self, tags: tuple[Phrase, ...]) -> Reading[bool]:
        for tag in tags:
            if (length := (yield from self.cursor.ahead(tag))) and not (yield from ends_mention(self.cursor, length)):
                self.cursor.advance(length)
                return True
        return False

    def _calls(self, may_be_bare: bool = False) -> Reading[bool]:
        for reader in self._readers:
            if (may_be_bare or not reader.syntax.is_bare) and (yield from reader.read(self)):
                return True
        return False

    def _text(self, is_framed: bool, space: str = "") -> Reading[str]:
        cursor, wire = self.cursor, self._wire
        self.shown.clear()
        self.say(space)
        yield from self.json_answer()
        is_for_the_user = is_framed and bool(wire.turn.between)  # A call would be a message of its own.
        call_starts = () if is_for_the_user else self._call_starts
        tags = (*call_starts, *wire.text_ends, *wire.call_endings)
        while True:
            tag = yield from self.prose_until(Text, tags)
            if cursor.unread[0] == END:
                return ""
            if tag in wire.text_ends:
                if not (yield from self.is_quoted(tag)):
                    return ""
            elif tag in call_starts:
                if (yield from self._passes_example(is_framed)):
                    continue
                if (yield from self._calls()):
                    return (yield from self._indentation())
                self._note_idle_call_tag(tag)
            elif tag and (yield from cursor.attempt(self._last_closers())):
                self.repair("stray_token")
                return ""
            self.say(cursor.spelled(cursor.advance(1)))

    def _passes_example(self, is_framed: bool) -> Reading[bool]:
        """At the start of a call: if it is inside code or a frame which closes, reports all up to there as text."""
        wire, backticks = self._wire, self.shown.open_code()
        closing: Phrase = ()
        if not self.constrained:
            closing = (backticks,) if backticks else wire.answer_closing if is_framed else ()
        elif backticks and wire.example_ending:
            closing = (*wire.example_ending, backticks)
        example = yield from self.enclosed(closing)
        self.say(example)
        self._has_shown_call_tag |= bool(example)
        return bool(example)

    def _note_idle_call_tag(self, tag: Phrase) -> None:
        self._has_shown_call_tag = True
        is_in_sentence = self.shown.last_character == " " or self.shown.opening_quote()
        if tag in self._announcements and not is_in_sentence:
            self.repair("not_a_call")

    def _last_closers(self) -> Reading[bool]:
        """Reads closing tags that end the output, and that belong neither to a sentence nor to an example."""
        if not self.tools or self._has_shown_call_tag or self.shown.last_character == " ":
            return False
        for closer in self._wire.call_endings:
            yield from self.cursor.skip(closer)
            yield from self.cursor.space()
        return self.cursor.unread[0] == END

    def _reasoning(self) -> Reading[str]:
        cursor, wire = self.cursor, self._wire
        self.channel = "reasoning"
        self.shown.clear()
        yield from cursor.space()
        doubtful_ends = () if wire.turn.between else (*self._announcements, *wire.phrases([wire.turn.answer.opening]))
        while True:
            tag = yield from self.prose_until(Reasoning, (*wire.thought_ends, *doubtful_ends))
            if cursor.unread[0] == END:
                break
            if tag in wire.thought_ends:
                if not (yield from self.is_quoted(tag)):
                    break
            elif tag and not (yield from ends_mention(cursor, (yield from cursor.ahead(tag)))):
                draft = yield from self.enclosed(wire.thought_closing)
                self.think(draft or (yield from self._rest_of_unclosed_thought(doubtful_ends)))
                break
            self.think(cursor.spelled(cursor.advance(1)))
        if (yield from cursor.skip(wire.thought_closing)):
            return (yield from self._space_after_thought())
        if wire.thought_closing or cursor.unread[0] == END:
            self.repair("unclosed_reasoning")
        self.channel = "framing"
        return ""

    def _rest_of_unclosed_thought(self, ends: tuple[Phrase, ...]) -> Reading[str]:
        """Reads up to the calls with which the model went on. A thought that was cut off might yet have closed."""
        cursor = self.cursor
        rest = yield from cursor.rest()
        length_after = len(END)
        if not self.cut_off:
            calls_before = self._call_count, self._may_call
            length_after = yield from self.rehearse(self._length_from_last_calls(ends))
            self._call_count, self._may_call = calls_before
        cursor.drop_rest()
        cursor.give_back(rest[-length_after : -len(END)])
        return cursor.spelled(rest[:-length_after])

    def _length_from_last_calls(self, ends: tuple[Phrase, ...]) -> Reading[int]:
        """Calls that more reasoning and other calls have followed were drafts."""
        cursor = self.cursor
        length = len(END)
        follows_call = False
        while (yield from cursor.peek()) != END:
            length_here, count = cursor.remaining, self._call_count
            if (yield from cursor.ahead(self._wire.answer_opening)):
                return length_here if length == len(END) else length
            if (yield from self._calls()) and self._call_count > count:
                length = length if follows_call else length_here
                follows_call = True
                yield from cursor.space()
            elif cursor.unread[:1] != END:
                follows_call = False
                cursor.advance(1)
                yield from cursor.until_phrase(ends, discard)
        return length

    def _space_after_thought(self) -> Reading[str]:
        if not self._keeps_space:
            return (yield from self._indentation())
        # Any other blank space is part of what the request's own grammar has matched.
        self.channel = "framing"
        if self._wire.thought.closing.endswith("\n"):
            yield from self.cursor.match(_LINE_BREAKS)
        return (yield from self.cursor.space())

    def _indentation(self) -> Reading[str]:
        """Skips the blank lines after a tag."""
        self.channel = "framing"
        _, line_break, indentation = (yield from self.cursor.space()).rpartition("\n")
        if not line_break or self.cursor.unread[0] == END:
            return ""
        return indentation

    def open_call(self, name: str) -> None:
        """Even under a grammar a call can follow where none may: a custom tool's grammar can take it for more of its
        own text. Nothing has checked such a call, so it is not reported."""
        self._call_count += 1
        self._is_reporting_call = self._may_call
        if not self._is_reporting_call:
            self.cursor.stop_recording()
            self.repair("extra_call")
            return
        self._may_call = self._is_parallel and not self._has_to_be_last(self.tools.get(name))
        super().open_call(name)

    def _has_to_be_last(self, tool: Tool | None) -> bool:
        return tool is not None and self._wire.family.calls[0].has_to_be_last(tool, self._wire.markers)

    def add_arguments(self, text: str) -> None:
        if self._is_reporting_call:
            super().add_arguments(text)

    def close_call(self, complete: bool = True) -> None:
        if self._is_reporting_call:
            super().close_call(complete)
