"""The base of a parser that is written as one generator over a `Cursor`.

`feed` decodes a token, adds its text to the cursor and resumes `read`, which runs until it needs more text. On its way
`read` reports what it finds through `say`, `think`, `open_call` and the like, and `feed` returns those events.

Most tokens are plain reasoning or text. While `read` waits in `prose`, `feed` reports such a token without resuming it.
Most of the others are in the middle of a string argument, and `feed` hands those to the cursor's `bypass`.
"""

from abc import abstractmethod
from collections.abc import Container, Mapping, Sequence
from typing import Protocol

from parsers.conversation import Conversation
from parsers.events import Arguments, CallClosed, CallOpened, Event, Reasoning, Text
from parsers.format import Parser
from parsers.reading.cursor import END, Cursor, Phrase, Reading, Sink, T, is_mark
from parsers.reading.shown import Shown, leads_to_mention
from parsers.reading.unwrapper import Unwrapper
from parsers.tokens.vocabulary import Decoder, Vocabulary, token_ids


class Model(Protocol):
    """What a parser needs to know of its model."""

    vocabulary: Vocabulary
    stop_tokens: frozenset[int]


class TextParser(Parser):
    def __init__(
        self,
        model: Model,
        conversation: Conversation,
        marks: Mapping[int, str],
        call_closers: Container[str] = (),
        text_tokens: Container[int] = (),
    ) -> None:
        """`marks` has the control tokens that the format reads, and `call_closers` the marks that can end a call.

        Any other control token is text inside a call, after a space or an opening quote, or if it is among
        `text_tokens`. Elsewhere it is dropped.
        """
        super().__init__()
        vocabulary = model.vocabulary
        self.tools = {tool.qualified_name: tool for tool in conversation.callable_tools}
        self.constrained = conversation.is_constrained
        self.reads_quotes = not self.constrained
        """Whether a tag between quotes is text."""
        self.cut_off = False
        spellings = {mark: vocabulary.control_names[token] for token, mark in marks.items()}
        self.cursor = Cursor(spellings, () if self.constrained else call_closers)
        self.shown = Shown()
        self._answers_in_json = conversation.output_format is not None
        self._marks = marks
        self._text_tokens = text_tokens
        self._stop_tokens = model.stop_tokens
        self._vocabulary = vocabulary
        self._whole_texts = vocabulary.whole_texts
        self._decoder = Decoder(vocabulary)
        self._tokens = token_ids()
        self._events: list[Event] = []
        self._prose: type[Text | Reasoning] | None = None
        self._passing: type[Text | Reasoning] | None = None
        """The same as `_prose`, but only while nothing waits to be read or decoded."""
        self._note_shown = self.shown.pieces.append
        self._never_closing: set[Phrase] = set()
        self._is_in_call = False
        self._has_arguments = False
        self._is_raw_call = False
        self._unwrapper: Unwrapper | None = None
        self._reading = self.read()

    @abstractmethod
    def read(self) -> Reading[None]:
        """Reads the whole output, up to `END`."""

    def feed(self, token: int) -> Sequence[Event]:
        self._tokens.append(token)
        if self._passing and (text := self._whole_texts.get(token)) and "<" not in text:
            self._note_shown(text)
            return (self._passing(text),)
        text = self._decoder.feed(token)
        if text is None:
            text = self._decoder.flush() + self._control_text(token)
        elif text and not self._prose and (bypass := self.cursor.bypass) and not bypass[0].search(text):
            bypass[1](text)
            events, self._events = self._events, []
            return events
        return self._resume(text)

    def finish(self, cut_off: bool) -> Sequence[Event]:
        self.cut_off = cut_off
        return self._resume(self._decoder.flush() + END)

    def transcript(self) -> Sequence[int] | None:
        if self.cut_off or self.repairs:
            return None
        if not self._tokens or self._tokens[-1] not in self._stop_tokens:
            return None
        return self._tokens

    def _control_text(self, token: int) -> str:
        if token in self._stop_tokens:
            return ""
        if token in self._marks:
            return self._marks[token]
        vocabulary = self._vocabulary
        is_text_to_grammar = self.constrained and token in vocabulary.textlike_tokens
        is_text = self._is_in_call or is_text_to_grammar or token in self._text_tokens
        if token in vocabulary.control_names and (is_text or leads_to_mention(vocabulary.decode(self._tokens[-3:-1]))):
            return vocabulary.control_names[token]
        self.repair("stray_token")
        return ""

    def _resume(self, text: str) -> Sequence[Event]:
        cursor = self.cursor
        cursor.unread += text
        next(self._reading, None)
        while cursor.backlog:
            cursor.draw_on_backlog()
            next(self._reading, None)
        self._passing = self._prose if self._prose and not (cursor.unread or self._decoder.pending) else None
        events, self._events = self._events, []
        return events

    def repair(self, kind: str) -> None:
        if not self.cut_off and kind not in self.repairs:
            self.repairs.append(kind)

    def rehearse(self, reading: Reading[T]) -> Reading[T]:
        """What `reading` returns, with nothing reported or repaired. Only for when the output has ended."""
        events, repairs = self._events, self.repairs
        self._events, self.repairs = [], []
        found = yield from reading
        self._events, self.repairs = events, repairs
        return found

    def prose(self, kind: type[Text | Reasoning], tags: tuple[str, ...]) -> Reading[str]:
        """Reports text up to a mark or one of `tags`, and returns that, unread."""
        found = yield from self.cursor.until(tags, self._start_prose(kind, tags))
        self._prose = None
        return found

    def prose_until(self, kind: type[Text | Reasoning], phrases: tuple[Phrase, ...]) -> Reading[Phrase | None]:
        """Reports text up to one of `phrases`, and returns that, unread. None if some other mark came first."""
        first_words = tuple(phrase[0] for phrase in phrases)
        found = yield from self.cursor.until_phrase(phrases, self._start_prose(kind, first_words))
        self._prose = None
        return found

    def _start_prose(self, kind: type[Text | Reasoning], tags: tuple[str, ...]) -> Sink:
        if all(tag[0] == "<" or is_mark(tag[0]) for tag in tags):  # `feed` looks out for nothing else.
            self._prose = kind
        if kind is Text:
            self.channel = "text"
            return self.say
        self.channel = "reasoning"
        return self.think

    def enclosed(self, closing: Phrase) -> Reading[str]:
        """Reads all up to `closing`, and returns it spelled out. If that never comes, it reads nothing."""
        if not closing or closing in self._never_closing:
            return ""
        text = yield from self.cursor.attempt(self._up_to(closing))
        if not text:
            self._never_closing.add(closing)
        return self.cursor.spelled(text)

    def _up_to(self, closing: Phrase) -> Reading[str]:
        cursor = self.cursor
        passed = Shown()
        while True:
            found = yield from cursor.until_phrase((closing,), passed.add)
            if found and not (yield from self.is_quoted(closing, passed)):
                return "".join(passed.pieces)
            if cursor.unread[0] == END:
                return ""
            passed.add(cursor.advance(1))

    def is_quoted(self, tag: Phrase, before: Shown | None = None) -> Reading[bool]:
        """Whether the tag that comes next stands between two quotes of its own."""
        quote = (before or self.shown).opening_quote() if self.reads_quotes else ""
        if not quote:
            return False
        cursor = self.cursor
        length = yield from cursor.ahead(tag)
        while len(cursor.unread) <= length:
            yield
        return cursor.unread[length] == quote

    def json_answer(self) -> Reading[None]:
        """Reports an answer that was asked for as JSON, in whose strings no tag counts."""
        if self._answers_in_json and (yield from self.cursor.peek()) in '{["':
            self.channel = "text"
            yield from self.cursor.json_value(self.say)

    def say(self, text: str) -> None:
        if text:
            self._note_shown(text)
            self._events.append(Text(text))

    def think(self, text: str) -> None:
        if text:
            self._note_shown(text)
            self._events.append(Reasoning(text))

    def open_call(self, name: str) -> None:
        tool = self.tools.get(name)
        opened = CallOpened(tool.name, tool.namespace, tool.raw) if tool else CallOpened(name)
        self._events.append(opened)
        self._is_in_call = True
        self._has_arguments = False
        self._is_raw_call = opened.raw
        self._unwrapper = Unwrapper.of(tool)
        self.cursor.stop_recording()
        self.channel = "call"

    def add_arguments(self, text: str) -> None:
        if self._unwrapper and (text := self._unwrapper.add(text)):
            self._unwrapper = None
        if text:
            self._has_arguments = True
            self._events.append(Arguments(text))

    def close_call(self, complete: bool = True) -> None:
        """A call that the token limit cut off stays open."""
        self._is_in_call = False
        if unwrapper := self._unwrapper:
            self._unwrapper = None
            unwrapped = unwrapper.unwrapped()
            if unwrapped:
                self.repair("wrapped_arguments")
            self.add_arguments(unwrapped or unwrapper.held)
        if not complete:
            if self.cut_off:
                self.cursor.drop_rest()  # What was held back is the start of some part of the call.
                return
            self.repair("unfinished_call")
        if not self._has_arguments and not self._is_raw_call:
            self._events.append(Arguments("{}"))
        self._events.append(CallClosed())
