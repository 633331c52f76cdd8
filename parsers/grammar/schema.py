"""The pre-pass: rewrites a JSON Schema as a plain one that llguidance compiles, and that only valid values fit.

llguidance can't combine `allOf`, `oneOf` and the neighbours of a `$ref` once they recur, and its errors name no place.
So each value is described here by the list of all the subschemas that apply to it, and each such list is merged into
one schema. A list that a `$ref` leads to becomes a definition, which is how recursion ends.
"""

import math
from collections.abc import Hashable
from fractions import Fraction
from typing import Any

import orjson

from parsers.conversation import Json
from parsers.grammar import subschemas as sub
from parsers.grammar.lark import LARGEST_COUNT
from parsers.grammar.patterns import FORMAT_PATTERNS, LLGUIDANCE_FORMATS, string_pattern
from parsers.grammar.subschemas import Path, Subschema, having, settings
from parsers.grammar.validation import GrammarError, UnenforceableError, fits_no_value

MAX_SUBSCHEMAS = 100_000
MAX_MIN_COUNT = 100_000
MAX_OPTIONAL_PROPERTIES = 1000
_LARGEST_EXACT = 2**53
_LARGEST_BOUND = 2**63 - 1024
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_KEYWORDS = {
    "object": [
        *("properties", "required", "additionalProperties", "patternProperties"),
        *("propertyNames", "minProperties", "maxProperties"),
    ],
    "array": ["items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems"],
    "string": ["pattern", "minLength", "maxLength"],
    "number": [*_BOUNDS, "multipleOf"],
}
_REFUSED = {
    "any": ["not", "if", "$dynamicRef", "$recursiveRef"],
    "object": ["dependentRequired", "dependentSchemas", "dependencies", "unevaluatedProperties"],
    "array": ["contains", "unevaluatedItems"],
}
_MEANINGFUL = {"type", "enum", "const", "anyOf", "oneOf", "format"}.union(*_KEYWORDS.values(), *_REFUSED.values())
_KEY = Subschema({"type": "string"}, ("propertyNames", "type"))
_Plain = Json | bool


class PlainSchema:
    """Raises `GrammarError` if nothing comes of the schema. The first keyword that it has to leave out is `gap`.

    A `cautious` pass is for a schema that failed without it. It allows no properties beside named ones, and leaves out
    the strings and numbers that nothing fits, which llguidance does not always avoid.
    """

    def __init__(self, schema: Json, cautious: bool) -> None:
        self._is_cautious = cautious
        self.gap: GrammarError | None = None
        self.definitions: dict[str, _Plain] = {}
        self._root = sub.checked(schema, ())
        self._references: dict[Hashable, Json] = {}
        self._undefined: list[tuple[str, list[Subschema], frozenset[Path]]] = []
        self._subschemas_read = 0
        self.root = self._merge(self._expand([self._root]), frozenset())
        while self._undefined:
            name, schemas, decided = self._undefined.pop()
            self.definitions[name] = self._merge(schemas, decided)

    def _value(self, given: list[Subschema], decided: frozenset[Path] = frozenset()) -> _Plain:
        """`decided` holds the unions that already have one of their branches among `given`."""
        schemas = self._expand(given)
        if all(schema in given for schema in schemas):
            return self._merge(schemas, decided)
        key = frozenset(schema.path for schema in schemas), decided
        if key not in self._references:
            name = str(len(self._references))
            self._references[key] = {"$ref": f"#/$defs/{name}"}
            self._undefined.append((name, schemas, decided))
        return self._references[key]

    def _expand(self, given: list[Subschema]) -> list[Subschema]:
        """With all that `$ref` and `allOf` bring in, and without what says nothing of the value itself."""
        found: dict[Path, Subschema] = {}
        waiting = given[::-1]
        while waiting:
            schema = waiting.pop()
            self._subschemas_read += 1
            if self._subschemas_read > MAX_SUBSCHEMAS:
                raise GrammarError(f"the schema's combinations expand to over {MAX_SUBSCHEMAS} subschemas")
            if schema.path not in found:
                found[schema.path] = schema
                waiting += schema.branches("allOf")[::-1]
                waiting += [schema.target(self._root)] if "$ref" in schema.keywords else []
                if schema.path and "$id" in schema.keywords and "'$ref'" in repr(schema.keywords):
                    self._leave_out(schema, "$id")
        return [schema for schema in found.values() if not _MEANINGFUL.isdisjoint(schema.keywords)]

    def _leave_out(self, schema: Subschema, keyword: str, reason: str = "is not supported") -> None:
        self.gap = self.gap or GrammarError(f"`{keyword}` {reason}", (*schema.path, keyword))

    def _merge(self, schemas: list[Subschema], decided: frozenset[Path]) -> _Plain:
        if not schemas:
            return {}
        for schema, keyword in having(schemas, *_REFUSED["any"]):
            if keyword == "not" and schema.keywords["not"] in ({}, True):
                return False
            self._leave_out(schema, keyword)
        for schema, keyword in having(schemas, "anyOf", "oneOf"):
            union = (*schema.path, keyword)
            if union not in decided:
                branches = [[*schemas, branch] for branch in schema.branches(keyword)]
                tag = self._tag(schema, branches) if keyword == "oneOf" else []
                return _any_of([self._value(branch + tag, decided | {union}) for branch in branches])
        listed = sub.listed_values(schemas)
        if listed is not None:
            return self._listed(schemas, list(listed.values()))
        return _any_of([self._typed(kind, schemas) for kind in _types_to_write(schemas)])

    def _tag(self, union: Subschema, branches: list[list[Subschema]]) -> list[Subschema]:
        """What to ask of a value beyond its branch of a `oneOf`, so that it fits no other branch."""
        branches = [self._expand(branch) for branch in branches]
        if sub.are_disjoint(branches):
            return []
        objects = [branch for branch in branches if "object" in sub.allowed_types(branch)]
        if sub.are_disjoint(branches, ignored_type="object"):
            for name in (name for properties in settings(objects[0], "properties") for name in properties):
                if sub.are_disjoint([self._expand(sub.property_schemas(branch, name)) for branch in objects]):
                    return [Subschema({"required": [name]}, (*union.path, "oneOf", name))]
        self._leave_out(union, "oneOf", "needs branches that differ in type, in value or in one property's value")
        return []

    def _listed(self, schemas: list[Subschema], values: list[Any]) -> _Plain:
        by_type: dict[str, list[Any]] = {}
        for value in values:
            by_type.setdefault(sub.type_of(value), []).append(value)
        branches: list[_Plain] = []
        for kind, members in by_type.items():
            if kind in ("object", "array"):
                for schema, keyword in having(schemas, *_KEYWORDS[kind], *_REFUSED[kind]):
                    self._leave_out(schema, keyword, "is not supported beside `enum` or `const`")
                branches.append({"enum": members})
            elif kind == "integer" and max(map(abs, members)) > _LARGEST_EXACT:  # llguidance would round them.
                for schema, keyword in having(schemas, "enum", "const"):
                    self._leave_out(schema, keyword, "can't hold an integer past 2^53 exactly")
                branches.append({"type": "integer"})
            else:
                patterns = [{"pattern": pattern} for pattern in self._patterns(schemas)] if kind == "string" else []
                branches.append(self._if_possible(_all_of({"enum": members}, patterns)))
        return _any_of(branches)

    def _typed(self, kind: str, schemas: list[Subschema]) -> _Plain:
        for schema, keyword in having(schemas, *_REFUSED.get(kind, ())):
            self._leave_out(schema, keyword)
        if kind == "array":
            return self._array(schemas)
        if kind != "object":
            return self._scalar(kind, schemas)
        names = [name for key in ("properties", "required") for each in settings(schemas, key) for name in each]
        return self._object_with_names(schemas, list(dict.fromkeys(names))) if names else self._map(schemas)

    def _scalar(self, kind: str, schemas: list[Subschema]) -> _Plain:
        parts: list[Json] = []
        if kind == "string":
            parts += [{"pattern": pattern} for pattern in self._patterns(schemas)]
            if not parts:  # A pattern beside a format is the stricter, as Zod writes them.
                parts += filter(None, map(_format, settings(schemas, "format")))
            parts.append(sub.counts(schemas, "Length", MAX_MIN_COUNT))
        elif kind in ("number", "integer"):
            for schema, keyword in having(schemas, *_KEYWORDS["number"]):
                parts.append({keyword: _inwards(keyword, schema.keywords[keyword])})
            units = {Fraction(str(unit)).numerator for unit in settings(schemas, "multipleOf")}
            if len(units) > 1 and math.prod(units) > LARGEST_COUNT:  # llguidance's common multiple would overflow.
                self._leave_out(*next(having(schemas, "multipleOf")), "is too large beside another")
        return self._if_possible(_all_of({"type": kind}, parts))

    def _if_possible(self, scalar: Json) -> _Plain:
        """In a cautious pass, False if no value fits its keywords."""
        if self._is_cautious and len(scalar) > 1 and fits_no_value(orjson.dumps(scalar)):
            return False
        return scalar

    def _patterns(self, schemas: list[Subschema]) -> list[str]:
        patterns = []
        for schema, keyword in having(schemas, "pattern"):
            try:
                patterns.append(string_pattern(schema.keywords[keyword]))
            except UnenforceableError as error:
                self.gap = self.gap or GrammarError(str(error), (*schema.path, keyword))
            except GrammarError as error:
                raise GrammarError(str(error), (*schema.path, keyword)) from None
        return patterns

    def _array(self, schemas: list[Subschema]) -> Json:
        array: Json = {"type": "array"} | sub.counts(schemas, "Items", MAX_MIN_COUNT)
        for schema, keyword in having(schemas, "uniqueItems"):
            if schema.keywords[keyword] and array.get("maxItems", 2) > 1:
                self._leave_out(schema, keyword)
        *leading, rest = (self._value(item) for item in sub.item_schemas(schemas))
        if leading:
            array["prefixItems"] = leading
        return array | {"items": rest}

    def _object_with_names(self, schemas: list[Subschema], names: list[str]) -> Json:
        """It gets other properties than those named only where its schema says that it takes them."""
        required = {name for listed in settings(schemas, "required") for name in listed}
        if len(names) - len(required) > MAX_OPTIONAL_PROPERTIES:
            place = (*next(having(schemas, "properties"))[0].path, "properties")
            raise GrammarError(f"an object may have {MAX_OPTIONAL_PROPERTIES} optional properties", place)
        about_keys = list(having(schemas, "patternProperties", "propertyNames", "minProperties", "maxProperties"))
        for schema, keyword in about_keys:
            if not _holds_for_any_of(names, required, keyword, schema.keywords[keyword]):
                self._leave_out(schema, keyword, "is not supported beside these `properties`")
        others = [schema.child(keyword) for schema, keyword in having(schemas, "additionalProperties")]
        takes_others = others and not (about_keys or self._is_cautious)
        merged: Json = {
            "type": "object",
            "properties": {name: self._value(sub.property_schemas(schemas, name)) for name in names},
            "required": [name for name in names if name in required],
            "additionalProperties": self._value(others) if takes_others else False,
        }
        if any(settings(schemas, "minProperties")) and not required:
            merged["minProperties"] = 1
        return merged

    def _map(self, schemas: list[Subschema]) -> Json:
        keys = [_KEY, *(schema.child(keyword) for schema, keyword in having(schemas, "propertyNames"))]
        values = []
        for schema in schemas:
            patterns = list(schema.keywords.get("patternProperties", ()))
            if len(patterns) > 1:
                self._leave_out(schema, "patternProperties", "may have one pattern")
            elif patterns:
                keys.append(Subschema({"pattern": patterns[0]}, (*schema.path, "patternProperties")))
                values.append(schema.child("patternProperties", patterns[0]))
            elif "additionalProperties" in schema.keywords:
                values.append(schema.child("additionalProperties"))
            if schema.keywords.get("minProperties", 0) > 1:
                self._leave_out(schema, "minProperties", "above 1 is not supported, since keys may repeat")
        key = self._merge(self._expand(keys), frozenset())
        if not _is_one_condition(key):
            for schema, keyword in having(schemas, "propertyNames", "patternProperties"):
                self._leave_out(schema, keyword, "may have a list, a pattern or a length, and only one of them")
        value = self._value(values)
        return {"type": "object"} | sub.counts(schemas, "Properties", math.inf) | _members(key, value)


def _members(key: _Plain, value: _Plain) -> Json:
    """llguidance has no `propertyNames`, so the keys' schema becomes one pattern."""
    if key == {"type": "string"}:
        return {"additionalProperties": value}
    pattern = _key_pattern(key)
    return {"patternProperties": {pattern: value} if pattern else {}, "additionalProperties": False}


def _is_one_condition(key: _Plain) -> bool:
    """Whether `_key_pattern` says all that the keys' schema does."""
    if not isinstance(key, dict):
        return True
    if "anyOf" in key:
        return all(map(_is_one_condition, key["anyOf"]))
    return key.keys() - {"type"} in ({"enum"}, {"pattern"}) or key.keys() <= {"type", "minLength", "maxLength"}


def _key_pattern(key: _Plain) -> str | None:
    if not isinstance(key, dict):
        return None
    if "anyOf" in key:
        return "|".join(f"(?:{pattern})" for pattern in map(_key_pattern, key["anyOf"]) if pattern)
    if "enum" in key:
        spelled = ("".join(c if c.isalnum() else f"\\U{ord(c):08x}" for c in name) for name in key["enum"])
        return f"^({'|'.join(spelled)})$"
    least = key.get("minLength", 0)
    most = key.get("maxLength", LARGEST_COUNT)
    if "pattern" in key:
        return str(key["pattern"])
    return rf"^[\s\S]{{{least},{most}}}$" if least <= most else None


def _all_of(merged: Json, parts: list[Json]) -> Json:
    for part in parts:
        if merged.keys() & part.keys():
            merged.setdefault("allOf", []).append(part)
        else:
            merged |= part
    return merged


def _any_of(branches: list[_Plain]) -> _Plain:
    possible = [branch for branch in branches if branch is not False]
    if not possible:
        return False
    return possible[0] if len(possible) == 1 else {"anyOf": possible}


def _types_to_write(schemas: list[Subschema]) -> list[str]:
    """Where no type is named, one that has keywords is what was meant."""
    types = sub.allowed_types(schemas)
    if not settings(schemas, "type"):
        meant = {kind for kind, keywords in _KEYWORDS.items() if any(having(schemas, *keywords))}
        if any(map(_format, settings(schemas, "format"))):
            meant.add("string")
        types = frozenset(meant) or types
    return sorted(types - {"integer"} if "number" in types else types)


def _format(name: str) -> Json:
    """Empty for a format that is only an annotation here."""
    if name in FORMAT_PATTERNS:
        return {"pattern": FORMAT_PATTERNS[name]}
    return {"format": name} if name in LLGUIDANCE_FORMATS else {}


def _inwards(keyword: str, setting: float) -> float:
    """llguidance reads a bound as a double and fails on one past 64 bits. Either way it has to move to the inside."""
    if keyword == "multipleOf":
        return setting
    is_lower = keyword in _BOUNDS[:2]
    bound = max(setting, -_LARGEST_BOUND) if is_lower else min(setting, _LARGEST_BOUND)
    return bound if float(bound) == bound else math.nextafter(bound, math.inf if is_lower else -math.inf)


def _holds_for_any_of(names: list[str], required: set[str], keyword: str, setting: Any) -> bool:
    """Whether a keyword about an object's keys holds, whichever of `names` are written."""
    if keyword == "minProperties":
        return bool(setting <= max(1, len(required)))
    if keyword == "maxProperties":
        return bool(setting >= len(names))
    listed = {"type": "string", "enum": names}  # As Zod writes a record with an enum for its keys.
    return setting is True or setting in ({}, {"type": "string"}) or (keyword == "propertyNames" and setting == listed)
