"""For syntaxes that spell each argument on its own, such as Python's."""

from collections.abc import Sequence
from typing import NamedTuple

from parsers.grammar.blocks import Block, either, optional, sequence
from parsers.grammar.json_value import Schema

_MOST_KEYWORDS = 100
_MOST_BYTES = 1 << 18  # Each value that refers to a definition gets its own copy of them all.


class Keyword(NamedTuple):
    name: str
    schema: Schema
    is_required: bool


def keywords_of(schema: Schema) -> list[Keyword] | None:
    """None unless the schema is a plain list of properties."""
    root = schema.resolved()
    if root.get("additionalProperties") is not False or root.keys() & {"patternProperties", "minProperties"}:
        return None
    possible = {name: value for name, value in root.get("properties", {}).items() if value is not False}
    if len(possible) > _MOST_KEYWORDS:
        return None
    keywords = [Keyword(name, schema.part(value), name in root["required"]) for name, value in possible.items()]
    return keywords if sum(len(each.schema.block().schema) for each in keywords) <= _MOST_BYTES else None


def in_order(members: Sequence[tuple[Block, bool]], separator: str) -> Block:
    """Each member comes with whether it is required. The separator stands between those that are there."""
    # Built from the back. `first` is the members from here on when none came before, and `later` when some did.
    first: Block | None = None
    later = sequence()
    for member, is_required in reversed(members):
        from_here = sequence(member, later)
        first = from_here if is_required else either(from_here, first)
        later = sequence(separator, from_here) if is_required else either(sequence(separator, from_here), later)
    return sequence(first) if any(is_required for _, is_required in members) else optional(first)
