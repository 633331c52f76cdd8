"""MiniMax M3's arguments: a tree of elements, with a control token before every tag.

With `P` for that token, `{"at": {"x": 1}, "tags": ["a"]}` is `P<at>P<x>1P</x>P</at>P<tags>P<item>aP</item>P</tags>`.

Nothing on the wire has a type, so the tool's schema decides at every depth: whether a leaf is a string, whether `item`
elements make an array, and what an empty element is. Nulls are left out, so a required property that is missing and
may be null is null.

Models leave out an argument's opening tag, mostly the first. Its closing tag then says whose value it was.
They also leave out closing tags, and a tag's prefix. A call in which that makes a value doubtful is abandoned.
"""

import itertools
import re
from dataclasses import dataclass
from typing import Any

from parsers.calls.body import Body, CallSite
from parsers.calls.expected import Expected
from parsers.calls.functions import ShownCall, dump
from parsers.calls.raw_values import ArgumentStream, RawValue, close_arguments
from parsers.calls.spelled_grammar import SpelledGrammar, checked_key
from parsers.conversation import Conversation, Json, Tool
from parsers.grammar.blocks import Block, either, sequence
from parsers.grammar.keywords import branch_type, is_any_value
from parsers.grammar.subschemas import MAX_DEPTH
from parsers.reading.cursor import END, Reading, discard
from parsers.reading.markers import Markers

_ITEM = "item"
_EMPTY_VALUES = {"string": '""', "array": "[]", "object": "{}", "null": "null"}


@dataclass(frozen=True)
class Tree(Body):
    prefix: str

    def needed_tokens(self) -> tuple[str, ...]:
        return (self.prefix,)

    def string_closing(self) -> str:
        return self.prefix

    def read(self, site: CallSite) -> Reading[bool]:
        return _Reader(self, site).read()

    def write(self, call: ShownCall) -> str:
        return self._written(call.arguments)

    def grammar(self, tool: Tool, conversation: Conversation, markers: Markers) -> Block:
        return _Grammar(self, tool, conversation, markers).build()

    def _written(self, value: Any) -> str:
        if isinstance(value, dict):
            return "".join(self._element(key, member) for key, member in value.items() if member is not None)
        if isinstance(value, list):
            return "".join(self._element(_ITEM, item) for item in value)
        if value is None:
            return ""
        return value if isinstance(value, str) else dump(value)

    def _element(self, key: str, value: Any) -> str:
        return f"{self.prefix}<{key}>{self._written(value)}{self.prefix}</{key}>"


def _type_of_empty_element(expected: Expected) -> str:
    return next((kind for kind in _EMPTY_VALUES if kind in expected.types), "string")


class _Reader:
    def __init__(self, syntax: Tree, site: CallSite) -> None:
        self._site = site
        self._parser = site.parser
        self._cursor = site.parser.cursor
        self._prefix = site.markers.marked(syntax.prefix)
        self._tags = re.compile(f"{self._prefix}<(?P<closing>/?)([^>\n{self._prefix}]*)>")
        self._stream = ArgumentStream(site.parser, site.name)
        self._declared = self._stream.expected.property_names()
        self._may_lack_tags = not site.parser.constrained
        self._open_keys: list[str] = []

    def read(self) -> Reading[bool]:
        self._stream.punctuation("{")
        first_key = yield from self._next_key(depth=1)
        yield from self._members(first_key, self._stream.expected, depth=1)
        yield from close_arguments(self._site, self._stream)
        return True

    def _next_key(self, depth: int) -> Reading[str | None]:
        cursor = self._cursor
        if depth == 1 and self._may_lack_tags and not (yield from cursor.preview(self._is_declared_or_over())):
            yield from self._restore_opening_tag()
        yield from cursor.space()
        return (yield from cursor.attempt(self._opening_tag()))

    def _is_declared_or_over(self) -> Reading[bool]:
        yield from self._cursor.space()
        if key := (yield from self._cursor.attempt(self._opening_tag())):
            return key in self._declared or not self._declared
        return (yield from self._site.pass_endings()) or (yield from self._site.is_between_calls())

    def _restore_opening_tag(self) -> Reading[None]:
        """Writes it in, if the first closing tag that has no opening is a parameter's."""
        cursor = self._cursor
        depth = 0
        key = None
        for tag in self._tags.finditer((yield from cursor.rest())):
            depth += -1 if tag["closing"] else 1
            if depth < 0:
                key = tag[2]
                break
        if key not in self._declared:
            self._may_lack_tags = False  # Nor does any later argument then, and looking again would be quadratic.
            return
        self._parser.repair("argument_tag")
        if not (yield from cursor.upcoming(f"{self._prefix}<")):
            yield from cursor.accept(self._prefix)
        yield from cursor.accept(f"<{key}>")
        cursor.give_back(f"{self._prefix}<{key}>")

    def _opening_tag(self) -> Reading[str | None]:
        """The name of the element that starts here, if one does."""
        cursor = self._cursor
        if (yield from cursor.upcoming(f"{self._prefix}</", f"{self._prefix}<invoke ")):
            return None
        if not (yield from cursor.accept(f"{self._prefix}<")):
            return None
        pieces: list[str] = []
        yield from cursor.until_character(">\n", pieces.append)
        return "".join(pieces) if (yield from cursor.accept(">")) else None

    def _members(self, key: str | None, expected: Expected, depth: int) -> Reading[set[str]]:
        """Reads on from the opening tag of the first, and returns their keys."""
        written: set[str] = set()
        while key is not None:
            self._stream.key(key, written)
            yield from self._element(key, expected.member(key), depth)
            key = yield from self._next_key(depth)
        if not (self._parser.cut_off and self._cursor.unread[0] == END):
            self._add_nulls(expected, written)
        return written

    def _add_nulls(self, expected: Expected, written: set[str]) -> None:
        for name in expected.required_nullables():
            if name not in written:
                self._stream.key(name, written)
                self._stream.punctuation("null")

    def _items(self, expected: Expected, depth: int) -> Reading[None]:
        """Reads on from the opening tag of the first."""
        for index in itertools.count():
            yield from self._element(_ITEM, expected.item(index), depth)
            if not (yield from self._cursor.symbol(f"{self._prefix}<{_ITEM}>")):
                return
            self._stream.punctuation(", ")

    def _element(self, key: str, expected: Expected, depth: int) -> Reading[None]:
        """Reads on from the opening tag, to the end of the closing one."""
        cursor = self._cursor
        space = yield from cursor.space()
        child = None
        child_keys: set[str] = set()
        self._open_keys.append(key)
        if depth < MAX_DEPTH and not expected.types <= {"string", "null"}:
            child = yield from cursor.attempt(self._opening_tag())
        if child is None:
            yield from self._leaf(key, space, expected)
        elif child == _ITEM and "array" in expected.types:
            self._stream.punctuation("[")
            yield from self._items(expected, depth + 1)
            self._stream.close("]", complete=False)
        else:
            self._stream.punctuation("{")
            child_keys = yield from self._members(child, expected, depth + 1)
            self._stream.close("}", complete=False)
        self._open_keys.pop()
        if not (yield from self._closing_tag(key)):
            # It may have taken in the elements after it, or have been cut short by a stop token that it only quotes.
            is_last = yield from cursor.preview(cursor.symbol(END, self._prefix + END, f"{self._prefix}<{END}"))
            self._stream.is_in_doubt |= bool(is_last) or any(map(expected.is_stranger, child_keys))

    def _leaf(self, key: str, space: str, expected: Expected) -> Reading[None]:
        cursor, stream = self._cursor, self._stream
        is_blank = (yield from cursor.peek()) == self._prefix and (yield from self._ends_leaf(key, is_quoting=False))
        empty_type = _type_of_empty_element(expected)
        if is_blank and empty_type == "object":
            stream.punctuation("{")
            self._add_nulls(expected, set())
            stream.punctuation("}")
            return
        if is_blank and empty_type != "string":
            stream.punctuation(_EMPTY_VALUES[empty_type])
            return
        value = RawValue(stream, expected)
        value.add(space)
        is_quoting = False
        while (found := (yield from cursor.until_character("" if self._parser.constrained else "<", value.add))) != END:
            if found == "<" and (yield from cursor.preview(self._lacks_prefix(key, is_quoting))):
                self._parser.repair("argument_tag")
                cursor.give_back(self._prefix)
                break
            if found == self._prefix and (yield from self._ends_leaf(key, is_quoting)):
                break
            if found == self._prefix and not is_quoting:
                is_quoting = True
                stream.is_in_doubt |= "string" not in expected.types or (yield from cursor.preview(self._runs_on(key)))
            value.add(cursor.spelled(cursor.advance(1)))
        value.finish(is_cut_off=self._parser.cut_off and found == END)

    def _runs_on(self, key: str) -> Reading[bool]:
        """Whether the leaf closes here, and is followed at once by what may be another that lacks its opening."""
        if not (yield from self._cursor.accept(f"{self._prefix}</{key}>")):
            return False
        following = yield from self._cursor.peek()
        return following.isalnum() or following == "<"

    def _lacks_prefix(self, key: str, is_quoting: bool) -> Reading[bool]:
        """Whether the leaf's closing tag comes next without its prefix, and nothing else closes it."""
        cursor = self._cursor
        if not (yield from cursor.accept(f"</{key}>")) or not (yield from cursor.upcoming(self._prefix)):
            return False
        if (yield from cursor.upcoming(f"{self._prefix}</{key}>")):
            return False
        return (yield from self._ends_leaf(key, is_quoting))

    def _ends_leaf(self, key: str, is_quoting: bool) -> Reading[bool]:
        """At the prefix. It is part of the text if the element's own closing tag is still to come."""
        cursor = self._cursor
        if self._parser.constrained or (not is_quoting and (yield from cursor.preview(self._closes_properly(key)))):
            return True
        own_tags = re.compile(f"{self._prefix}<(?P<closing>/?){re.escape(key)}>")
        is_own_tag = yield from cursor.upcoming(f"{self._prefix}</{key}>")
        if (yield from cursor.unopened(own_tags)) > bool(is_own_tag):
            return False
        return not (is_quoting and self._parser.cut_off)

    def _closes_properly(self, key: str) -> Reading[bool]:
        cursor = self._cursor
        return bool((yield from cursor.accept(f"{self._prefix}</{key}>")) and (yield from cursor.symbol(self._prefix)))

    def _closing_tag(self, key: str) -> Reading[bool]:
        """Whether it is proper. Any name closes an element but that of one around it, or the call's own."""
        cursor = self._cursor
        if (yield from cursor.accept(f"{self._prefix}</{key}>")):
            return True
        outer_tags = (*((f"{self._prefix}</{outer}>",) for outer in self._open_keys), *self._site.endings)
        if (yield from cursor.first_ahead(outer_tags)) or not (yield from cursor.accept(f"{self._prefix}</")):
            self._parser.repair("unfinished_call" if cursor.unread[0] == END else "argument_tag")
            return False
        self._parser.repair("argument_tag")
        yield from cursor.until_character(">\n", discard)
        yield from cursor.accept(">")
        return False


class _Grammar(SpelledGrammar):
    def __init__(self, syntax: Tree, tool: Tool, conversation: Conversation, markers: Markers) -> None:
        super().__init__(tool, conversation, markers)
        self._element = f"{syntax.prefix}<{{key}}>{{value}}{syntax.prefix}</{{key}}>"

    def verbatim_input(self, text: Block) -> Block:
        return self.markers.block(self._element, key="input", value=self.without_markup(text))

    def is_written(self, name: str, record: Json, expected: Expected) -> bool:
        return name in record["required"] and name not in expected.required_nullables()

    def member(self, key: Block | str, schema: Json, expected: Expected) -> Block:
        key = checked_key(key, forbidden=(">", "\n", "/", "invoke "))
        return self.markers.block(self._element, key=key, value=self.value(schema, expected))

    def item(self, schema: Json, expected: Expected) -> Block:
        return self.member(_ITEM, schema, expected)

    def spelled_value(self, schema: Json, expected: Expected) -> Block:
        branches = self.branches(schema)
        if is_any_value(branches):  # Any text is read as some value, so the string stands for all the leaves.
            kinds = ("string",) if expected.types == {"string"} else ("string", "object", "array")
            spellings = [self._branch(each, branches, expected) for each in branches if branch_type(each) in kinds]
        else:
            spellings = [self._branch(each, branches, expected) for each in branches]
        return either(*spellings)

    def _branch(self, branch: Json, branches: list[Json], expected: Expected) -> Block:
        kind = branch_type(branch)
        may_be_empty = kind == _type_of_empty_element(expected)
        if kind == "string":
            return self.with_quoted_tokens(
                self.untyped_string(branch, branches, expected, self.markers.textlike_spellings)
            )
        if kind == "object":
            return sequence(self.members(branch, expected, may_be_empty))
        if kind == "array":
            return self.items(branch, expected, may_be_empty)
        return self.as_json(branch)
