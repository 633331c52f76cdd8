"""Reads Llama's text and calls, in every call syntax, whichever the prompt asked for.

- JSON and Python calls count at the start of the output, after `<|python_tag|>` and after another call.
- `<function=name>` counts anywhere.
- Whatever else follows `<|python_tag|>` is code if `code_interpreter` is declared, and text if not.
- What starts like a call and turns out to be none is text, unchanged.
"""

import re

from parsers.conversation import Conversation
from parsers.events import Text
from parsers.format import Format
from parsers.llama.conventions import (
    CODE_TOOL,
    END_FUNCTION_TAG,
    FUNCTION_TAG,
    PYTHON_TAG,
    code_parameter,
    is_search,
    json_calls_need_tag,
)
from parsers.llama.python_call import read_python_arguments, read_python_list
from parsers.reading.cursor import END, Reading, mark
from parsers.reading.functions import dump
from parsers.reading.json_call import read_arguments, read_json_call
from parsers.reading.parser import TextParser

_PYTHON_MARK = mark(1)
_NAME = re.compile(r"[\w.:/-]*")


class LlamaParser(TextParser):
    def __init__(self, model: Format, conversation: Conversation) -> None:
        super().__init__(model, conversation, {model.vocabulary.control(PYTHON_TAG): _PYTHON_MARK})
        self._json_needs_tag = json_calls_need_tag(conversation)

    def read(self) -> Reading[None]:
        cursor, tagged = self.cursor, False
        while True:
            self.channel = "text"
            if self.tools:
                yield from self._calls(tagged)
            yield from self.json_answer()
            while (tag := (yield from self.prose(Text, (FUNCTION_TAG,) if self.tools else ()))) == FUNCTION_TAG:
                cursor.start_recording()
                if (yield from self._function_tag()):
                    yield from self._calls_after_call(tagged=False)
                else:
                    self.say(cursor.stop_recording())
            if tag == END:
                return
            cursor.advance(1)
            tagged = True

    def _calls(self, tagged: bool) -> Reading[None]:
        if (yield from self._call(tagged)):
            yield from self._calls_after_call(tagged)
        elif tagged and CODE_TOOL in self.tools and self.cursor.unread[0] not in (END, _PYTHON_MARK):
            yield from self._code()

    def _calls_after_call(self, tagged: bool) -> Reading[None]:
        while True:
            self.channel = "framing"
            yield from self.cursor.symbol(";", ",")
            yield from self.cursor.space()
            if not (yield from self._call(tagged)):
                return

    def _call(self, tagged: bool) -> Reading[bool]:
        """Reads one call or list of calls, or leaves everything unread."""
        cursor = self.cursor
        cursor.start_recording()
        yield from cursor.space()
        first = yield from cursor.peek()
        if first == "{" and (tagged or not self._json_needs_tag):
            announced = tagged and CODE_TOOL not in self.tools
            found = yield from read_json_call(self, announced, raw_ending="}" + END)
        elif first == "[":
            found = yield from read_python_list(self)
        elif first == "<":
            found = yield from self._function_tag()
        else:
            found = tagged and (yield from self._search())
        if not found:
            cursor.rewind()
        return found

    def _function_tag(self) -> Reading[bool]:
        cursor = self.cursor
        if not (yield from cursor.accept(FUNCTION_TAG)) or not (name := (yield from cursor.run(_NAME))):
            return False
        yield from cursor.accept(">", "=")
        yield from cursor.space()
        if not (yield from cursor.upcoming("{", END_FUNCTION_TAG)):
            return False
        if (yield from read_arguments(self, name, END_FUNCTION_TAG + END)):
            yield from cursor.symbol(">")
            yield from cursor.symbol(END_FUNCTION_TAG)
        return True

    def _search(self) -> Reading[bool]:
        openings = {f"{name}.call(": name for name, tool in self.tools.items() if is_search(tool)}
        opening = yield from self.cursor.accept(*openings)
        return opening is not None and (yield from read_python_arguments(self, openings[opening]))

    def _code(self) -> Reading[None]:
        cursor, tool = self.cursor, self.tools[CODE_TOOL]
        write = self.add_arguments if tool.raw else lambda code: self.add_arguments(dump(code)[1:-1])
        self.open_call(CODE_TOOL)
        self.add_arguments("" if tool.raw else f'{{{dump(code_parameter(tool))}: "')
        while (yield from cursor.until((), write)) != END:
            cursor.advance(1)
            self.repair("stray_token")
        if not self.cut_off:
            self.add_arguments("" if tool.raw else '"}')
            self.close_call()
