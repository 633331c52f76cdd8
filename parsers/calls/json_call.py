"""Reads `{"name": ..., "arguments": ...}`, forwarding the arguments as they come."""

import re

from parsers.calls.expected import Expected
from parsers.conversation import Tool
from parsers.reading.cursor import END, MARKS, Reading, discard, is_mark
from parsers.reading.parser import TextParser
from parsers.reading.strings import read_string

_ARGUMENT_KEYS = ('"arguments"', '"parameters"', '"args"')
CALL_KEYS = ('"name"', '"type"', *_ARGUMENT_KEYS, '"function"', '"id"')
RAW_OPENING, RAW_CLOSING = '{"input": "', '"}'
_NAME = re.compile(rf'[^"\\\n{MARKS}]*')
_SCALAR = re.compile(rf"[^,}}<{MARKS}]*")


def signs_of_json_calls(names: list[str]) -> list[tuple[str, ...]]:
    """A call that no tag announces has one of each: a key for its arguments, and one of these tools' names."""
    return [_ARGUMENT_KEYS, tuple(f'"{name}"' for name in names)]


def read_json_calls(parser: TextParser, announced: bool, raw_ending: str) -> Reading[bool]:
    """Like `read_json_call`, but it also takes an array of calls."""
    cursor = parser.cursor
    is_array = yield from cursor.symbol("[")
    if not (yield from read_json_call(parser, announced, raw_ending)):
        return False
    while is_array and (yield from cursor.symbol(",", "]")) == ",":
        cursor.start_recording()
        if not (yield from read_json_call(parser, announced, raw_ending)):
            parser.repair("not_a_call")
            cursor.rewind()
            break
    return True


def read_json_call(parser: TextParser, announced: bool, raw_ending: str, is_inner: bool = False) -> Reading[bool]:
    """False, with nothing reported, as soon as the text can't be a call.

    A call that a tag has `announced` may name an undeclared tool, so that the agent can answer with an error, and
    may lack arguments. `raw_ending` is what the grammar puts after the arguments of a custom tool.

    Models also imitate OpenAI's shape, in which an outer object holds the call under `function`.
    """
    cursor = parser.cursor
    name: str | None = None
    early_arguments: list[str] = []
    separator = yield from cursor.symbol("{")
    while separator in ("{", ","):
        key = yield from cursor.symbol(*CALL_KEYS)
        if not key or not (yield from cursor.symbol(":")):
            return False
        if key == '"function"' and not is_inner and (yield from _object_follows(parser)):
            found = yield from read_json_call(parser, announced, raw_ending, is_inner=True)
            if found:
                yield from _skip_rest(parser)
            return found
        if key in ('"name"', '"function"'):
            name = yield from _name(parser, announced)
            understood = name is not None
        elif key == '"type"':
            understood = bool((yield from cursor.symbol('"function"')))
        elif key == '"id"':
            understood = bool((yield from cursor.symbol('"'))) and (yield from read_string(cursor, '"', discard))
        elif name:
            if (yield from read_arguments(parser, name, raw_ending)):
                yield from _skip_rest(parser)
            return True
        else:
            yield from cursor.space()
            understood = (yield from cursor.peek()) == "{" and (yield from cursor.json_value(early_arguments.append))
        if not understood:
            return False
        separator = yield from cursor.symbol(",", "}")
    if not (name and separator and (announced or early_arguments)):
        return False
    yield from _replay_arguments(parser, name, "".join(early_arguments) or "{}")
    return True


def read_arguments(parser: TextParser, name: str, raw_ending: str) -> Reading[bool]:
    """Reports a call from its arguments on. True if they came to their end and what follows is still unread."""
    cursor, tool = parser.cursor, parser.tools.get(name)
    parser.open_call(name)
    yield from cursor.space()
    if tool and tool.is_verbatim and (yield from cursor.accept(RAW_OPENING)):
        yield from read_verbatim(parser, RAW_CLOSING + raw_ending)
        return False
    first = yield from cursor.peek()
    if first == '"':  # The arguments were encoded twice, or are a custom tool's bare text.
        complete = yield from read_string(cursor, cursor.advance(1), parser.add_arguments)
    elif first == "{" and tool and tool.raw:
        complete = yield from _raw_input(parser)
    elif first in "{[":
        complete = yield from cursor.json_value(parser.add_arguments)
        if complete and tool and not parser.constrained and (yield from cursor.preview(_goes_on(parser, tool))):
            yield from _pass_on_rest(parser)
            return False
    else:
        scalar = (yield from cursor.run(_SCALAR)).strip()
        parser.add_arguments("" if scalar == "null" else scalar)
        complete = not is_mark(cursor.unread[0])
    parser.close_call(complete)
    return complete


def _goes_on(parser: TextParser, tool: Tool) -> Reading[bool]:
    """After the arguments' closing brace: whether it came too early, since another of the tool's parameters follows."""
    cursor = parser.cursor
    if not (yield from cursor.symbol(",", "{")) or not (yield from cursor.symbol('"')):
        return False
    key = yield from cursor.run(_NAME)
    return f'"{key}"' not in CALL_KEYS and key in Expected(tool.parameters or {}).property_names()


def _pass_on_rest(parser: TextParser) -> Reading[None]:
    """The arguments are then no valid JSON, so that no client runs the call without that parameter."""
    cursor = parser.cursor
    yield from cursor.space()
    complete = yield from cursor.json_value(parser.add_arguments, depth=int(cursor.unread[0] == ","))
    parser.repair("malformed_argument")
    parser.close_call(complete)


def read_verbatim(parser: TextParser, ending: str) -> Reading[None]:
    """Reports a custom tool's unescaped text. `END` at the end of `ending` stands for any mark, which stays unread."""
    cursor = parser.cursor
    closing = ending.removesuffix(END)
    complete = False
    while (yield from cursor.until((closing,), parser.add_arguments)) == closing:
        cursor.advance(len(closing))
        if closing == ending or is_mark((yield from cursor.peek())):
            complete = True
            break
        cursor.give_back(closing[1:])
        parser.add_arguments(closing[0])
    parser.close_call(complete)


def _object_follows(parser: TextParser) -> Reading[bool]:
    yield from parser.cursor.space()
    return (yield from parser.cursor.peek()) == "{"


def _name(parser: TextParser, announced: bool) -> Reading[str | None]:
    cursor = parser.cursor
    if not (yield from cursor.symbol('"')):
        return None
    if declared := (yield from cursor.accept(*(f'{name}"' for name in parser.tools))):
        return declared[:-1]
    if announced and (name := (yield from cursor.run(_NAME))) and (yield from cursor.accept('"')):
        return name
    return None


def _raw_input(parser: TextParser) -> Reading[bool]:
    """The string in `{"input": "..."}`. An object of any other shape is passed on as it is."""
    cursor = parser.cursor
    cursor.start_recording()
    for expected in ("{", '"input"', ":", '"'):
        if not (yield from cursor.symbol(expected)):
            parser.add_arguments(cursor.stop_recording())
            return (yield from cursor.json_value(parser.add_arguments, depth=1))
    cursor.stop_recording()
    closed = yield from read_string(cursor, '"', parser.add_arguments)
    return closed and (yield from cursor.json_value(discard, depth=1))


def _replay_arguments(parser: TextParser, name: str, arguments: str) -> Reading[None]:
    """Arguments that came before the name are read again, now that the tool is known."""
    parser.cursor.give_back(arguments)
    yield from read_arguments(parser, name, "")


def _skip_rest(parser: TextParser) -> Reading[None]:
    cursor = parser.cursor
    separator = yield from cursor.symbol("}", ",")
    if separator == ",":
        yield from cursor.json_value(discard, depth=1)
    elif not separator:
        parser.repair("unfinished_call")
