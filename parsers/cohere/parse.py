"""Command output is a run of sections (reasoning, text, action), each between its own two control tokens.

- A section's opening token closes any section that is open. Another section's closing token is dropped.
- A token in quotes is text. So is an action in reasoning or in Markdown code, unless that never closes.
- Text outside any section is the answer, unless it is only whitespace.
- An action is text when no tool may be called.
- Citation tags are markup only where the prompt has something to cite, and never in a JSON answer.
"""

from collections.abc import Sequence

from parsers.cohere.action import END_ACTION, ActionReader
from parsers.cohere.citations import CitationFilter
from parsers.cohere.dialect import Tokens
from parsers.cohere.numbering import Numbering
from parsers.conversation import Conversation
from parsers.events import Event, Reasoning, Text
from parsers.format import Format
from parsers.reading.cursor import END, Reading, is_mark, mark
from parsers.reading.parser import TextParser
from parsers.tokens.vocabulary import token_ids

THINKING, END_THINKING, TEXT, END_TEXT, ACTION = map(mark, range(1, 6))


class CommandParser(TextParser):
    def __init__(self, model: Format, conversation: Conversation, tokens: Tokens) -> None:
        marks = {
            tokens.start_thinking: THINKING,
            tokens.end_thinking: END_THINKING,
            tokens.start_text: TEXT,
            tokens.end_text: END_TEXT,
            tokens.start_action: ACTION,
            tokens.end_action: END_ACTION,
        }
        super().__init__(model, conversation, marks, call_closers=marks.values())
        numbering = Numbering(conversation, tokens)
        self._starts_thinking = tokens.dialect.starts_thinking(conversation)
        self._end_of_turn = tokens.end_of_turn
        self._citations: CitationFilter | None = None
        has_calls_or_documents = numbering.next_call > 0
        if conversation.tools or has_calls_or_documents:
            kinds = (Reasoning,) if conversation.output_format else (Reasoning, Text)
            self._citations = CitationFilter(numbering, kinds, self.repair)

    def feed(self, token: int) -> Sequence[Event]:
        events = super().feed(token)
        return self._citations.apply(events) if self._citations else events

    def finish(self, cut_off: bool) -> Sequence[Event]:
        events = super().finish(cut_off)
        if not self._citations:
            return events
        return [*self._citations.apply(events), *self._citations.flush()]

    def transcript(self) -> Sequence[int] | None:
        generated = super().transcript()
        if not generated:
            return None
        return token_ids([*generated[:-1], self._end_of_turn])  # Any stop token may have ended it.

    def read(self) -> Reading[None]:
        cursor = self.cursor
        if self._starts_thinking:
            yield from self._section(Reasoning, END_THINKING)
        while True:
            self.channel = "framing"
            blank = yield from cursor.space()
            if not is_mark(cursor.unread[0]):
                cursor.give_back(blank)
                yield from self._section(Text, END_TEXT)
            elif cursor.unread[0] == END:
                return
            else:
                yield from self._after_mark(cursor.advance(1))

    def _after_mark(self, opener: str) -> Reading[None]:
        yield from self.cursor.peek()  # Waits for the next token, so that the opening one counts as framing.
        if opener == THINKING:
            yield from self._section(Reasoning, END_THINKING)
        elif opener == TEXT:
            yield from self._section(Text, END_TEXT)
        elif opener != ACTION:
            self.repair("stray_token")
        elif self.tools:
            self.channel = "call"
            yield from ActionReader(self).read()
            if not (yield from self.cursor.accept(END_ACTION)) and not self.constrained:
                self.repair("unclosed_section")
        else:
            self.repair("malformed_action")
            yield from self._section(Text, END_ACTION)

    def _section(self, kind: type[Text | Reasoning], closer: str) -> Reading[None]:
        if kind is Text:
            yield from self.json_answer()
        report = self.say if kind is Text else self.think
        self.shown.clear()
        while (found := (yield from self.prose(kind, ()))) != END:
            if (yield from self.is_quoted((found,))):
                report(self.cursor.spelled(self.cursor.advance(1)))
            elif found == ACTION and (example := (yield from self._example(kind))):
                report(example)
            elif found in (THINKING, TEXT, ACTION):
                break
            elif self.cursor.advance(1) == closer:
                return
            else:
                self.repair("stray_token")
        if kind is Reasoning:  # Text that is never closed is too common to count as a repair.
            self.repair("unclosed_section")

    def _example(self, kind: type[Text | Reasoning]) -> Reading[str]:
        """At an action. If the thought or the Markdown code that holds it closes, reads up to there."""
        if kind is Text:
            backticks = self.shown.open_code()
            return (yield from self.enclosed((backticks,))) if backticks else ""
        draft = yield from self.enclosed((END_THINKING,))
        if self.cut_off and not draft:  # The thought might yet have closed.
            draft = self.cursor.spelled((yield from self.cursor.rest()).removesuffix(END))
            self.cursor.drop_rest()
        return draft
