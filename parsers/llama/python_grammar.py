"""The grammar of a Python call's arguments. Values are spelled as JSON, so that their schemas hold."""

import re

from parsers.constraints.blocks import either, literal, optional, repeated, sequence
from parsers.constraints.content import ANY_OBJECT, json_value
from parsers.conversation import Json
from parsers.reading.functions import dump

_KEYWORD = "[A-Za-z_][A-Za-z0-9_]*"
_DEFINITIONS = ("$defs", "definitions")
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "title", "description", "$schema"}
_OTHER_REFERENCE = re.compile(r'"\$ref": "(?!#/(\$defs|definitions)/)')
_MOST_KEYWORDS = 32
_COMMA = literal(", ")


def keywords_grammar(schema: Json) -> Json:
    """`a=1, b="x"` for a plain list of properties, and `**{...}` for a schema that says more about the whole."""
    if schema == ANY_OBJECT:
        keyword = sequence({"type": "regex", "pattern": f"{_KEYWORD}="}, json_value({}))
        return optional(sequence(keyword, repeated(sequence(_COMMA, keyword))))
    if not _is_plain(schema):
        return sequence(literal("**"), json_value(schema))
    definitions = {key: schema[key] for key in _DEFINITIONS if key in schema}
    keywords = [
        (sequence(literal(f"{name}="), json_value(value | definitions)), name in schema.get("required", ()))
        for name, value in schema.get("properties", {}).items()
    ]
    if not keywords:
        return literal("")
    return _at_least_one(keywords) if schema.get("required") else optional(_at_least_one(keywords))


def _is_plain(schema: Json) -> bool:
    properties = schema.get("properties", {})
    return (
        schema.keys() <= {*_PLAIN_OBJECT, *_DEFINITIONS}
        and not schema.get("additionalProperties")
        and len(properties) <= _MOST_KEYWORDS
        and set(schema.get("required", ())) <= properties.keys()
        and all(re.fullmatch(_KEYWORD, name) and isinstance(value, dict) for name, value in properties.items())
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
