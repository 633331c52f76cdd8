"""Reads `[move(dx=-2), say(text="hi")]` and `brave_search.call(query="x")` as calls with JSON arguments."""

import re

from parsers.calls.expected import Expected
from parsers.calls.json_call import read_verbatim
from parsers.calls.python_literal import read_literal, read_quoted
from parsers.conversation import Tool
from parsers.reading.cursor import END, Reading, Sink
from parsers.reading.parser import TextParser

RAW_KEYWORD = 'input="'
_KEYWORD = re.compile(r"[\w-]*")
_LONGEST_HOLD = 200


class _HeldCall:
    """A call counts once it closes, or once its arguments are too long for prose. From then on they stream."""

    def __init__(self, parser: TextParser, name: str) -> None:
        self._parser, self._name = parser, name
        self._held = ""
        self.is_open = False

    def add(self, text: str) -> None:
        if self.is_open:
            self._parser.add_arguments(text)
            return
        self._held += text
        if len(self._held) > _LONGEST_HOLD:
            self.open()

    def open(self) -> None:
        if not self.is_open:
            self.is_open = True
            self._parser.open_call(self._name)
            self._parser.add_arguments(self._held)


def read_python_list(parser: TextParser) -> Reading[bool]:
    """False, with nothing reported, if the list doesn't start with a call to a declared tool."""
    cursor = parser.cursor
    cursor.advance(1)
    if not parser.constrained:  # A grammar can rule out `[name(` in text, but not every spacing of it.
        yield from cursor.space()
    if not (yield from _item(parser)):
        return False
    while True:
        comma = yield from cursor.symbol(",")
        if (yield from cursor.symbol("]")) or not comma:
            return True
        cursor.start_recording()
        if not (yield from _item(parser)):
            parser.repair("not_a_call")
            cursor.rewind()
            return True


def read_python_arguments(
    parser: TextParser, name: str, is_announced: bool = False, verbatim_ending: str = "]" + END
) -> Reading[bool]:
    """Reads on from the opening parenthesis. False, with nothing reported, if that makes no call."""
    tool = parser.tools.get(name)
    call = _HeldCall(parser, name)
    if is_announced:
        call.open()
    if tool and tool.is_verbatim and (yield from parser.cursor.accept(RAW_KEYWORD)):
        call.open()
        yield from read_verbatim(parser, '")' + verbatim_ending)
        return True
    if tool and tool.raw:
        complete = yield from _raw_input(parser, call.add)
    else:
        complete = yield from _keywords(parser, tool, call.add)
    if complete or call.is_open:
        call.open()
        parser.close_call(complete)
    return call.is_open


def _item(parser: TextParser) -> Reading[bool]:
    opening = yield from parser.cursor.accept(*(f"{name}(" for name in parser.tools))
    return opening is not None and (yield from read_python_arguments(parser, opening[:-1]))


def _raw_input(parser: TextParser, sink: Sink) -> Reading[bool]:
    cursor = parser.cursor
    if (yield from cursor.symbol("input")) and not (yield from cursor.symbol("=")):
        return False
    return (yield from read_quoted(cursor, sink)) and bool((yield from cursor.symbol(")")))


def _ends_keywords(parser: TextParser, tool: Tool | None) -> Reading[bool]:
    """Reads a closing parenthesis. If another of the parameters follows it, it came too early, and ends nothing."""
    cursor = parser.cursor
    if not (yield from cursor.symbol(")")):
        return False
    if parser.constrained or not (yield from cursor.preview(_parameter_follows(parser, tool))):
        return True
    parser.repair("argument_tag")
    return False


def _parameter_follows(parser: TextParser, tool: Tool | None) -> Reading[bool]:
    cursor = parser.cursor
    if not tool or not (yield from cursor.accept(",")):
        return False
    yield from cursor.space()
    keyword = yield from cursor.run(_KEYWORD)
    return bool((yield from cursor.accept("="))) and keyword in Expected(tool.parameters or {}).property_names()


def _keywords(parser: TextParser, tool: Tool | None, sink: Sink) -> Reading[bool]:
    cursor = parser.cursor
    if (yield from cursor.symbol("**")):
        is_object = (yield from cursor.peek()) == "{" and (yield from read_literal(cursor, sink))
        return is_object and bool((yield from cursor.symbol(")")))
    sink("{")
    separator = ""
    while not (yield from _ends_keywords(parser, tool)):
        if separator and not (yield from cursor.symbol(",")):
            return False
        if (yield from cursor.symbol(")")):
            break
        keyword = yield from cursor.run(_KEYWORD)
        if not (keyword and (yield from cursor.symbol("="))):
            return False
        sink(f'{separator}"{keyword}": ')
        if not (yield from read_literal(cursor, sink)):
            return False
        separator = ", "
    sink("}")
    return True
