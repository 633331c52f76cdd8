"""Turns a JSON Schema into a grammar for values that are all valid, though not for every valid value.

xgrammar's own converter drops keywords without a word, lets bare control characters and quotes into strings with a
length or a pattern, and takes seconds over each `maxLength`.

A value is described by a list of subschemas that all apply to it. Each such list is one rule.
"""

from collections.abc import Hashable
from typing import Any

import orjson

from parsers.constraints import containers
from parsers.constraints.constants import are_disjoint, listed_values, type_of
from parsers.constraints.expressions import (
    ANY_TEXT,
    NOTHING,
    Expression,
    MalformedError,
    UnsupportedError,
    choice,
    reference,
    text,
)
from parsers.constraints.numbers import ANY_INTEGER, ANY_NUMBER, json_number
from parsers.constraints.rules import Rules
from parsers.constraints.strings import ANY_STRING, FORMATS, json_string, pattern_content
from parsers.constraints.subschemas import Path, SchemaError, Subschema, allowed_types, checked, having, settings
from parsers.conversation import Json

# What each type's keywords are. The ones after the bar can't be enforced.
_KEYWORDS = {
    "object": "properties required additionalProperties patternProperties propertyNames minProperties maxProperties"
    " | dependentRequired dependentSchemas dependencies unevaluatedProperties",
    "array": "items prefixItems additionalItems minItems maxItems uniqueItems | contains unevaluatedItems",
    "string": "pattern format minLength maxLength |",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf |",
}
_ENFORCED = {kind: keywords.partition("|")[0].split() for kind, keywords in _KEYWORDS.items()}
_REFUSED = {kind: keywords.partition("|")[2].split() for kind, keywords in _KEYWORDS.items()}
_UNCHECKED_ON_LISTED_VALUES = {kind: _ENFORCED[kind] + _REFUSED[kind] for kind in ("object", "array")}
_UNCHECKED_ON_LISTED_VALUES["string"] = ["pattern"]
# Charged for reading a subschema, so that the limit on a grammar's cost also bounds the time spent here.
_READING_COST = 0.2


class JsonGrammar:
    """Raises `SchemaError` if no grammar comes of the schema. What it can only leave out, it notes in `gap`."""

    def __init__(self, schema: Json, max_cost: float) -> None:
        self.rules = Rules(max_cost)
        self.gap: SchemaError | None = None
        self._root = checked(schema, ())
        self._values: dict[Hashable, Expression] = {}
        self._pending: list[tuple[str, list[Subschema], frozenset[Path]]] = []
        self._place: Path = ()
        try:
            self.rules.define("root", self.value([self._root]))
            while self._pending:
                name, schemas, decided = self._pending.pop()
                self._place = schemas[-1].path if schemas else self._place
                self.rules.define(name, self._body(schemas, decided))
        except UnsupportedError as error:
            raise SchemaError(str(error), self._place) from None

    def value(self, schemas: list[Subschema], decided: frozenset[Path] = frozenset()) -> Expression:
        """`decided` holds the unions that already have one of their branches among `schemas`."""
        schemas = self.expanded(schemas)
        key = frozenset(schema.path for schema in schemas), decided
        if key not in self._values:
            name = f"value_{len(self._values)}"
            self._values[key] = reference(name)
            self._pending.append((name, schemas, decided))
        return self._values[key]

    def expanded(self, schemas: list[Subschema]) -> list[Subschema]:
        """With all that `$ref` and `allOf` bring in."""
        found: dict[Path, Subschema] = {}
        waiting = schemas[::-1]
        while waiting:
            schema = waiting.pop()
            self.rules.spend(_READING_COST)
            if schema.keywords and schema.path not in found:
                found[schema.path] = schema
                waiting += schema.branches("allOf")[::-1]
                if "$ref" in schema.keywords:
                    waiting.append(schema.target(self._root))
        return list(found.values())

    def leave_out(self, schema: Subschema, keyword: str, reason: str = "is not supported") -> None:
        self.gap = self.gap or SchemaError(f"`{keyword}` {reason}", (*schema.path, keyword))

    def _body(self, schemas: list[Subschema], decided: frozenset[Path]) -> Expression:
        for schema, keyword in having(schemas, "not", "if", "$dynamicRef", "$recursiveRef", "$id"):
            if keyword == "not" and schema.keywords["not"] in ({}, True):
                return NOTHING
            if keyword != "$id" or (schema.path and b'"$ref"' in orjson.dumps(schema.keywords)):
                self.leave_out(schema, keyword)
        for schema, keyword in having(schemas, "anyOf", "oneOf"):
            if (union := (*schema.path, keyword)) not in decided:
                branches = [[*schemas, branch] for branch in schema.branches(keyword)]
                tag = self._tag(schema, branches) if keyword == "oneOf" else []
                return choice(*(self.value(branch + tag, decided | {union}) for branch in branches))
        if (listed := listed_values(schemas)) is not None:
            return self._listed(schemas, list(listed.values()))
        return choice(*(self._typed(kind, schemas) for kind in _types_to_write(schemas)))

    def _tag(self, union: Subschema, branches: list[list[Subschema]]) -> list[Subschema]:
        """What to ask of a value beyond its branch of a `oneOf`, so that it fits no other branch."""
        branches = [self.expanded(branch) for branch in branches]
        if are_disjoint(branches):
            return []
        objects = [branch for branch in branches if "object" in allowed_types(branch)]
        if are_disjoint(branches, ignored_type="object"):
            for name in (name for properties in settings(objects[0], "properties") for name in properties):
                fields = [self.expanded(containers.property_schemas(branch, name)) for branch in objects]
                if are_disjoint(fields):
                    return [Subschema({"required": [name]}, (*union.path, "oneOf", name))]
        self.leave_out(union, "oneOf", "needs branches that differ in type, in value or in one property's value")
        return []

    def _listed(self, schemas: list[Subschema], values: list[Any]) -> Expression:
        self.rules.spend(_READING_COST * sum(map(len, settings(schemas, "enum"))))
        for kind in {type_of(value) for value in values}:
            for schema, keyword in having(schemas, *_UNCHECKED_ON_LISTED_VALUES.get(kind, ())):
                self.leave_out(schema, keyword, "is not supported beside `enum` or `const`")
        return choice(*(text(orjson.dumps(value).decode()) for value in values))

    def _typed(self, kind: str, schemas: list[Subschema]) -> Expression:
        for schema, keyword in having(schemas, *_REFUSED.get(kind, ())):
            self.leave_out(schema, keyword)
        match kind:
            case "object":
                return containers.json_object(self, schemas)
            case "array":
                return containers.json_array(self, schemas)
            case "string":
                return self._string(schemas)
            case "number" | "integer":
                return self._number(kind, schemas)
        return text("null") if kind == "null" else choice(text("true"), text("false"))

    def _string(self, schemas: list[Subschema]) -> Expression:
        # A pattern beside a format is the stricter of the two, as Zod writes them.
        shapes = [(schema, "pattern") for schema, _ in having(schemas, "pattern")]
        shapes = shapes or [shape for shape in having(schemas, "format") if shape[0].keywords["format"] in FORMATS]
        shape = (shapes[0][1], shapes[0][0].keywords[shapes[0][1]]) if shapes else None
        for schema, keyword in shapes:
            if (keyword, schema.keywords[keyword]) != shape:
                self.leave_out(schema, keyword, "can't be enforced together with a second one")
        least, most = containers.count_range(schemas, "Length")
        if shape or least or most is not None:
            schema, keyword = shapes[0] if shapes else next(having(schemas, "minLength", "maxLength"))
            try:
                key = shape, least, most
                return self.rules.shared(key, lambda: json_string(self.rules, _content(shape), least, most))
            except MalformedError as error:
                raise SchemaError(str(error), (*schema.path, keyword)) from None
            except UnsupportedError as error:
                if self.rules.cost > self.rules.max_cost:
                    raise
                self.leave_out(schema, keyword, f"can't be enforced: {error}")
        return self.rules.shared("string", lambda: self.rules.add(ANY_STRING))

    def _number(self, kind: str, schemas: list[Subschema]) -> Expression:
        lower, upper = (
            [(schema.keywords[keyword], keyword != inclusive) for schema, keyword in having(schemas, inclusive, other)]
            for inclusive, other in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"))
        )
        steps = settings(schemas, "multipleOf")
        if not (lower or upper or steps):
            return self.rules.shared(kind, lambda: self.rules.add(ANY_INTEGER if kind == "integer" else ANY_NUMBER))
        steps += [1] if kind == "integer" else []
        key = tuple(lower), tuple(upper), tuple(steps)
        return self.rules.shared(key, lambda: json_number(self.rules, lower, upper, steps))


def _content(shape: tuple[str, str] | None) -> Expression:
    if shape is None:
        return ANY_TEXT
    return FORMATS[shape[1]] if shape[0] == "format" else pattern_content(shape[1])


def _types_to_write(schemas: list[Subschema]) -> list[str]:
    """Where no type is named, one that has keywords is what was meant."""
    types = allowed_types(schemas)
    if not settings(schemas, "type"):
        types = frozenset(kind for kind, keywords in _ENFORCED.items() if any(having(schemas, *keywords))) or types
    return sorted(types - {"integer"} if "number" in types else types)
