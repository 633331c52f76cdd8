"""The grammar of a tool's arguments, in a syntax that is not JSON.

It walks the tool's plain schema, and a subclass says how each kind of value is spelled. A value's grammar is a `Rule`
that is filled in later, which is how a recursive schema comes to an end.

A grammar is only of use if the parser reads its values back as the types that were meant. So the walk also carries
what the parser will expect at each place.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from parsers.calls.expected import Expected
from parsers.calls.functions import dump, enforced_schema
from parsers.calls.raw_values import JSON_WORDS, expected_of
from parsers.conversation import Conversation, Json, Tool
from parsers.errors import InvalidRequestError
from parsers.grammar import keywords
from parsers.grammar.blocks import (
    Block,
    Closed,
    Rule,
    TextMatching,
    TextWithout,
    either,
    is_one_terminal,
    repeated,
    sequence,
)
from parsers.grammar.contents import ANY_OBJECT, MAX_REQUEST_BYTES, raw_input
from parsers.grammar.raw_strings import raw_string, searching
from parsers.reading.markers import Markers

PLAIN_KEY = r'[^\s\x2f<>"&:,{}\[\]][^\n<>"&:,{}\[\]]{0,127}'
"""A key that means the same in every syntax."""
_BYTES_PER_RULE = 40
_INITIALS = {"object": "{", "array": "[", "number": "-0123456789", "boolean": "tfTF", "null": "nN"}
_INITIALS["integer"] = _INITIALS["number"]


class UnwritableError(Exception):
    """The syntax has no way to write what a schema asks for."""


class SpelledGrammar(ABC):
    separator = ""
    """Between the members of an object, and the items of an array."""
    words = JSON_WORDS

    def __init__(self, tool: Tool, conversation: Conversation, markers: Markers) -> None:
        self.tool = tool
        self.markers = markers
        self.schema = enforced_schema(tool, conversation)
        self._rules: dict[Hashable, tuple[Rule, Json]] = {}
        self._unfilled: list[tuple[Rule, Json, Expected]] = []
        self._size = 0

    def build(self) -> Block:
        """The members of the arguments, without anything around them."""
        if text := raw_input(self.tool):
            return self.verbatim_input(text)
        try:
            return self._build()
        except UnwritableError as error:
            if self.tool.strict and not self.tool.strict_if_possible:
                raise InvalidRequestError(f"{self.tool.place}: {error}.", self.tool.place) from error
        self.schema, self._size = ANY_OBJECT, 0
        self._rules.clear()
        self._unfilled.clear()
        return self._build()

    @abstractmethod
    def verbatim_input(self, text: Block) -> Block:
        """The one member of a custom tool's arguments."""

    @abstractmethod
    def member(self, key: Block | str, schema: Json, expected: Expected) -> Block: ...

    def _build(self) -> Block:
        expected = expected_of(self.tool)
        arguments = either(*(self.members(branch, expected) for branch in self.branches(self.schema.root)))
        while self._unfilled:
            rule, schema, expected = self._unfilled.pop()
            rule.block = self.spelled_value(schema, expected)
        return arguments

    def value(self, schema: Json, expected: Expected) -> Block:
        schema = self.schema.part(schema).resolved()
        identity = id(schema), expected.identity
        if identity not in self._rules:
            self._grow(_BYTES_PER_RULE)
            rule = Rule()
            self._rules[identity] = rule, schema  # Keeping the schema keeps its id from being used again.
            self._unfilled.append((rule, schema, expected))
        return self._rules[identity][0]

    def spelled_value(self, schema: Json, expected: Expected) -> Block:
        """Fills in what `value` has handed out. By default a value is JSON."""
        return self.as_json(schema)

    def item(self, schema: Json, expected: Expected) -> Block:
        return self.value(schema, expected)

    def is_written(self, name: str, record: Json, expected: Expected) -> bool:
        """Whether a property has to be there."""
        return name in record["required"]

    def property_order(self, names: list[str]) -> list[str]:
        return names

    def branches(self, schema: Json) -> list[Json]:
        """Like `branches_of`, with each listed object or array as a branch of its own."""
        branches = keywords.branches_of(self.schema, schema)
        if keywords.is_any_value(branches):
            return branches
        spread: list[Json] = []
        for branch in branches:
            if "enum" in branch and keywords.branch_type(branch) in ("object", "array"):
                spread += map(keywords.schema_of_container, branch["enum"])
            else:
                spread.append(branch)
        return spread

    def members(self, schema: Json, expected: Expected, may_be_empty: bool = True) -> Block:
        least = max(schema.get("minProperties", 0), 0 if may_be_empty else 1)
        if properties := keywords.possible_properties(schema):
            members = []
            for name in self.property_order(list(properties)):
                self._grow(_BYTES_PER_RULE + len(name))
                member = self.member(name, properties[name], expected.member(name))
                members.append((member, self.is_written(name, schema, expected)))
            return keywords.in_order(members, self.separator, may_be_empty=least == 0)
        any_member = self._any_member(schema, expected.member(None))
        return keywords.counted([], any_member, least, schema.get("maxProperties"), self.separator)

    def _any_member(self, schema: Json, expected: Expected) -> Block | None:
        regexes = [PLAIN_KEY]
        value = schema.get("additionalProperties", False)
        if patterns := schema.get("patternProperties"):
            [(pattern, value)] = patterns.items()
            regexes.append(searching(pattern))
        if value is False:
            return None
        return Rule(self.member(TextMatching(tuple(regexes), self.markers.textlike_spellings), value, expected))

    def items(self, schema: Json, expected: Expected, may_be_empty: bool = True) -> Block:
        least = max(schema.get("minItems", 0), 0 if may_be_empty else 1)
        self._grow(_BYTES_PER_RULE * least)
        leading: list[Block] = []
        for item in schema.get("prefixItems", ()):
            if item is False:
                return keywords.counted(leading, None, least, schema.get("maxItems"), self.separator)
            leading.append(Rule(self.item(item, expected.item(len(leading)))))
        rest = None if schema["items"] is False else Rule(self.item(schema["items"], expected.item(len(leading))))
        return keywords.counted(leading, rest, least, schema.get("maxItems"), self.separator)

    def as_json(self, branch: Json) -> Block:
        """Words and listed values are literals, so that they and a raw string can start alike."""
        if "enum" in branch:
            spellings = [dump(value) for value in branch["enum"]]
        elif branch.get("type") in ("boolean", "null"):
            spellings = [word for word, kind in JSON_WORDS.items() if kind == branch["type"]]
        else:
            if "multipleOf" in branch and branch["multipleOf"] % 1 == 0:
                # The values are the same. As a number, `0` and then a control token makes llguidance panic.
                branch = branch | {"type": "integer"}
            block = keywords.part_of(self.schema, branch).block()
            self._grow(len(block.schema))
            return block
        python_spellings = {"true": "True", "false": "False", "null": "None"}
        spellings += [python_spellings[word] for word in spellings if python_spellings.get(word) in self.words]
        return either(*spellings)

    def untyped_string(self, branch: Json, branches: list[Json], expected: Expected, tags: tuple[str, ...]) -> Block:
        """A string that the parser won't take for a value of another type, unless every such value is valid too."""
        if keywords.is_any_value(branches):
            return raw_string(branch, tags)
        harmless = {"string"} | {other["type"] for other in branches if other.keys() == {"type"}}
        if "number" in harmless:
            harmless.add("integer")
        initials = "".join(_INITIALS[kind] for kind in sorted(expected.types - harmless))
        return raw_string(branch, tags, not_starting_with=initials)

    def with_quoted_tokens(self, text: Block) -> Block:
        """A string of which the schema asks nothing may hold control tokens that have no part in a call."""
        tokens = self.markers.quotable_in_strings
        return sequence(repeated(text, tokens), text) if tokens and isinstance(text, TextWithout) else text

    def without_markup(self, text: Block) -> Block:
        """A custom tool's text, less the tokens that llguidance would take for text and the parser for tags."""
        spellings = self.markers.textlike_spellings
        return Closed(text, ("",), spellings) if spellings and is_one_terminal(text) else text

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_REQUEST_BYTES:
            raise UnwritableError("the schema is too large to enforce in this model's syntax")


def checked_key(key: Block | str, forbidden: tuple[str, ...]) -> Block:
    if isinstance(key, str) and (not key or any(text in key for text in forbidden)):
        raise UnwritableError(f"this model's syntax can't write the property name {key!r}")
    return sequence(key)
