"""Takes a plain schema apart, for syntaxes that spell each argument on its own and not as one JSON value."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from parsers.conversation import Json
from parsers.grammar.blocks import Block, Repeat, Rule, either, optional, sequence
from parsers.grammar.json_value import Schema
from parsers.grammar.subschemas import type_of
from parsers.interruption import stop_if_unwanted

_MOST_KEYWORDS = 100
_MOST_BYTES = 1 << 18  # Each value that refers to a definition gets its own copy of it.
_REFERENCE = re.compile(rb'"\$ref":"#/\$defs/(\d+)"')
_ANY_VALUE: list[Json] = [
    {"type": "string"},
    {"type": "number"},
    {"type": "boolean"},
    {"type": "null"},
    {"type": "array", "items": {}},
    {"type": "object", "additionalProperties": {}},
]


class Keyword(NamedTuple):
    name: str
    schema: Schema
    is_required: bool


def keywords_of(schema: Schema) -> list[Keyword] | None:
    """None unless the schema is a plain list of properties."""
    root = schema.resolved()
    if root.get("additionalProperties") is not False or root.keys() & {"patternProperties", "minProperties"}:
        return None
    possible = possible_properties(root)
    if len(possible) > _MOST_KEYWORDS:
        return None
    keywords = [Keyword(name, part_of(schema, value), name in root["required"]) for name, value in possible.items()]
    size = sum(len(keyword.schema.block().schema) for keyword in keywords)
    return keywords if size <= _MOST_BYTES else None


def possible_properties(record: Json) -> dict[str, Json]:
    return {name: value for name, value in record.get("properties", {}).items() if value is not False}


def part_of(schema: Schema, subschema: Json) -> Schema:
    """A subschema, with only those of the definitions that it leads to."""
    definitions: Json = {}
    waiting = [subschema]
    while waiting:
        stop_if_unwanted()
        for number in _REFERENCE.findall(orjson.dumps(waiting.pop())):
            name = number.decode()
            if name in schema.definitions and name not in definitions:
                definitions[name] = schema.definitions[name]
                waiting.append(definitions[name])
    return Schema(subschema, definitions)


def branches_of(schema: Schema, subschema: Json) -> list[Json]:
    """What a value may be, as schemas of one type each."""
    stop_if_unwanted()
    branches: list[Json] = []
    seen: set[int] = set()
    waiting: list[Any] = [subschema]
    while waiting:
        branch = waiting.pop()
        if branch is False or id(branch) in seen:
            continue
        seen.add(id(branch))
        if branch == {}:
            return _ANY_VALUE
        if "$ref" in branch:
            waiting.append(schema.part(branch).resolved())
        elif "anyOf" in branch:
            waiting += reversed(branch["anyOf"])
        else:
            branches.append(branch)
    return branches


def is_any_value(branches: list[Json]) -> bool:
    return branches is _ANY_VALUE


def branch_type(branch: Json) -> str:
    return str(branch.get("type") or type_of(branch["enum"][0]))


def schema_of_container(value: Json | list[Any]) -> Json:
    """The schema that only this object or array fits, so that it can be spelled part by part."""
    if isinstance(value, list):
        items = [{"enum": [item]} for item in value]
        return {"type": "array", "prefixItems": items, "items": False, "minItems": len(value)}
    properties = {name: {"enum": [member]} for name, member in value.items()}
    return {"type": "object", "properties": properties, "required": list(value), "additionalProperties": False}


def in_order(members: Sequence[tuple[Block, bool]], separator: Block | str, may_be_empty: bool = True) -> Block:
    """Each member comes with whether it is required. The separator stands between those that are there."""
    # Built from the back. `first` is the members from here on when none came before, and `later` when some did.
    first: Block | None = None
    later: Block | None = None
    for member, is_required in reversed(members):
        from_here = Rule(sequence(member, later))
        after_another = sequence(separator, from_here)
        if is_required:
            first = from_here
            later = after_another
        else:
            first = Rule(either(from_here, first))
            later = Rule(either(after_another, later or sequence()))
    if may_be_empty and not any(is_required for _, is_required in members):
        return optional(first)
    return sequence(first)


def counted(
    leading: Sequence[Block], rest: Block | None, least: int, most: int | None, separator: Block | str
) -> Block:
    """The `leading` items and then any number of `rest`, cut off anywhere from `least` to `most` items."""
    items = [*leading[:1], *(sequence(separator, item) for item in leading[1:])]
    if rest is not None:
        items = items or [rest]
        items += [sequence(separator, rest)] * (least - len(items))
    items = items[:most]
    tail: Block | None = None
    if rest is not None and most != len(items):
        tail = Repeat(sequence(separator, rest), None if most is None else most - len(items))
    for item in reversed(items[least:]):
        tail = Rule(optional(item, tail))
    return sequence(*items[:least], tail)
