"""Reads `<think>` reasoning, text and `<tool_call>` calls.

- A tag is a control token where the vocabulary has one for it, and ordinary text otherwise.
- As text, `<think>` counts only at the start of the output, and `<tool_call>` only outside reasoning.
- Blank space after a tag is framing. A `<tool_call>` that holds no call is text.
"""

from parsers.calls.json_call import read_json_calls
from parsers.conversation import Conversation
from parsers.events import Reasoning, Text
from parsers.format import Format
from parsers.reading.cursor import END, Reading, is_mark, mark
from parsers.reading.parser import TextParser
from parsers.template.dialect import CALL, END_CALL, END_THINK, THINK

_MARKS = {tag: mark(number) for number, tag in enumerate((THINK, END_THINK, CALL, END_CALL), start=1)}


class TemplateParser(TextParser):
    def __init__(self, model: Format, conversation: Conversation, is_thinking: bool) -> None:
        controls = model.vocabulary.controls
        super().__init__(model, conversation, {controls[tag]: _MARKS[tag] for tag in _MARKS if tag in controls})
        tags = (_MARKS[tag] if tag in controls else tag for tag in _MARKS)
        self._think, self._end_think, self._call, self._end_call = tags
        self._is_thinking = is_thinking
        self._parallel = conversation.tool_choice.parallel

    def read(self) -> Reading[None]:
        cursor = self.cursor
        self.channel = "reasoning" if self._is_thinking else "text"
        space = yield from cursor.space()
        if (yield from cursor.accept(self._think)) or self._is_thinking:
            space = yield from self._reasoning()
        calls: tuple[str, ...] = (self._call,) if self.tools else ()
        while True:
            if not (yield from cursor.upcoming(*calls)):
                self.say(space)
                yield from self.json_answer()
            tag = yield from self.prose(Text, calls)
            if tag == END:
                return
            cursor.advance(len(tag))
            space = ""
            if tag in calls:
                space = yield from self._tool_call()
                # A custom tool's open-ended grammar can't tell the end of its call from more of its text.
                calls = calls if self._parallel else ()
            elif tag == self._think:
                space = yield from self._reasoning()
            else:
                self.repair("stray_token")

    def _reasoning(self) -> Reading[str]:
        cursor = self.cursor
        self.channel = "reasoning"
        yield from cursor.space()
        while (tag := (yield from self.prose(Reasoning, (self._end_think,)))) != self._end_think:
            if tag == END or (tag == self._call and self.tools):
                self.repair("unclosed_reasoning")
                return ""
            cursor.advance(1)
            self.repair("stray_token")
        cursor.advance(len(tag))
        return (yield from self._indentation())

    def _tool_call(self) -> Reading[str]:
        cursor = self.cursor
        self.channel = "call"
        cursor.start_recording()
        if not (yield from read_json_calls(self, announced=True, raw_ending=f"}}\n{self._end_call}")):
            self.repair("not_a_call")
            self.say(("" if is_mark(self._call) else CALL) + cursor.stop_recording())
            return ""
        while (yield from cursor.symbol("}")):
            self.repair("extra_brace")
        yield from cursor.accept(self._end_call)
        return (yield from self._indentation())

    def _indentation(self) -> Reading[str]:
        """Skips the blank lines after a tag. What it returns belongs to the text, if text comes next."""
        self.channel = "framing"
        _, newline, indentation = (yield from self.cursor.space()).rpartition("\n")
        return indentation if newline and self.cursor.unread[0] != END else ""
