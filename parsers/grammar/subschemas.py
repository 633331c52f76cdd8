"""Finds one's way around a JSON Schema: its subschemas, their places, their references and their validity.

Most functions here take a list of subschemas that all describe one value, and say what they demand together. A
*setting* is what a keyword is set to.
"""

import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from parsers.conversation import Json
from parsers.grammar.lark import LARGEST_COUNT
from parsers.grammar.validation import GrammarError
from parsers.json_pointer import follow

Path = tuple[str | int, ...]
TYPES = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})
MAX_DEPTH = 100
MAX_BRANCHES = 1000
_BOUND_TESTS: dict[str, tuple[tuple[type, ...], Callable[[Any, Any], bool]]] = {
    "minimum": ((int, float), operator.ge),
    "maximum": ((int, float), operator.le),
    "exclusiveMinimum": ((int, float), operator.gt),
    "exclusiveMaximum": ((int, float), operator.lt),
    "multipleOf": ((int, float), lambda value, unit: Fraction(str(value)) % Fraction(str(unit)) == 0),
    "minLength": ((str,), lambda value, least: len(value) >= least),
    "maxLength": ((str,), lambda value, most: len(value) <= most),
}
_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null", int: "integer"}


@dataclass(frozen=True, slots=True, eq=False)
class Subschema:
    keywords: Json
    path: Path
    trail: tuple[Path, ...] = ()
    """The subschemas that led here and describe the same value."""

    def child(self, *keys: str | int) -> "Subschema":
        """A subschema for a part of this one's value."""
        value: Any = self.keywords
        for key in keys:
            value = value[key]
        return checked(value, (*self.path, *keys))

    def leading_to(self, other: "Subschema") -> "Subschema":
        """`other`, as one more description of the same value."""
        trail = (*self.trail, self.path)
        if other.path in trail:
            raise GrammarError("the references go round in a circle", (*self.path, "$ref"))
        if len(trail) > MAX_DEPTH:
            raise GrammarError(f"more than {MAX_DEPTH} references and combinations are nested", self.path)
        return Subschema(other.keywords, other.path, trail)

    def branches(self, keyword: str) -> list["Subschema"]:
        count = len(self.keywords.get(keyword, ()))
        if count > MAX_BRANCHES:
            raise GrammarError(f"`{keyword}` may have {MAX_BRANCHES} branches", (*self.path, keyword))
        return [self.leading_to(self.child(keyword, index)) for index in range(count)]

    def target(self, root: "Subschema") -> "Subschema":
        pointer = self.keywords["$ref"]
        place = (*self.path, "$ref")
        if pointer != "#" and not pointer.startswith("#/"):
            raise GrammarError("only references inside the schema, such as `#/$defs/name`, are supported", place)
        found = follow(pointer, root.keywords)
        if found is None:
            raise GrammarError(f"{pointer!r} refers to nothing", place)
        return self.leading_to(checked(*found))


def checked(value: object, path: Path) -> Subschema:
    if isinstance(value, bool):
        return Subschema({} if value else {"enum": []}, path)
    if not isinstance(value, dict):
        raise GrammarError("a schema is an object or a boolean", path)
    for keyword, setting in value.items():
        if keyword in _SETTINGS:
            is_valid, wanted = _SETTINGS[keyword]
            if not is_valid(setting):
                raise GrammarError(f"`{keyword}` must be {wanted}", (*path, keyword))
    return Subschema(value, path)


def settings(schemas: list[Subschema], keyword: str) -> list[Any]:
    return [schema.keywords[keyword] for schema in schemas if keyword in schema.keywords]


def having(schemas: list[Subschema], *keywords: str) -> Iterator[tuple[Subschema, str]]:
    return ((schema, keyword) for schema in schemas for keyword in keywords if keyword in schema.keywords)


def allowed_types(schemas: list[Subschema]) -> frozenset[str]:
    """`number` always comes with `integer`."""
    types = TYPES
    for setting in settings(schemas, "type"):
        named = {setting} if isinstance(setting, str) else set(setting)
        if "number" in named:
            named.add("integer")
        types &= named
    return types


def counts(schemas: list[Subschema], unit: str, largest_minimum: float) -> dict[str, int]:
    """The tightest `minItems` and `maxItems`, or the like."""
    found = {}
    for schema, keyword in having(schemas, f"min{unit}"):
        if schema.keywords[keyword] > largest_minimum:
            raise GrammarError(f"`{keyword}` may be {largest_minimum}", (*schema.path, keyword))
        found[keyword] = int(max(settings(schemas, keyword)))
    most = min(settings(schemas, f"max{unit}"), default=LARGEST_COUNT)
    if most < LARGEST_COUNT:
        found[f"max{unit}"] = int(most)
    return found


def property_schemas(schemas: list[Subschema], name: str) -> list[Subschema]:
    found = []
    for schema in schemas:
        if name in schema.keywords.get("properties", ()):
            found.append(schema.child("properties", name))
        elif "additionalProperties" in schema.keywords and not schema.keywords.get("patternProperties"):
            found.append(schema.child("additionalProperties"))
    return found


def item_schemas(schemas: list[Subschema]) -> list[list[Subschema]]:
    """What applies to each of an array's leading items, and last what applies to the rest."""
    keywords = []
    for schema in schemas:
        is_old_draft = isinstance(schema.keywords.get("items"), list)
        keywords.append(("items", "additionalItems") if is_old_draft else ("prefixItems", "items"))
    lengths = [len(schema.keywords.get(leading, ())) for schema, (leading, _) in zip(schemas, keywords, strict=True)]
    items: list[list[Subschema]] = [[] for _ in range(max(lengths) + 1)]
    for schema, (leading, rest), length in zip(schemas, keywords, lengths, strict=True):
        for index, found in enumerate(items):
            if index < length:
                found.append(schema.child(leading, index))
            elif rest in schema.keywords:
                found.append(schema.child(rest))
    return items


def listed_values(schemas: list[Subschema]) -> dict[Hashable, Any] | None:
    """The values that every `enum` and `const` lists and that fit the types and bounds. None if there is no list."""
    lists = settings(schemas, "enum") + [[value] for value in settings(schemas, "const")]
    if not lists:
        return None
    first, *others = ({_identity(value): value for value in values} for values in lists)
    shared = set(first).intersection(*others)
    types = allowed_types(schemas)
    typed = {identity: value for identity, value in first.items() if identity in shared and type_of(value) in types}
    for schema, keyword in having(schemas, *_BOUND_TESTS):
        kinds, fits = _BOUND_TESTS[keyword]
        setting = schema.keywords[keyword]
        typed = {key: value for key, value in typed.items() if type(value) not in kinds or fits(value, setting)}
    return typed


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return _TYPE_NAMES[type(value)]


def are_disjoint(branches: list[list[Subschema]], ignored_type: str | None = None) -> bool:
    """Whether types and listed values alone show that no value fits two branches."""
    whole_types: list[str] = []
    values: list[tuple[str, Hashable]] = []
    for branch in branches:
        if (listed := listed_values(branch)) is None:
            whole_types += allowed_types(branch) - {ignored_type}
        else:
            values += [(type_of(value), key) for key, value in listed.items() if type_of(value) != ignored_type]
    types = set(whole_types)
    is_unique = len(types) == len(whole_types) and len(set(values)) == len(values)
    return is_unique and not any(kind in types for kind, _ in values)


def _identity(value: Any) -> Hashable:
    """Equal for values that JSON Schema holds equal: 1 is 1.0, and is not true."""
    if isinstance(value, dict):
        return frozenset((key, _identity(inner)) for key, inner in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    return repr(value).encode() if isinstance(value, bool) else value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_type(value: Any) -> bool:
    names = [value] if isinstance(value, str) else value
    return _is_names(names) and bool(names) and TYPES.issuperset(names)


def _each(keywords: str, test: Callable[[Any], bool], wanted: str) -> dict[str, tuple[Callable[[Any], bool], str]]:
    return dict.fromkeys(keywords.split(), (test, wanted))


# `jsonschema`'s own check of a schema takes seconds on the largest ones that are allowed.
_SETTINGS = {
    **_each("type", _is_type, f"one or more of {', '.join(sorted(TYPES))}"),
    **_each("required", _is_names, "an array of strings"),
    **_each("$ref pattern format", lambda value: isinstance(value, str), "a string"),
    **_each("uniqueItems", lambda value: isinstance(value, bool), "a boolean"),
    **_each("enum prefixItems", lambda value: isinstance(value, list), "an array"),
    **_each("allOf anyOf oneOf", lambda value: isinstance(value, list) and bool(value), "an array of schemas"),
    **_each("properties patternProperties $defs definitions", lambda value: isinstance(value, dict), "an object"),
    **_each("minimum maximum exclusiveMinimum exclusiveMaximum", _is_number, "a number"),
    **_each("multipleOf", lambda value: _is_number(value) and value > 0, "a number above 0"),
    **_each(
        "minLength maxLength minItems maxItems minProperties maxProperties",
        lambda value: _is_number(value) and value >= 0 and value == int(value),
        "a whole number, 0 or more",
    ),
}
