"""The base of a parser that is written as one generator over a `Cursor`.

`feed` decodes a token, adds its text to the cursor and resumes `read`, which runs until it needs more text. On its way
`read` reports what it finds through `say`, `think`, `open_call` and the like, and `feed` returns those events.

Most tokens are plain reasoning or text. While `read` waits in `prose`, `feed` reports such a token without resuming it.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

from parsers.conversation import Conversation
from parsers.events import Arguments, CallClosed, CallOpened, Event, Reasoning, Text
from parsers.format import Parser
from parsers.reading.cursor import END, Cursor, Phrase, Reading, Sink, is_mark
from parsers.tokens.vocabulary import Decoder, Vocabulary, token_ids


class Model(Protocol):
    """What a parser needs to know of its model."""

    vocabulary: Vocabulary
    stop_tokens: frozenset[int]


class TextParser(Parser):
    def __init__(self, model: Model, conversation: Conversation, marks: Mapping[int, str]) -> None:
        """`marks` has the control tokens that the format reads. Any other is dropped."""
        super().__init__()
        self.tools = {tool.qualified_name: tool for tool in conversation.callable_tools}
        self.constrained = conversation.is_constrained
        self.cut_off = False
        self._answers_in_json = conversation.output_format is not None
        self._marks = marks
        self._stop_tokens = model.stop_tokens
        # A grammar lets these tokens through as text, so under one they are read as text, unless they are markup.
        textlike_tokens = model.vocabulary.textlike_tokens if self.constrained else ()
        self._spellings = {token: model.vocabulary.control_names[token] for token in textlike_tokens}
        self.cursor = Cursor({marks[token]: text for token, text in self._spellings.items() if token in marks})
        self._decoder = Decoder(model.vocabulary)
        self._tokens = token_ids()
        self._events: list[Event] = []
        self._prose: type[Text | Reasoning] | None = None
        self._has_arguments = False
        self._is_raw_call = False
        self._reading = self.read()

    @abstractmethod
    def read(self) -> Reading[None]:
        """Reads the whole output, up to `END`."""

    def feed(self, token: int) -> Sequence[Event]:
        self._tokens.append(token)
        text = self._decoder.feed(token)
        if text is None:
            text = self._decoder.flush() + self._control_text(token)
        elif self._prose and text and "<" not in text and not self.cursor.unread:
            return (self._prose(text),)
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
        if token in self._spellings:
            return self._spellings[token]
        self.repair("stray_token")
        return ""

    def _resume(self, text: str) -> Sequence[Event]:
        self.cursor.unread += text
        next(self._reading, None)
        events, self._events = self._events, []
        return events

    def repair(self, kind: str) -> None:
        if not self.cut_off and kind not in self.repairs:
            self.repairs.append(kind)

    def drop_mark(self) -> str:
        """Reads a mark that makes no sense where it stands. Returns the text that it stands for, if any."""
        spelling = self.cursor.textlike_marks.get(self.cursor.advance(1), "")
        if not spelling:
            self.repair("stray_token")
        return spelling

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

    def json_answer(self) -> Reading[None]:
        """Reports an answer that was asked for as JSON, in whose strings no tag counts."""
        if self._answers_in_json and (yield from self.cursor.peek()) in '{["':
            self.channel = "text"
            yield from self.cursor.json_value(self.say)

    def say(self, text: str) -> None:
        if text:
            self._events.append(Text(text))

    def think(self, text: str) -> None:
        if text:
            self._events.append(Reasoning(text))

    def open_call(self, name: str) -> None:
        tool = self.tools.get(name)
        opened = CallOpened(tool.name, tool.namespace, tool.raw) if tool else CallOpened(name)
        self._events.append(opened)
        self._has_arguments = False
        self._is_raw_call = opened.raw
        self.cursor.stop_recording()
        self.channel = "call"

    def add_arguments(self, text: str) -> None:
        if text:
            self._has_arguments = True
            self._events.append(Arguments(text))

    def close_call(self, complete: bool = True) -> None:
        """A call that the token limit cut off stays open."""
        if not complete:
            if self.cut_off:
                self.cursor.unread = END  # What was held back is the start of some part of the call.
                return
            self.repair("unfinished_call")
        if not self._has_arguments and not self._is_raw_call:
            self._events.append(Arguments("{}"))
        self._events.append(CallClosed())
