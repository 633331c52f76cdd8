"""Tells the schemas that llguidance is sure to compile.

Asking it takes a millisecond for each schema, which for a large set of tools is longer than the engine takes to compile
them all. Most tools' schemas are small, and have no two keywords that could contradict each other.
"""

from typing import Any

from parsers.conversation import Json
from parsers.grammar.json_value import Schema, members_of
from parsers.grammar.patterns import FORMAT_PATTERNS

_MOST_CHARACTERS = 4096
_LARGEST_LOWER_BOUND = 100
_LARGEST_UPPER_BOUND = 1_000_000
_RANGES = [("minLength", "maxLength"), ("minItems", "maxItems"), ("minimum", "maximum")]
_BOUNDS = {keyword for pair in _RANGES for keyword in pair}
_HARMLESS = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}


def is_sure_to_compile(schema: Schema, size: int) -> bool:
    """`size` is the length of its grammar."""
    return size <= _MOST_CHARACTERS and is_simple(schema.root)


def is_simple(schema: Any) -> bool:
    if not schema:
        return True
    others = schema.keys() - _HARMLESS
    if others == {"format"}:
        return True
    if others == {"pattern"}:
        return "enum" not in schema and schema["pattern"] in FORMAT_PATTERNS.values()
    if not others <= _BOUNDS or not all(_is_modest_range(schema, *pair) for pair in _RANGES):
        return False
    return all(map(is_simple, members_of(schema)))


def _is_modest_range(schema: Json, lower_keyword: str, upper_keyword: str) -> bool:
    lower = schema.get(lower_keyword, 0)
    upper = schema.get(upper_keyword, _LARGEST_UPPER_BOUND)
    if not (isinstance(lower, int) and isinstance(upper, int)):
        return False
    return 0 <= lower <= _LARGEST_LOWER_BOUND and lower <= upper <= _LARGEST_UPPER_BOUND
