"""A schema that has been through the pre-pass, as a block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from parsers.conversation import Json
from parsers.grammar.blocks import JsonValue
from parsers.grammar.validation import GrammarError

# llguidance compiles by recursion, and at about 1,900 levels overflows its stack, which ends the process.
MAX_NESTING = 1200
_PROPERTIES_PER_LEVEL = 14
INDENTATION = r"\n(\t{1,10}| {0,40})"
"""Bounded, or a model can pad for ever. It is room for ten levels at four spaces each."""
_OPTIONS = {
    "whitespace_pattern": f" |{INDENTATION}",
    # Or a model that starts on `\u00e9` would be forced to finish with a control character.
    "json_allow_general_unicode_escapes": True,
}


@dataclass(frozen=True)
class Schema:
    root: Json
    definitions: Json

    def block(self) -> JsonValue:
        encoded_root = orjson.dumps(self.root)
        definitions = {"$defs": self.definitions} if b'"$ref"' in encoded_root else {}
        return JsonValue(orjson.dumps({"x-guidance": _OPTIONS} | self.root | definitions).decode())

    def part(self, subschema: Json) -> "Schema":
        return Schema(subschema, self.definitions)

    def resolved(self) -> Json:
        """The root, or the definition that it refers to."""
        return dict(self.definitions[_target(self.root)]) if "$ref" in self.root else self.root


def checked_schema(root: Any, definitions: Json) -> Schema:
    """Leaves out the definitions that no value fits, such as one that has to contain itself."""
    impossible = set(definitions)
    while possible := {name for name in impossible if _without(definitions[name], impossible) is not False}:
        impossible -= possible
    root = _without(root, impossible)
    if root is False:
        raise GrammarError("no value can be written that fits the schema")
    definitions = {name: _without(schema, impossible) for name, schema in definitions.items() if name not in impossible}
    # No chain of references passes a definition twice, and it ends at the first that refers to no other.
    referring = [schema for schema in definitions.values() if b'"$ref"' in orjson.dumps(schema)]
    if sum(map(_depth, [root, *referring])) + max(map(_depth, definitions.values()), default=0) > MAX_NESTING:
        raise GrammarError(f"the schema's references may lead more than {MAX_NESTING} levels deep")
    return Schema(root, definitions)


def _without(schema: Any, impossible: set[str]) -> Any:
    """The schema with False in place of all that needs an impossible definition."""
    if not schema:
        return schema
    if "$ref" in schema:
        return False if _target(schema) in impossible else schema
    schema = with_members(schema, lambda member: _without(member, impossible))
    needed = [schema["properties"][name] for name in schema.get("required", ())]
    needed += [*schema.get("prefixItems", ()), schema.get("items")][: schema.get("minItems", 0)]
    has_no_branch = "anyOf" in schema and all(branch is False for branch in schema["anyOf"])
    has_no_member = schema.get("minProperties") and all(member is False for member in members_of(schema))
    return False if has_no_branch or has_no_member or any(part is False for part in needed) else schema


def with_members(schema: Json, change: Callable[[Any], Any]) -> Json:
    """A copy in which each of `members_of` has been through `change`."""
    schema = dict(schema)
    for keyword in schema.keys() & {"items", "additionalProperties"}:
        schema[keyword] = change(schema[keyword])
    for keyword in schema.keys() & {"anyOf", "prefixItems"}:
        schema[keyword] = [change(member) for member in schema[keyword]]
    for keyword in schema.keys() & {"properties", "patternProperties"}:
        schema[keyword] = {name: change(member) for name, member in schema[keyword].items()}
    return schema


def members_of(schema: Json) -> Iterator[Any]:
    yield from (schema[keyword] for keyword in ("items", "additionalProperties") if keyword in schema)
    for keyword in "anyOf", "prefixItems":
        yield from schema.get(keyword, ())
    for keyword in "properties", "patternProperties":
        yield from schema.get(keyword, {}).values()


def _depth(schema: Any) -> int:
    if not schema:
        return 1
    width = len(schema.get("properties", ())) // _PROPERTIES_PER_LEVEL
    return 1 + width + max(map(_depth, members_of(schema)), default=0)


def _target(reference: Json) -> str:
    return str(reference["$ref"]).removeprefix("#/$defs/")
