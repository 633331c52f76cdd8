"""The values that `const` and `enum` list, and what they show about the branches of a `oneOf`."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

from parsers.constraints.numbers import exact
from parsers.constraints.subschemas import Subschema, allowed_types, settings

_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null", int: "integer"}
_NUMBER_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda value, step: exact(value) % exact(step) == 0,
}
_STRING_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "minLength": lambda value, least: len(value) >= least,
    "maxLength": lambda value, most: len(value) <= most,
}
_TESTS = {"integer": _NUMBER_TESTS, "number": _NUMBER_TESTS, "string": _STRING_TESTS}


def listed_values(schemas: list[Subschema]) -> dict[Hashable, Any] | None:
    """The values that all of the schemas list and whose type and bounds fit. None if no schema lists any."""
    lists = settings(schemas, "enum") + [[value] for value in settings(schemas, "const")]
    if not lists:
        return None
    first, *others = ({_identity(value): value for value in values} for values in lists)
    types = allowed_types(schemas)
    limits = {
        kind: [(test, setting) for keyword, test in tests.items() for setting in settings(schemas, keyword)]
        for kind, tests in _TESTS.items()
    }
    return {
        identity: value
        for identity, value in first.items()
        if type_of(value) in types
        and all(identity in other for other in others)
        and all(test(value, setting) for test, setting in limits.get(type_of(value), ()))
    }


def type_of(value: Any) -> str:
    return _TYPE_NAMES.get(type(value)) or ("integer" if value == int(value) else "number")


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
