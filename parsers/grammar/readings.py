"""Reads one schema or grammar that a client wrote.

That is like running a client's program: llguidance may take minutes or gigabytes over a few bytes, or end the process.
So a server calls `read` only in a worker process. A `GrammarSource` and a `Reading` are what goes there and comes back.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson

from parsers.conversation import Json, ToolGrammar
from parsers.grammar.blocks import CustomText
from parsers.grammar.custom import custom_text
from parsers.grammar.json_value import Schema, checked_schema, with_members
from parsers.grammar.lark import LarkWriter
from parsers.grammar.schema import PlainSchema
from parsers.grammar.simple import is_simple, is_sure_to_compile
from parsers.grammar.validation import GrammarError, fault_in, fits_no_value


class GrammarSource(NamedTuple):
    syntax: Literal["schema", "regex", "lark"]
    text: bytes


@dataclass(frozen=True, slots=True)
class Reading:
    schema: Schema | None = None
    custom: CustomText | None = None
    size: int = 0
    """The length of its grammar."""
    fault: str = ""
    """Why there is no result, or why it falls short."""
    place: str = ""
    """Where in the schema that fault is."""


def read(source: GrammarSource) -> Reading:
    if source.syntax != "schema":
        return _read_grammar(ToolGrammar(source.syntax, source.text.decode()))
    schema = orjson.loads(source.text)
    reading = _read_schema(schema, cautious=False)
    if reading.fault and not (second := _read_schema(schema, cautious=True)).fault:
        return second
    return reading


def _read_grammar(grammar: ToolGrammar) -> Reading:
    try:
        custom = custom_text(grammar)
    except GrammarError as error:
        return Reading(fault=str(error))
    return Reading(custom=custom, size=len(grammar.definition))


def _read_schema(source: Json, cautious: bool) -> Reading:
    try:
        plain = PlainSchema(source, cautious)
        schema = _without_impossible_parts(checked_schema(plain.root, plain.definitions))
        lark = LarkWriter().write(schema.block())
    except GrammarError as error:
        return Reading(fault=str(error), place=_spell(error.path))
    except (RecursionError, orjson.JSONEncodeError):
        return Reading(fault="the schema is nested too deeply")
    if not is_sure_to_compile(schema, len(lark)) and (fault := fault_in(lark)):
        return Reading(fault=fault.replace("Unsatisfiable schema", "no value can be written that fits the schema"))
    if plain.gap:
        return Reading(schema, size=len(lark), fault=str(plain.gap), place=_spell(plain.gap.path))
    return Reading(schema, size=len(lark))


def _without_impossible_parts(schema: Schema) -> Schema:
    """llguidance passes over a part that no value fits, but not where a syntax spells that part on its own."""
    if is_simple(schema.root):
        return schema
    definitions = {name: _if_possible(definition) for name, definition in schema.definitions.items()}
    return checked_schema(_if_possible(schema.root), definitions)


def _if_possible(schema: Any) -> Any:
    if is_simple(schema) or "$ref" in schema:
        return schema
    if schema.get("type") in ("object", "array") or "anyOf" in schema:
        if any(schema.get(f"min{unit}", 0) > schema.get(f"max{unit}", math.inf) for unit in ("Items", "Properties")):
            return False
        return with_members(schema, _if_possible)
    return False if fits_no_value(orjson.dumps(schema)) else schema


def _spell(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
