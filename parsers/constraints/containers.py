"""The grammar of JSON objects and arrays."""

from typing import TYPE_CHECKING, Any

import orjson

from parsers.constraints.expressions import EMPTY, NOTHING, Expression, chain, choice, maybe, repeat, text
from parsers.constraints.regex import parse_regex
from parsers.constraints.subschemas import SchemaError, Subschema, having, settings

if TYPE_CHECKING:
    from parsers.constraints.json_grammar import JsonGrammar

MAX_ITEMS = 100_000
MAX_OPTIONAL_PROPERTIES = 1000
# Bounded, or a model can pad for ever. It is room for indentation, ten levels deep at four spaces each.
_SPACE = parse_regex(r"( |\n(\t{1,10}| {0,40}))?")
_SPACE_COST = 15  # Half of a vocabulary starts with a space, and is tried against what may follow.
_KEY = Subschema({"type": "string"}, ("propertyNames", "type"))


def count_range(schemas: list[Subschema], unit: str) -> tuple[int, int | None]:
    """The tightest `minItems` and `maxItems`, or the like."""
    least, most = (map(int, settings(schemas, side + unit)) for side in ("min", "max"))
    return max(least, default=0), min(most, default=None)


def property_schemas(schemas: list[Subschema], name: str) -> list[Subschema]:
    found = []
    for schema in schemas:
        if name in schema.keywords.get("properties", ()):
            found.append(schema.child("properties", name))
        elif "additionalProperties" in schema.keywords and not schema.keywords.get("patternProperties"):
            found.append(schema.child("additionalProperties"))
    return found


def json_object(grammar: "JsonGrammar", schemas: list[Subschema]) -> Expression:
    """One that names properties gets those alone, in their order. Any other is a map."""
    names = dict.fromkeys(
        name for key in ("properties", "required") for each in settings(schemas, key) for name in each
    )
    says_more = any(having(schemas, "additionalProperties", "patternProperties", "propertyNames", "minProperties"))
    if names or (settings(schemas, "properties") and not says_more):
        return _record(grammar, schemas, list(names))
    return _map(grammar, schemas)


def json_array(grammar: "JsonGrammar", schemas: list[Subschema]) -> Expression:
    least, most = count_range(schemas, "Items")
    if least > MAX_ITEMS:
        raise SchemaError(f"`minItems` may be {MAX_ITEMS}", (*next(having(schemas, "minItems"))[0].path, "minItems"))
    for schema, keyword in having(schemas, "uniqueItems"):
        if schema.keywords[keyword] and (most is None or most > 1):
            grammar.leave_out(schema, keyword)
    fixed = max((len(schema.keywords.get(_item_keywords(schema)[0], ())) for schema in schemas), default=0)
    items = [grammar.value(_item_schemas(schemas, index)) for index in range(fixed + 1)]
    return _list(grammar, "[]", items, least, most)


def _record(grammar: "JsonGrammar", schemas: list[Subschema], names: list[str]) -> Expression:
    required = {name for names in settings(schemas, "required") for name in names}
    if len(names) - len(required) > MAX_OPTIONAL_PROPERTIES:
        place = (*next(having(schemas, "properties"))[0].path, "properties")
        raise SchemaError(f"an object may have {MAX_OPTIONAL_PROPERTIES} optional properties", place)
    least, _ = count_range(schemas, "Properties")
    for schema, keyword in having(schemas, "patternProperties", "propertyNames", "minProperties", "maxProperties"):
        if not _record_fits(keyword, schema.keywords[keyword], names, required):
            grammar.leave_out(schema, keyword, "is not supported beside these `properties`")
    # From the back: `first` is the members from here on when none came before, `later` when some did.
    first, later = NOTHING, EMPTY
    for name in reversed(names):
        key = text(orjson.dumps(name).decode() + ":")
        member = grammar.rules.add(chain(key, _gap(grammar), grammar.value(property_schemas(schemas, name))))
        members = chain(member, later)
        first = members if name in required else grammar.rules.add(choice(members, first))
        following = chain(_punctuation(grammar, ","), members)
        later = grammar.rules.add(following if name in required else choice(following, later))
    return _bracketed(grammar, "{}", first, may_be_empty=not (required or least))


def _record_fits(keyword: str, setting: Any, names: list[str], required: set[str]) -> bool:
    """Whether the keyword holds whichever of `names` are written."""
    if keyword == "minProperties":
        return bool(setting <= max(1, len(required)))
    if keyword == "maxProperties":
        return bool(setting >= len(names))
    listed = {"type": "string", "enum": names}  # As Zod writes a record with an enum for its keys.
    return setting is True or setting in ({}, {"type": "string"}) or (keyword == "propertyNames" and setting == listed)


def _map(grammar: "JsonGrammar", schemas: list[Subschema]) -> Expression:
    keys = [_KEY, *(schema.child(keyword) for schema, keyword in having(schemas, "propertyNames"))]
    values = []
    for schema in schemas:
        patterns = list(schema.keywords.get("patternProperties", ()))
        if len(patterns) > 1:
            grammar.leave_out(schema, "patternProperties", "may have one pattern")
        elif patterns:
            keys.append(Subschema({"pattern": patterns[0]}, (*schema.path, "patternProperties")))
            values.append(schema.child("patternProperties", patterns[0]))
        elif "additionalProperties" in schema.keywords:
            values.append(schema.child("additionalProperties"))
        if schema.keywords.get("minProperties", 0) > 1:
            grammar.leave_out(schema, "minProperties", "above 1 is not supported, since keys may repeat")
    member = grammar.rules.add(chain(grammar.value(keys), text(":"), _gap(grammar), grammar.value(values)))
    least, most = count_range(schemas, "Properties")
    return _list(grammar, "{}", [member], min(least, 1), most)


def _item_keywords(schema: Subschema) -> tuple[str, str]:
    """Where a schema has the leading items, and the rest. Drafts before 2020 used other words."""
    return ("items", "additionalItems") if isinstance(schema.keywords.get("items"), list) else ("prefixItems", "items")


def _item_schemas(schemas: list[Subschema], index: int) -> list[Subschema]:
    found = []
    for schema in schemas:
        leading, rest = _item_keywords(schema)
        if index < len(schema.keywords.get(leading, ())):
            found.append(schema.child(leading, index))
        elif rest in schema.keywords:
            found.append(schema.child(rest))
    return found


def _list(grammar: "JsonGrammar", brackets: str, items: list[Expression], least: int, most: int | None) -> Expression:
    """The last of `items` repeats."""
    if most is not None and most < max(least, 1):
        return NOTHING if least else text(brackets)
    items = items[:most]
    more = None if most is None else min(most, MAX_ITEMS) - len(items)
    tail = repeat(grammar.rules.add(chain(_punctuation(grammar, ","), items[-1])), max(least - len(items), 0), more)
    for index in range(len(items) - 1, 0, -1):
        following = chain(_punctuation(grammar, ","), items[index], tail)
        tail = grammar.rules.add(following if index < least else maybe(following))
    return _bracketed(grammar, brackets, chain(items[0], tail), may_be_empty=not least)


def _bracketed(grammar: "JsonGrammar", brackets: str, inner: Expression, may_be_empty: bool) -> Expression:
    opening = _punctuation(grammar, brackets[0])
    closing = _punctuation(grammar, brackets[1])
    return choice(chain(opening, inner, closing), text(brackets) if may_be_empty else NOTHING)


def _punctuation(grammar: "JsonGrammar", mark: str) -> Expression:
    def build() -> Expression:
        grammar.rules.spend(_SPACE_COST)
        return grammar.rules.add(chain(_SPACE, text(mark)) if mark in "]}" else chain(text(mark), _SPACE))

    return grammar.rules.shared(mark, build)


def _gap(grammar: "JsonGrammar") -> Expression:
    return grammar.rules.shared(" ", lambda: grammar.rules.add(maybe(text(" "))))
