"""Finds one's way around a JSON Schema: its subschemas, their places, their references and their validity."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from parsers.conversation import Json

Path = tuple[str | int, ...]
TYPES = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})
MAX_DEPTH = 100
MAX_BRANCHES = 1000


class SchemaError(Exception):
    def __init__(self, message: str, path: Path) -> None:
        super().__init__(message)
        self.path = path


@dataclass(frozen=True, slots=True)
class Subschema:
    keywords: Json
    path: Path
    trail: tuple[Path, ...] = ()
    """The subschemas that led here and describe the same value."""

    def child(self, *steps: str | int) -> "Subschema":
        """A subschema for a part of this one's value."""
        value: Any = self.keywords
        for step in steps:
            value = value[step]
        return checked(value, (*self.path, *steps))

    def leading_to(self, other: "Subschema") -> "Subschema":
        """`other`, as one more description of the same value."""
        trail = (*self.trail, self.path)
        if other.path in trail:
            raise SchemaError("the references go round in a circle", (*self.path, "$ref"))
        if len(trail) > MAX_DEPTH:
            raise SchemaError(f"more than {MAX_DEPTH} references and combinations are nested", self.path)
        return Subschema(other.keywords, other.path, trail)

    def branches(self, keyword: str) -> list["Subschema"]:
        count = len(self.keywords.get(keyword, ()))
        if count > MAX_BRANCHES:
            raise SchemaError(f"`{keyword}` may have {MAX_BRANCHES} branches", (*self.path, keyword))
        return [self.leading_to(self.child(keyword, index)) for index in range(count)]

    def target(self, root: "Subschema") -> "Subschema":
        pointer, place = self.keywords["$ref"], (*self.path, "$ref")
        if pointer != "#" and not pointer.startswith("#/"):
            raise SchemaError("only references inside the schema, such as `#/$defs/name`, are supported", place)
        value: Any = root.keywords
        path: list[str | int] = []
        try:
            for step in unquote(pointer).split("/")[1:]:
                path.append(int(step) if isinstance(value, list) else step.replace("~1", "/").replace("~0", "~"))
                value = value[path[-1]]
        except (LookupError, TypeError, ValueError):
            raise SchemaError(f"{pointer!r} refers to nothing", place) from None
        return self.leading_to(checked(value, tuple(path)))


def checked(value: object, path: Path) -> Subschema:
    if isinstance(value, bool):
        return Subschema({} if value else {"enum": []}, path)
    if not isinstance(value, dict):
        raise SchemaError("a schema is an object or a boolean", path)
    for keyword, setting in value.items():
        if (rule := _SETTINGS.get(keyword)) and not rule[0](setting):
            raise SchemaError(f"`{keyword}` must be {rule[1]}", (*path, keyword))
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
        types &= named | {"integer"} if "number" in named else named
    return types


def spell(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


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
