"""A schema that has been through the pre-pass, spelled out as blocks.

It allows what llguidance does, but for one thing: an object with named properties has no others.
"""

import json
from dataclasses import dataclass
from typing import Any

from parsers.conversation import Json
from parsers.grammar import keywords
from parsers.grammar.blocks import Block, Pattern, Rule, TextMatching, either, sequence
from parsers.grammar.ebnf.numbers import number_regexes
from parsers.grammar.json_value import INDENTATION, Schema
from parsers.grammar.raw_strings import raw_string


@dataclass(frozen=True)
class JsonString(TextMatching):
    """Such a text as JSON writes it, with quotes and escapes."""


def json_blocks(schema: Json, control_spellings: tuple[str, ...]) -> Block:
    return _Speller(Schema(schema, schema.pop("$defs", {})), control_spellings).spell()


class _Speller:
    def __init__(self, schema: Schema, control_spellings: tuple[str, ...]) -> None:
        self._schema = schema
        self._control_spellings = control_spellings
        self._rules: dict[str, Rule] = {}
        self._unfilled: list[tuple[Rule, Json]] = []

    def spell(self) -> Block:
        self._schema.root.pop("x-guidance", None)
        root = self._value(self._schema.root)
        while self._unfilled:
            rule, schema = self._unfilled.pop()
            rule.block = either(*map(self._branch, keywords.branches_of(self._schema, schema)))
        return root

    def _value(self, schema: Json) -> Block:
        """A rule that is filled in later, so that a recursive schema comes to an end."""
        key = json.dumps(schema)
        if key not in self._rules:
            self._rules[key] = Rule()
            self._unfilled.append((self._rules[key], schema))
        return self._rules[key]

    def _branch(self, schema: Json) -> Block:
        kind = keywords.branch_type(schema)
        if "enum" in schema and kind in ("object", "array"):
            return either(*(self._branch(keywords.schema_of_container(value)) for value in schema["enum"]))
        if schema.keys() == {"enum"}:
            return either(*map(self._literal, schema["enum"]))
        if kind == "object":
            return self._object(schema)
        if kind == "array":
            return self._array(schema)
        if kind == "string":
            return _string(schema)
        if kind in ("number", "integer"):
            return TextMatching(tuple(number_regexes(schema)))
        return either("true", "false") if kind == "boolean" else sequence("null")

    def _literal(self, value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False)
        for spelling in self._control_spellings:
            text = text.replace(spelling, f"\\u{ord(spelling[0]):04x}{spelling[1:]}")
        return text

    def _object(self, schema: Json) -> Block:
        least = schema.get("minProperties", 0)
        if properties := keywords.possible_properties(schema):
            required = schema["required"]
            members = [
                (self._member(self._literal(name), value), name in required) for name, value in properties.items()
            ]
            inside = keywords.in_order(members, _COMMA, may_be_empty=False)
            return _enclosed("{", inside, "}", may_be_empty=not (least or required))
        key, value = _string({}), schema.get("additionalProperties", False)
        for pattern, of_pattern in schema.get("patternProperties", {}).items():
            key, value = _string({"pattern": pattern}), of_pattern
        most = schema.get("maxProperties")
        if value is False or most == 0 or schema.get("properties"):
            return _enclosed("{", None, "}", may_be_empty=True)
        inside = keywords.counted([], self._member(key, value), max(least, 1), most, _COMMA)
        return _enclosed("{", inside, "}", may_be_empty=not least)

    def _member(self, key: Block | str, value: Json) -> Block:
        return Rule(sequence(_spaced(key), _spaced(":"), self._item(value)))

    def _array(self, schema: Json) -> Block:
        leading, rest = schema.get("prefixItems", []), schema["items"]
        if False in leading:
            leading, rest = leading[: leading.index(False)], False
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        if most == 0 or (not leading and rest is False):
            return _enclosed("[", None, "]", may_be_empty=True)
        later = None if rest is False else self._item(rest)
        inside = keywords.counted([self._item(item) for item in leading], later, max(least, 1), most, _COMMA)
        return _enclosed("[", inside, "]", may_be_empty=not least)

    def _item(self, schema: Json) -> Block:
        return _spaced(self._value(schema))


def _string(schema: Json) -> Block:
    text = raw_string(schema, tags=())
    return JsonString(text.regexes if isinstance(text, TextMatching) else ())


def _enclosed(opening: str, inside: Block | None, closing: str, may_be_empty: bool) -> Block:
    full = inside and sequence(inside, _spaced(closing))
    return sequence(opening, either(full, _spaced(closing) if may_be_empty else None))


def _spaced(block: Block | str) -> Block:
    """The one space stands in the same rule as what follows it. In a rule of its own it would make every token that
    starts with a space depend on the rules around it, and xgrammar tries those tokens one by one for each mask."""
    return either(block, sequence(" ", block), sequence(Pattern(INDENTATION), block))


_COMMA = _spaced(",")
