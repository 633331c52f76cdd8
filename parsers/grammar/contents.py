"""What a call's arguments and an answer are held to, whatever format frames them.

A format asks here for the `Reading` of a schema or grammar. A server has had all of a request's `sources_of` read in
a worker process by then, and supplies them through `using`. Anywhere else they are read on the spot.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import NamedTuple

import orjson

from parsers.conversation import Conversation, Json, OutputFormat, TextFormat, Tool, ToolGrammar
from parsers.errors import InvalidRequestError
from parsers.grammar.blocks import CustomText
from parsers.grammar.json_value import Schema
from parsers.grammar.readings import GrammarSource, Reading, read

MAX_SCHEMA_BYTES = 1 << 20
MAX_REQUEST_BYTES = 4 << 20
MAX_IMPLIED_BYTES = 512 << 10
"""What the tools share that are strict only if possible."""
ANY_OBJECT = Schema({"type": "object", "additionalProperties": {}}, {})
_UNASKED_BYTES = 256 << 10
"""What the tools that are not strict share, when a call is required."""
# With none of these, a tool whose `properties` are empty is taken to have no arguments.
_SAYS_MORE = {"additionalProperties", "patternProperties", "propertyNames", "minProperties"}
_SAYS_MORE |= {"$ref", "allOf", "anyOf", "oneOf"}
_UNREAD = Reading(fault="it has not been read")

_read_here = functools.lru_cache(maxsize=4096)(read)
_reader: ContextVar[Callable[[GrammarSource], Reading]] = ContextVar("reader", default=_read_here)


@contextlib.contextmanager
def using(readings: Mapping[GrammarSource, Reading]) -> Iterator[None]:
    """Nothing is read meanwhile. What is not among the readings can't be enforced."""
    token = _reader.set(lambda source: readings.get(source, _UNREAD))
    try:
        yield
    finally:
        _reader.reset(token)


def sources_of(conversation: Conversation) -> tuple[list[GrammarSource], list[GrammarSource]]:
    """Those that have to be enforced, and those that are enforced only if they can be."""
    asked: list[GrammarSource | Reading] = []
    unasked: list[GrammarSource | Reading] = []
    if conversation.output_format and conversation.output_format.schema is not None:
        asked.append(_schema_source(conversation.output_format.schema))
    if conversation.text_format:
        asked.append(_grammar_source(conversation.text_format.grammar))
    for tool in conversation.callable_tools:
        if tool.grammar:
            asked.append(_grammar_source(tool.grammar))
        elif tool.strict and not tool.strict_if_possible:
            asked.append(_arguments_source(tool))
        elif tool.strict_if_possible or (conversation.tool_choice.mode == "required" and not tool.raw):
            unasked.append(_arguments_source(tool))
    return _distinct_sources(asked), _distinct_sources(unasked)


def check_constraints(conversation: Conversation) -> None:
    """Refuses what can't be enforced and has to be. On any other tool, it notes whether that is enforced."""
    if conversation.output_format:
        answer_schema(conversation.output_format)
    clear_implied_strictness(conversation)
    total = 0
    for tool in conversation.callable_tools:
        if tool.grammar:
            tool.grammar.is_recursive = not _custom_text(tool.grammar, tool.place).is_regular
            total += len(tool.grammar.definition)
        elif tool.strict:
            total += _refusing_fault(_arguments(tool), tool.place).size
        if total > MAX_REQUEST_BYTES:
            reason = f"the request's schemas and grammars are together over {MAX_REQUEST_BYTES >> 20} MiB"
            raise InvalidRequestError(f"Up to {tool.place}, {reason}.", "tools")
    _make_strict_where_possible(conversation)


class ToolNotes(NamedTuple):
    """What `check_constraints` has noted on a request's callable tools, with a byte for each."""

    strict: bytes
    recursive: bytes

    @classmethod
    def of(cls, conversation: Conversation) -> "ToolNotes":
        tools = conversation.callable_tools
        recursive = (tool.grammar is not None and tool.grammar.is_recursive for tool in tools)
        return cls(bytes(tool.strict for tool in tools), bytes(recursive))

    @property
    def size(self) -> int:
        return len(self.strict) + len(self.recursive)

    def put_on(self, conversation: Conversation) -> None:
        """In place of checking another request that has the same tools."""
        for tool, strict, recursive in zip(conversation.callable_tools, self.strict, self.recursive, strict=True):
            tool.strict = bool(strict)
            if tool.grammar:
                tool.grammar.is_recursive = bool(recursive)


def clear_implied_strictness(conversation: Conversation) -> None:
    """Undoes what an earlier `check_constraints` noted on the same tools."""
    for tool in conversation.known_tools:
        if tool.strict_if_possible:
            tool.strict = False


def _make_strict_where_possible(conversation: Conversation) -> None:
    room = MAX_IMPLIED_BYTES
    for tool in conversation.callable_tools:
        if tool.strict_if_possible:
            reading = _arguments(tool)
            if not reading.fault and reading.size <= room:
                tool.strict = True
                room -= reading.size


def arguments_schema(tool: Tool, conversation: Conversation) -> Schema | None:
    """The schema to hold a function's arguments to, or None when they are free.

    A strict tool's schema is enforced or refused. When a call is required, any other tool is held to as much of its
    schema as can be enforced, and at least to a JSON object.
    """
    if tool.strict:
        return _refusing_fault(_arguments(tool), tool.place).schema
    if conversation.tool_choice.mode != "required":
        return None
    reading = _arguments(tool)
    is_affordable = reading.size <= _UNASKED_BYTES // len(conversation.callable_tools)
    return reading.schema if reading.schema and is_affordable else ANY_OBJECT


def answer_schema(output_format: OutputFormat) -> Schema:
    if output_format.schema is None:
        return ANY_OBJECT
    reading = _refusing_fault(_reading_of(_schema_source(output_format.schema)), output_format.place)
    assert reading.schema
    return reading.schema


def answer_text(text_format: TextFormat) -> CustomText:
    return _custom_text(text_format.grammar, text_format.place)


def raw_input(tool: Tool) -> CustomText | None:
    """The grammar of a custom tool's text, or None when it has none."""
    return _custom_text(tool.grammar, tool.place) if tool.grammar else None


def _custom_text(grammar: ToolGrammar, place: str) -> CustomText:
    reading = _refusing_fault(_reading_of(_grammar_source(grammar)), place)
    assert reading.custom
    return reading.custom


def _arguments(tool: Tool) -> Reading:
    return _reading_of(_arguments_source(tool))


def _reading_of(source: GrammarSource | Reading) -> Reading:
    return source if isinstance(source, Reading) else _reader.get()(source)


def _refusing_fault(reading: Reading, place: str) -> Reading:
    if reading.fault:
        param = place + reading.place
        raise InvalidRequestError(f"{param}: {reading.fault}.", param)
    return reading


def _distinct_sources(sources: list[GrammarSource | Reading]) -> list[GrammarSource]:
    return [source for source in dict.fromkeys(sources) if isinstance(source, GrammarSource)]


def _grammar_source(grammar: ToolGrammar) -> GrammarSource:
    return GrammarSource(grammar.syntax, grammar.definition.encode(errors="replace"))


def _arguments_source(tool: Tool) -> GrammarSource | Reading:
    schema = {"properties": {}} if tool.parameters is None else tool.parameters
    types = schema.get("type", "object")
    if types != "object" and not (isinstance(types, list) and "object" in types):
        return Reading(fault='the arguments must be an "object"', place=".type")
    takes_nothing = schema.get("properties") == {} and not (schema.get("required") or schema.keys() & _SAYS_MORE)
    if takes_nothing:
        schema = schema | {"additionalProperties": False}
    return _schema_source(schema | {"type": "object"})


def _schema_source(schema: Json) -> GrammarSource | Reading:
    """Or at once the reading, of a schema that is not worth sending to be read."""
    try:
        text = orjson.dumps(schema)
    except orjson.JSONEncodeError as error:
        return Reading(fault=f"the schema is nested too deeply or holds an outsize value ({error})")
    if len(text) > MAX_SCHEMA_BYTES:
        return Reading(fault=f"a schema may have {MAX_SCHEMA_BYTES} bytes")
    return GrammarSource("schema", text)
