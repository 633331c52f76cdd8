"""The grammar of a call's arguments and of an answer, whatever format frames them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from parsers.constraints.blocks import ebnf
from parsers.constraints.expressions import MalformedError, UnsupportedError
from parsers.constraints.json_grammar import JsonGrammar
from parsers.constraints.lark import lark_rules
from parsers.constraints.regex import parse_regex
from parsers.constraints.rules import MAX_COST, Rules
from parsers.constraints.subschemas import SchemaError, spell
from parsers.conversation import Conversation, Json, OutputFormat, Tool, ToolGrammar
from parsers.errors import InvalidRequestError
from parsers.lru import SizedLru

ANY_OBJECT: Json = {"type": "object", "additionalProperties": True}
MAX_SCHEMA_BYTES = 1 << 20
MAX_REQUEST_COST = 2 * MAX_COST
_NO_ARGUMENTS: Json = {"type": "object", "properties": {}}
_TOOL_COST = 5
_MAX_UNASKED_COST, _MAX_UNASKED_TOTAL = 1000, 5000
_STRING_KEYWORDS = ("pattern", "format", "minLength", "maxLength")


@dataclass(frozen=True, slots=True)
class _Compiled:
    rules: str | None = None
    cost: float = 0
    fault: tuple[str, str] | None = None
    """Why `rules` is missing or falls short, and where."""


_cache: SizedLru[tuple[str, bytes | str], _Compiled] = SizedLru(64 << 20)


def is_constrained(conversation: Conversation) -> bool:
    """Whether the request asks for anything that takes a grammar."""
    choice = conversation.tool_choice
    if conversation.output_format or conversation.reasoning_budget is not None:
        return True
    if conversation.tools and (choice.mode != "auto" or choice.allowed is not None or not choice.parallel):
        return True
    return any(tool.strict or tool.grammar for tool in conversation.tools)


def check_constraints(conversation: Conversation) -> None:
    """Refuses a request whose schemas and grammars, taken together, would keep the engine compiling too long."""
    if not is_constrained(conversation):
        return
    tools, output = conversation.callable_tools, conversation.output_format
    cost = _schema(answer_schema(output)).cost if output else 0
    seen: set[str | None] = {None}
    for tool in tools:
        if tool.raw:
            compiled = _tool_grammar(tool.grammar) if tool.grammar else _Compiled()
        else:
            schema = arguments_schema(tool, conversation)
            compiled = _schema(schema) if schema else _Compiled()
        cost += _TOOL_COST + (0 if compiled.rules in seen else compiled.cost)  # xgrammar compiles equal ones once.
        seen.add(compiled.rules)
        if cost > MAX_REQUEST_COST:
            message = f"Up to {tool.place}, the request's schemas and grammars are together too large to enforce."
            raise InvalidRequestError(message, "tools")


def json_value(schema: Json) -> Json:
    """Takes what `arguments_schema` or `answer_schema` returned."""
    compiled = _schema(schema)
    if compiled.rules is None:
        _refuse_fault(compiled, "schema")
    return ebnf(compiled.rules or "")


def schema_cost(schema: Json) -> float:
    return _schema(schema).cost


def has_held_arguments(tool: Tool, conversation: Conversation) -> bool:
    return tool.strict or conversation.tool_choice.mode == "required"


def arguments_schema(tool: Tool, conversation: Conversation) -> Json | None:
    """The schema to hold a function's arguments to, or None when they are free.

    A strict tool's schema is enforced or refused. When a call is required, any other tool's schema is enforced
    where its share of a small budget allows, and its arguments are at least a JSON object.
    """
    if not has_held_arguments(tool, conversation):
        return None
    schema = _NO_ARGUMENTS if tool.parameters is None else tool.parameters
    types = schema.get("type", "object")
    if types != "object" and not (isinstance(types, list) and "object" in types):
        if tool.strict:
            raise InvalidRequestError(f'{tool.place}.type: the arguments must be an "object".', f"{tool.place}.type")
        return ANY_OBJECT
    schema = {**schema, "type": "object"}
    if tool.strict:
        _refuse_fault(_schema(schema), tool.place)
        return schema
    share = min(_MAX_UNASKED_COST, _MAX_UNASKED_TOTAL // len(conversation.callable_tools))
    if _schema(schema, share).rules:
        return schema
    try:
        shape: Json = _without_string_keywords(schema)
    except RecursionError:
        return ANY_OBJECT
    return shape if _schema(shape, share).rules else ANY_OBJECT


def raw_input(tool: Tool) -> Json | None:
    """The grammar of a custom tool's text, or None when it has none that can be enforced."""
    if tool.grammar is None:
        return None
    compiled = _tool_grammar(tool.grammar)
    _refuse_fault(compiled, tool.place)
    return ebnf(compiled.rules) if compiled.rules else None


def answer_schema(output_format: OutputFormat) -> Json:
    """The schema to hold the answer to. One that can't be enforced is refused."""
    if output_format.schema is None:
        return ANY_OBJECT
    _refuse_fault(_schema(output_format.schema), output_format.place)
    return output_format.schema


def _refuse_fault(compiled: _Compiled, place: str) -> None:
    if compiled.fault:
        message, path = compiled.fault
        raise InvalidRequestError(f"{place}{path}: {message}.", place + path)


def _without_string_keywords(value: Any) -> Any:
    """They are what makes a grammar costly. A property of the same name has a schema for its value, and stays."""
    if not isinstance(value, dict):
        return list(map(_without_string_keywords, value)) if isinstance(value, list) else value
    return {
        key: inner if key in ("const", "enum") else _without_string_keywords(inner)
        for key, inner in value.items()
        if key not in _STRING_KEYWORDS or isinstance(inner, dict | bool)
    }


def _schema(schema: Json, max_cost: int = MAX_COST) -> _Compiled:
    try:
        source = orjson.dumps(schema)
    except orjson.JSONEncodeError as error:
        return _Compiled(fault=(f"the schema is nested too deeply or holds an outsize value ({error})", ""))
    if len(source) > MAX_SCHEMA_BYTES:
        return _Compiled(fault=(f"a schema may have {MAX_SCHEMA_BYTES} bytes", ""))
    return _cached(f"schema {max_cost}", source, lambda: _compile_schema(orjson.loads(source), max_cost))


def _tool_grammar(grammar: ToolGrammar) -> _Compiled:
    return _cached(grammar.syntax, grammar.definition, lambda: _compile_tool_grammar(grammar))


def _cached(kind: str, source: bytes | str, compile_source: Callable[[], _Compiled]) -> _Compiled:
    compiled = _cache.get((kind, source))
    if compiled is None:
        compiled = compile_source()
        _cache.put((kind, source), compiled, len(source) + len(compiled.rules or ""))
    return compiled


def _compile_schema(schema: Json, max_cost: int) -> _Compiled:
    try:
        grammar = JsonGrammar(schema, max_cost)
        rules = grammar.rules.ebnf()
    except SchemaError as error:
        return _Compiled(fault=(str(error), spell(error.path)))
    except RecursionError:
        return _Compiled(fault=("the schema is nested too deeply", ""))
    if grammar.gap:
        return _Compiled(rules, grammar.rules.cost, (str(grammar.gap), spell(grammar.gap.path)))
    return _Compiled(rules, grammar.rules.cost, None if rules else ("no value can be written that fits the schema", ""))


def _compile_tool_grammar(grammar: ToolGrammar) -> _Compiled:
    try:
        if grammar.syntax == "lark":
            rules = lark_rules(grammar.definition)
        else:
            rules = Rules()
            rules.define("root", parse_regex(grammar.definition))
        spelled = rules.ebnf()
    except (UnsupportedError, RecursionError):
        return _Compiled()
    except MalformedError as error:
        return _Compiled(fault=(str(error), ""))
    return _Compiled(spelled, rules.cost, None if spelled else ("the grammar matches nothing", ""))
