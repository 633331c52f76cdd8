"""Reads Llama's text and calls, in every call syntax, whichever the prompt asked for.

The parser is a generator over a `Cursor`: each `yield from` waits until enough text has come. Where a call may start,
the cursor keeps what it reads, and gives it back if no call comes of it. The rules:

- JSON and Python calls count at the start of the output, after `<|python_tag|>` and after another call.
- `<function=name>` counts anywhere. Neither tag counts in quotes, or in Markdown code that closes.
- Whatever else follows `<|python_tag|>` is code if `code_interpreter` is declared, and text if not.
- What starts like a call and turns out to be none is text, unchanged.
"""

import re

from parsers.calls.functions import dump
from parsers.calls.json_call import read_arguments, read_json_calls
from parsers.calls.python_call import read_python_arguments, read_python_list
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
from parsers.reading.cursor import END, Reading, Sink, mark
from parsers.reading.parser import TextParser

_PYTHON_MARK = mark(1)
_NAME = re.compile(r"[\w.:/-]*")


class LlamaParser(TextParser):
    def __init__(self, model: Format, conversation: Conversation) -> None:
        super().__init__(model, conversation, {model.vocabulary.control(PYTHON_TAG): _PYTHON_MARK}, (_PYTHON_MARK,))
        self._json_needs_tag = json_calls_need_tag(conversation)

    def read(self) -> Reading[None]:
        tagged = False
        while True:
            self.channel = "text"
            if self.tools:
                yield from self._calls(tagged)
            yield from self.json_answer()
            if (yield from self._text_and_function_tags()) == END:
                return
            self.cursor.advance(1)  # Past `<|python_tag|>`, the only other mark.
            tagged = True

    def _text_and_function_tags(self) -> Reading[str]:
        """Reads up to the next mark, and returns that, unread."""
        tags = (FUNCTION_TAG,) if self.tools else ()
        while (found := (yield from self.prose(Text, tags))) != END:
            if example := (yield from self._example(found)):
                self.say(example)
                continue
            if found != FUNCTION_TAG:
                break
            self.cursor.start_recording()
            if (yield from self._function_tag()):
                self.shown.clear()
                yield from self._calls_after_call(tagged=False)
            else:
                self.say(self.cursor.stop_recording())
        return found

    def _example(self, tag: str) -> Reading[str]:
        """Reads the tag if it is in quotes, and the rest of the Markdown code if it is in that."""
        if (yield from self.is_quoted((tag,))):
            return self.cursor.spelled(self.cursor.advance(len(tag)))
        backticks = "" if self.constrained else self.shown.open_code()
        return (yield from self.enclosed((backticks,))) if backticks else ""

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
        if first == "{":
            found = yield from self._json_calls(tagged)
        elif first == "[":
            found = yield from self._list(tagged)
        elif first == "<":
            found = yield from self._function_tag()
        else:
            found = tagged and (yield from self._search())
        if not found:
            cursor.rewind()
        return found

    def _json_calls(self, tagged: bool) -> Reading[bool]:
        if self._json_needs_tag and not tagged:
            return False
        # After the tag, JSON that names no declared tool may also be code.
        announced = tagged and CODE_TOOL not in self.tools
        return (yield from read_json_calls(self, announced, raw_ending="}" + END))

    def _list(self, tagged: bool) -> Reading[bool]:
        """A Python list of calls, or else a JSON array of them."""
        self.cursor.rewind()
        for reading in read_python_list(self), self._json_calls(tagged):
            self.cursor.start_recording()
            yield from self.cursor.space()
            if (yield from reading):
                return True
            self.cursor.rewind()
        return False

    def _function_tag(self) -> Reading[bool]:
        cursor = self.cursor
        if not (yield from cursor.accept(FUNCTION_TAG)):
            return False
        name = yield from cursor.run(_NAME)
        if not name:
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
        if opening is None:
            return False
        return (yield from read_python_arguments(self, openings[opening]))

    def _code(self) -> Reading[None]:
        """Reports all the rest as a call. A function gets the code as a JSON string, and a custom tool gets it bare."""
        tool = self.tools[CODE_TOOL]
        self.open_call(CODE_TOOL)
        if tool.raw:
            yield from self._pass_on_rest(self.add_arguments)
        else:
            self.add_arguments(f'{{{dump(code_parameter(tool))}: "')
            yield from self._pass_on_rest(self._add_escaped)
            if not self.cut_off:
                self.add_arguments('"}')
        if not self.cut_off:
            self.close_call()

    def _pass_on_rest(self, sink: Sink) -> Reading[None]:
        while (yield from self.cursor.until((), sink)) != END:
            sink(self.cursor.spelled(self.cursor.advance(1)))

    def _add_escaped(self, code: str) -> None:
        self.add_arguments(dump(code)[1:-1])
