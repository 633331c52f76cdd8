"""What a call's arguments and an answer are held to, whatever format frames them."""

import time
from dataclasses import dataclass

import orjson

from parsers.conversation import Conversation, Json, OutputFormat, TextFormat, Tool
from parsers.errors import InvalidRequestError
from parsers.grammar.blocks import CustomText
from parsers.grammar.custom import custom_text
from parsers.grammar.json_value import Schema, checked_schema
from parsers.grammar.lark import LarkWriter
from parsers.grammar.schema import PlainSchema
from parsers.grammar.simple import is_sure_to_compile
from parsers.grammar.validation import GrammarError, UnenforceableError, fault_in
from parsers.interruption import stop_if_unwanted
from parsers.lru import SizedLru

MAX_SCHEMA_BYTES = 1 << 20
MAX_REQUEST_BYTES = 4 << 20
MAX_COMPILE_SECONDS = 15
ANY_OBJECT = Schema({"type": "object", "additionalProperties": {}}, {})
_UNASKED_BYTES = 256 << 10
"""What the tools that are not strict share, when a call is required."""
# With none of these, a tool whose `properties` are empty is taken to have no arguments.
_SAYS_MORE = {"additionalProperties", "patternProperties", "propertyNames", "minProperties"}
_SAYS_MORE |= {"$ref", "allOf", "anyOf", "oneOf"}


@dataclass(frozen=True, slots=True)
class _Prepared:
    schema: Schema | None = None
    custom: CustomText | None = None
    size: int = 0
    fault: str = ""
    """Why there is no result, or why it falls short."""
    place: str = ""


_cache: SizedLru[tuple[str, bytes | str], _Prepared] = SizedLru(32 << 20)


def check_constraints(conversation: Conversation) -> None:
    """Refuses what can't be enforced and has to be. It notes on each custom tool whether its grammar is enforced."""
    if not conversation.is_constrained:
        return
    if conversation.output_format:
        answer_schema(conversation.output_format)
    total = 0
    began = time.thread_time()
    for tool in conversation.callable_tools:
        stop_if_unwanted()
        if tool.grammar:
            tool.grammar.is_enforced = raw_input(tool) is not None
            total += len(tool.grammar.definition) if tool.grammar.is_enforced else 0
        elif tool.strict:
            total += _strict_arguments(tool).size
        if total > MAX_REQUEST_BYTES:
            raise _too_much(tool, f"are together over {MAX_REQUEST_BYTES >> 20} MiB")
        if time.thread_time() - began > MAX_COMPILE_SECONDS:
            raise _too_much(tool, f"take over {MAX_COMPILE_SECONDS} s to compile")


def arguments_schema(tool: Tool, conversation: Conversation) -> Schema | None:
    """The schema to hold a function's arguments to, or None when they are free.

    A strict tool's schema is enforced or refused. When a call is required, any other tool is held to as much of its
    schema as can be enforced, and at least to a JSON object.
    """
    if tool.strict:
        return _strict_arguments(tool).schema
    if conversation.tool_choice.mode != "required":
        return None
    prepared = _arguments(tool)
    is_affordable = prepared.size <= _UNASKED_BYTES // len(conversation.callable_tools)
    return prepared.schema if prepared.schema and is_affordable else ANY_OBJECT


def answer_schema(output_format: OutputFormat) -> Schema:
    if output_format.schema is None:
        return ANY_OBJECT
    prepared = _refusing_fault(_prepare_schema(output_format.schema), output_format.place)
    assert prepared.schema
    return prepared.schema


def answer_text(text_format: TextFormat) -> CustomText:
    place = text_format.place
    text = raw_input(Tool("answer", raw=True, grammar=text_format.grammar, place=place))
    if text is None:
        raise InvalidRequestError(f"{place}: it is too large, or uses something that can't be enforced.", place)
    return text


def raw_input(tool: Tool) -> CustomText | None:
    """The grammar of a custom tool's text, or None when it has none that can be enforced."""
    if tool.grammar is None:
        return None
    key = tool.grammar.syntax, tool.grammar.definition
    prepared = _cache.get(key)
    if prepared is None:
        try:
            prepared = _Prepared(custom=custom_text(tool.grammar))
        except UnenforceableError:
            prepared = _Prepared()
        except GrammarError as error:
            prepared = _Prepared(fault=str(error))
        _cache.put(key, prepared, 4 * len(tool.grammar.definition))
    return _refusing_fault(prepared, tool.place).custom


def _too_much(tool: Tool, reason: str) -> InvalidRequestError:
    return InvalidRequestError(f"Up to {tool.place}, the request's schemas and grammars {reason}.", "tools")


def _strict_arguments(tool: Tool) -> _Prepared:
    return _refusing_fault(_arguments(tool), tool.place)


def _arguments(tool: Tool) -> _Prepared:
    schema = {"properties": {}} if tool.parameters is None else tool.parameters
    types = schema.get("type", "object")
    if types != "object" and not (isinstance(types, list) and "object" in types):
        return _Prepared(fault='the arguments must be an "object"', place=".type")
    takes_nothing = schema.get("properties") == {} and not (schema.get("required") or schema.keys() & _SAYS_MORE)
    if takes_nothing:
        schema = schema | {"additionalProperties": False}
    return _prepare_schema(schema | {"type": "object"})


def _refusing_fault(prepared: _Prepared, place: str) -> _Prepared:
    if prepared.fault:
        param = place + prepared.place
        raise InvalidRequestError(f"{param}: {prepared.fault}.", param)
    return prepared


def _prepare_schema(schema: Json) -> _Prepared:
    try:
        source = orjson.dumps(schema)
    except orjson.JSONEncodeError as error:
        return _Prepared(fault=f"the schema is nested too deeply or holds an outsize value ({error})")
    if len(source) > MAX_SCHEMA_BYTES:
        return _Prepared(fault=f"a schema may have {MAX_SCHEMA_BYTES} bytes")
    prepared = _cache.get(("schema", source))
    if prepared is None:
        prepared = _rewrite(schema, cautious=False)
        if prepared.fault and not (second := _rewrite(schema, cautious=True)).fault:
            prepared = second
        _cache.put(("schema", source), prepared, len(source) + 10 * prepared.size)  # Parsed JSON is that much larger.
    return prepared


def _rewrite(source: Json, cautious: bool) -> _Prepared:
    try:
        plain = PlainSchema(source, cautious)
        schema = checked_schema(plain.root, plain.definitions)
        lark = LarkWriter().write(schema.block())
    except GrammarError as error:
        return _Prepared(fault=str(error), place=_spell(error.path))
    except (RecursionError, orjson.JSONEncodeError):
        return _Prepared(fault="the schema is nested too deeply")
    if not is_sure_to_compile(schema, len(lark)) and (fault := fault_in(lark)):
        return _Prepared(fault=fault.replace("Unsatisfiable schema", "no value can be written that fits the schema"))
    if plain.gap:
        return _Prepared(schema, size=len(lark), fault=str(plain.gap), place=_spell(plain.gap.path))
    return _Prepared(schema, size=len(lark))


def _spell(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
