"""What a tool's schema says of a value's type, for syntaxes in which `1.10` and `"1.10"` look the same.

It works on the schema as the caller wrote it, which may be invalid or circular. Whatever it can't make out allows
every type.
"""

from collections.abc import Iterator
from typing import Any

from parsers.conversation import Json
from parsers.grammar.subschemas import MAX_DEPTH, TYPES, type_of
from parsers.json_pointer import target_of


class Expected:
    def __init__(self, root: Json, schemas: list[Any] | None = None) -> None:
        """`schemas` are the parts of `root` that may describe the value. By default it is the root's own value."""
        self._root = root
        self._known_types: dict[int, frozenset[str]] = {}
        given = [root] if schemas is None else [schema for schema in schemas if isinstance(schema, dict)]
        self.identity = tuple(map(id, given))
        self._schemas = self._reachable(given)
        telling = [types for schema in given if (types := self._types(schema, depth=0)) != TYPES]
        self.types = frozenset().union(*telling) or TYPES
        """`number` always comes with `integer`."""

    def member(self, key: str | None) -> "Expected":
        """For the value under a key. None stands for any key that the schema doesn't name."""
        found: list[Any] = []
        for schema in self._schemas:
            properties = _setting(schema, "properties", dict)
            if key in properties:
                found.append(properties[key])
            else:
                found += _setting(schema, "patternProperties", dict).values()
                found.append(schema.get("additionalProperties"))
        return Expected(self._root, found)

    def item(self, index: int) -> "Expected":
        found: list[Any] = []
        for schema in self._schemas:
            if isinstance(schema.get("items"), list):  # An older draft's spelling.
                leading, rest = schema["items"], schema.get("additionalItems")
            else:
                leading, rest = _setting(schema, "prefixItems", list), schema.get("items")
            found.append(leading[index] if index < len(leading) else rest)
        return Expected(self._root, found)

    def lists(self, text: str) -> bool:
        """Whether an `enum` or `const` has this string."""
        return any(text in _listed(schema) for schema in self._schemas)

    def property_names(self) -> set[str]:
        return {name for schema in self._schemas for name in _setting(schema, "properties", dict)}

    def is_stranger(self, key: str) -> bool:
        """Whether the schema names properties, and this is none of them."""
        named = [properties for schema in self._schemas if (properties := _setting(schema, "properties", dict))]
        return bool(named) and not any(key in properties for properties in named)

    def required_nullables(self) -> list[str]:
        """The keys that have to be there and may be null. Of a union of objects, none are known."""
        records = [schema for schema in self._schemas if "properties" in schema]
        if len(records) != 1:
            return []
        required = [name for name in _setting(records[0], "required", list) if isinstance(name, str)]
        return [name for name in dict.fromkeys(required) if self.member(name).names_null]

    @property
    def names_null(self) -> bool:
        return "null" in self.types and self.types != TYPES

    def _reachable(self, given: list[Json]) -> list[Json]:
        found: dict[int, Json] = {}
        waiting = list(given)
        while waiting:
            schema = waiting.pop()
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                waiting += self._also_applying(schema)
                waiting += _setting(schema, "anyOf", list) + _setting(schema, "oneOf", list)
        return list(found.values())

    def _types(self, schema: Any, depth: int) -> frozenset[str]:
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return TYPES
        if id(schema) in self._known_types:
            return self._known_types[id(schema)]
        self._known_types[id(schema)] = TYPES  # This is what a circular reference finds.
        types = _own_types(schema)
        for other in self._also_applying(schema):
            types &= self._types(other, depth + 1)
        for keyword in "anyOf", "oneOf":
            if branches := _setting(schema, keyword, list):
                types &= frozenset().union(*[self._types(branch, depth + 1) for branch in branches])
        if schema.get("nullable") is True:
            types |= {"null"}
        self._known_types[id(schema)] = types
        return types

    def _also_applying(self, schema: Json) -> Iterator[Any]:
        yield from _setting(schema, "allOf", list)
        if pointer := _setting(schema, "$ref", str):
            yield target_of(pointer, self._root)


def _own_types(schema: Json) -> frozenset[str]:
    named = _setting(schema, "type", list) or [schema.get("type")]
    types = TYPES.intersection(name.lower() for name in named if isinstance(name, str)) or TYPES
    if "number" in types:
        types |= {"integer"}
    if values := _listed(schema):
        types = types.intersection(map(type_of, values)) or types
    return types


def _listed(schema: Json) -> list[Any]:
    return [schema["const"]] if "const" in schema else _setting(schema, "enum", list)


def _setting(schema: Json, keyword: str, kind: type) -> Any:
    """An empty one of its kind, if the setting is missing or of another kind."""
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()
