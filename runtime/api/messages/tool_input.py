"""A call's arguments as the `input` of a `tool_use` block, which has to be a JSON object whatever the model wrote.

Arguments that are no object become `{"INVALID_JSON": "what the model wrote"}`. The client's tool then fails with that
in view, and when the block comes back it is read as the original text.
"""

import re
from typing import Any

import orjson

from parsers.conversation import Json
from runtime.limits import MAX_JSON_DEPTH

INVALID = "INVALID_JSON"
# The client will send the input back several levels down in a request, and the SDKs have limits of their own.
_MAX_DEPTH = MAX_JSON_DEPTH - 16
_needs_parsing = re.compile(r'["\\\x00-\x1f]').search
_SHORT = 256


def input_json(arguments: str) -> str:
    if not arguments.strip():
        return "{}"
    if _parsed_object(arguments) is None:
        return _dump({INVALID: arguments})
    return arguments


def arguments_of(tool_input: Json) -> str:
    """The reverse, for a block in the history."""
    as_written = tool_input.get(INVALID)
    return as_written if isinstance(as_written, str) else _dump(tool_input)


class InputStream:
    """Passes arguments on as they are written, but only as far as they are sure to be the start of an object.

    The SDKs parse the input after each delta and raise if it is malformed, and a delta can't be taken back. So what
    has been passed on always ends inside a string that is the value of a top-level key. From there `"}` would finish
    the object, which gives the test for further text: it is passed on if it parses with that ending too. The bulk of
    long arguments is such strings. Anything else waits for the next of them, or for the end.
    """

    __slots__ = ("_context", "_held", "_held_length", "_keys", "_next_attempt")

    def __init__(self) -> None:
        self._context = ""
        """For the parser, it stands for all that has been passed on: `{"key":"`, with one of the real keys."""
        self._keys: set[str] = set()
        self._held: list[str] = []
        self._held_length = 0
        self._next_attempt = 0

    def feed(self, text: str) -> str:
        """Returns what can be sent now. It runs for every token."""
        if self._context and not self._held and not _needs_parsing(text):
            return text
        self._held.append(text)
        self._held_length += len(text)
        if self._held_length < self._next_attempt:
            return ""
        held = "".join(self._held)
        members = _parsed_object(f'{self._context}{held}"}}')
        if members is None:
            if self._held_length > _SHORT:  # Trying ever more rarely keeps the cost of a token constant.
                self._next_attempt = self._held_length * 5 // 4
            return ""
        self._keys.update(members)
        if not self._context:
            first_key = next(iter(members))
            self._context = _dump({first_key: ""}).removesuffix('"}')
        self._held.clear()
        self._held_length = self._next_attempt = 0
        return held

    def finish(self, arguments: str) -> str:
        """Takes all that the model wrote, and returns the rest of the input."""
        if not self._context:
            return input_json(arguments)
        held = "".join(self._held)
        if _parsed_object(self._context + held) is not None:
            return held
        # Of two equal keys the later counts. Setting those that went out to null keeps a tool from running on a part.
        ending: Json = dict.fromkeys(sorted(self._keys))
        ending[INVALID] = arguments
        return '",' + _dump(ending).removeprefix("{")


def _parsed_object(text: str) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    if not isinstance(value, dict):
        return None
    may_be_too_deep = len(text) > 2 * _MAX_DEPTH
    return None if may_be_too_deep and _depth(value) > _MAX_DEPTH else value


def _depth(value: Json) -> int:
    depth = 0
    level: list[Any] = [value]
    while level:
        depth += 1
        contents = (node.values() if isinstance(node, dict) else node for node in level)
        level = [member for members in contents for member in members if isinstance(member, dict | list)]
    return depth


def _dump(value: Json) -> str:
    return orjson.dumps(value).decode()
