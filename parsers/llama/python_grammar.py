"""The grammar of a Python call's arguments. Values are spelled as JSON, so that their schemas hold."""

import contextlib
import re
from collections.abc import Collection

from parsers.constraints.blocks import either, literal, optional, repeated, sequence
from parsers.constraints.content import ANY_OBJECT, MAX_REQUEST_COST, json_value, schema_cost
from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from parsers.reading.functions import dump

_KEYWORD = "[A-Za-z_][A-Za-z0-9_]*"
_DEFINITIONS = ("$defs", "definitions")
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "title", "description", "$schema"}
_OTHER_REFERENCE = re.compile(r'"\$ref": "(?!#/(\$defs|definitions)/)')
_MOST_KEYWORDS = 32
_MOST_REFERRING = 4  # Each gets its own copy of the definitions.
_COMMA = literal(", ")


def keywords_grammar(schema: Json, tool_count: int) -> Json:
    """`a=1, b="x"` for a plain list of properties, and `**{...}` for a schema that says more about the whole."""
    if schema in (ANY_OBJECT, {"type": "object"}):
        keyword = sequence({"type": "regex", "pattern": f"{_KEYWORD}="}, json_value({}))
        return optional(sequence(keyword, repeated(sequence(_COMMA, keyword))))
    values = _value_schemas(schema) if _is_plain(schema) else None
    # Each value is a grammar of its own, which costs more than the whole that the request was checked for.
    if values is not None and sum(map(schema_cost, values.values())) <= 2 * MAX_REQUEST_COST / tool_count:
        with contextlib.suppress(InvalidRequestError):  # An optional property may have no grammar of its own.
            return _declared_keywords(values, schema.get("required", ()))
    return sequence(literal("**"), json_value(schema))


def _value_schemas(schema: Json) -> dict[str, Json]:
    definitions = {key: schema[key] for key in _DEFINITIONS if key in schema}
    return {name: value | definitions if _refers(value) else value for name, value in schema["properties"].items()}


def _declared_keywords(values: dict[str, Json], required: Collection[str]) -> Json:
    keywords = [(sequence(literal(f"{name}="), json_value(value)), name in required) for name, value in values.items()]
    if not keywords:
        return literal("")
    return _at_least_one(keywords) if required else optional(_at_least_one(keywords))


def _refers(schema: Json) -> bool:
    return '"$ref"' in dump(schema)


def _is_plain(schema: Json) -> bool:
    properties = schema.get("properties")
    return (
        isinstance(properties, dict)
        and schema.keys() <= {*_PLAIN_OBJECT, *_DEFINITIONS}
        and not schema.get("additionalProperties")
        and len(properties) <= _MOST_KEYWORDS
        and set(schema.get("required", ())) <= properties.keys()
        and all(re.fullmatch(_KEYWORD, name) and isinstance(value, dict) for name, value in properties.items())
        and sum(map(_refers, properties.values())) <= _MOST_REFERRING
        and not _OTHER_REFERENCE.search(dump(schema))
    )


def _at_least_one(keywords: list[tuple[Json, bool]]) -> Json:
    """The keywords in order, with commas between those that are there."""
    (first, is_required), *rest = keywords
    if is_required or not rest:
        later = ((sequence(_COMMA, keyword), required) for keyword, required in rest)
        return sequence(first, *(keyword if required else optional(keyword) for keyword, required in later))
    with_more = sequence(optional(sequence(first, _COMMA)), _at_least_one(rest))
    return with_more if any(required for _, required in rest) else either(first, with_more)
