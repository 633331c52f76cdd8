"""The base of a parser that is written as one generator over a `Cursor`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from parsers.conversation import Conversation
from parsers.events import Arguments, CallClosed, CallOpened, Event, Reasoning, Text
from parsers.format import Format, Parser
from parsers.reading.cursor import END, Cursor, Reading
from parsers.tokens.vocabulary import Decoder, token_ids


class TextParser(Parser):
    def __init__(self, model: Format, conversation: Conversation, marks: Mapping[int, str]) -> None:
        """`marks` has the control tokens that the format reads. Any other is dropped."""
        super().__init__()
        self.cursor = Cursor()
        self.tools = {tool.qualified_name: tool for tool in conversation.callable_tools}
        self.constrained = conversation.is_constrained
        self._answers_in_json = conversation.output_format is not None
        self._marks = marks
        self._stop_tokens = model.stop_tokens
        self._decoder = Decoder(model.vocabulary)
        self._tokens = token_ids()
        self._events: list[Event] = []
        self._prose: type[Text | Reasoning] | None = None
        self._has_arguments = self._raw_call = self.cut_off = False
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
        ended = bool(self._tokens) and self._tokens[-1] in self._stop_tokens
        return self._tokens if ended and not self.cut_off and not self.repairs else None

    def _control_text(self, token: int) -> str:
        if token in self._stop_tokens:
            return ""
        if token not in self._marks:
            self.repair("stray_token")
        return self._marks.get(token, "")

    def _resume(self, text: str) -> Sequence[Event]:
        self.cursor.unread += text
        next(self._reading, None)
        events, self._events = self._events, []
        return events

    def repair(self, kind: str) -> None:
        if not self.cut_off and kind not in self.repairs:
            self.repairs.append(kind)

    def prose(self, kind: type[Text | Reasoning], tags: tuple[str, ...]) -> Reading[str]:
        """Reports text up to a mark or one of `tags`, which all start with `<`, and returns that, unread."""
        self.channel = "text" if kind is Text else "reasoning"
        self._prose = kind  # Lets `feed` answer for most tokens without resuming the generator.
        found = yield from self.cursor.until(tags, self.say if kind is Text else self.think)
        self._prose = None
        return found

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
        self._events.append(CallOpened(tool.name, tool.namespace, tool.raw) if tool else CallOpened(name))
        self._has_arguments, self._raw_call = False, bool(tool and tool.raw)
        self.cursor.stop_recording()
        self.channel = "call"

    def add_arguments(self, text: str) -> None:
        if text:
            self._has_arguments = True
            self._events.append(Arguments(text))

    def close_call(self, complete: bool = True) -> None:
        if not complete:
            if self.cut_off:
                return
            self.repair("unfinished_call")
        if not self._has_arguments and not self._raw_call:
            self._events.append(Arguments("{}"))
        self._events.append(CallClosed())
