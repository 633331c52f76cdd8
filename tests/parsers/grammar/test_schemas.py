"""Schemas that clients send: their grammars take the right values, and no others."""

import datetime
import enum
import json
import uuid
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest

from parsers.conversation import OutputFormat, Tool
from parsers.grammar.contents import answer_schema
from parsers.grammar.patterns import FORMAT_PATTERNS, LLGUIDANCE_FORMATS
from tests.support.constraints import STRING, held_to

pytestmark = pytest.mark.slow


def grammar_of(schema):
    return answer_schema(OutputFormat(schema)).block()


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(ge=0, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    friend: "Dog | None" = None


class Household(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=1, max_length=200)
    code: str = pydantic.Field(pattern=r"^[A-Z]{2}-\d+$", max_length=8)
    size: Size = pydantic.Field(description="Beside a reference.")
    pets: list[Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]] = pydantic.Field(max_length=3)
    share: float = pydantic.Field(gt=0, lt=1)
    place: tuple[float, str]
    counts: dict[str, int]
    since: datetime.datetime
    day: datetime.date
    id: uuid.UUID
    extra: Any = None


HOUSEHOLD = Household(
    name='Zoë "Z"\nMünster 🏠',
    code="DE-48143",
    size=Size.LARGE,
    pets=[Cat(lives=9), Dog(friend=Dog())],
    share=0.125,
    place=(-7.5e-7, "x"),
    counts={"a": -1, "b": 0},
    since=datetime.datetime(2024, 2, 29, 23, 59, tzinfo=datetime.UTC),
    day=datetime.date(2000, 2, 29),
    id=uuid.UUID(int=2**100),
    extra={"a": [None, True]},
)


@pytest.mark.parametrize("strict", [False, True], ids=["pydantic", "the SDK's strict form"])
def test_pydantic_models(walker, accepts, strict):
    from openai.lib._pydantic import to_strict_json_schema

    grammar = grammar_of(to_strict_json_schema(Household) if strict else Household.model_json_schema())
    value = HOUSEHOLD.model_dump(mode="json")
    for layout in ({}, {"separators": (",", ":")}, {"indent": 4}, {"indent": "\t"}):
        assert accepts(grammar, json.dumps(value, ensure_ascii=False, **layout))
    for seed in range(20):
        Household.model_validate_json(walker.text(grammar, seed))


ZOD_EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
ZOD_DURATION = r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$"
KEYS = {"propertyNames": {**STRING, "enum": ["a", "b"]}, "required": ["a", "b"], "additionalProperties": STRING}
SAFE = 9007199254740991
TREE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}}
CASES = [
    ({"type": "integer", "minimum": -SAFE, "maximum": SAFE}, [0, -SAFE, SAFE], [SAFE + 1, 1.5]),
    ({"type": "integer", "multipleOf": 15, "exclusiveMinimum": 0}, [15, 45000], [0, 20, -15]),
    ({"type": "number", "multipleOf": 0.01, "maximum": 5}, [0.07, 5, 5.0, -100.5], [0.071, 5.01]),
    ({"type": "number", "minimum": -0.5, "exclusiveMaximum": 0.25}, [-0.5, 0, 0.2499], [0.25, -0.51]),
    ({**STRING, "format": "email", "pattern": ZOD_EMAIL, "maxLength": 254}, ["a.b@c-d.org"], ["a..b@c.org", "a@b"]),
    ({**STRING, "format": "uri", "minLength": 1, "maxLength": 2083}, ["https://a.example/" + "b" * 200], ["b"]),
    ({**STRING, "format": "date"}, ["2024-02-29", "2023-12-31"], ["2023-02-29", "1900-02-29", "2023-04-31"]),
    ({**STRING, "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}, ["-950.50"], ["", "."]),
    ({**STRING, "format": "password"}, ["anything"], [1]),
    ({**STRING, "maxLength": 3}, ["", '"\n\\', "日本語"], ["abcd"]),
    ({**STRING, "minLength": 2, "maxLength": 40}, ["a\n", "é" * 40], ["a", "é" * 41]),
    ({**STRING, "pattern": "^.{1,500}$"}, ["x" * 500], ["", "x" * 501, "a\nb"]),
    ({**STRING, "pattern": "^[0-9a-f]{130,300}x$"}, ["a" * 130 + "x", "a" * 300 + "x"], ["a" * 129 + "x"]),
    ({**STRING, "pattern": r"^(?<dir>\w+)/|\.py$"}, ["src/a", "a b.py"], ["a b", "a.pyc"]),
    ({**STRING, "pattern": r'^"\\\n$'}, ['"\\\n'], ['"\\n']),
    ({"enum": ["a\0b", 'q"', 1.5, None, {"k": [1]}], "type": ["string", "null"]}, ["a\0b", 'q"', None], [1.5]),
    ({"anyOf": [{"not": {}}, STRING]}, ["a"], [None]),
    ({"oneOf": [{"const": "a"}, {"const": "b"}, {"type": "integer"}]}, ["b", 3], ["c"]),
    ({"allOf": [{"required": ["a"]}, {"properties": {"a": STRING}}]}, [{"a": "x"}], [{}, {"a": 1}]),
    ({"type": "array", "items": [STRING], "additionalItems": False, "minItems": 1}, [["a"]], [[], ["a", "b"]]),
    ({"type": "array", "items": {"const": 1}, "minItems": 130, "maxItems": 10**12}, [[1] * 400], [[1] * 129]),
    ({"type": "object", "propertyNames": {"enum": ["a"]}, "additionalProperties": STRING}, [{"a": ""}], [{"b": ""}]),
    ({"type": "object", "patternProperties": {"^x": STRING}}, [{"xy": ""}], [{"xy": 1}]),
    ({"properties": {"a": {"type": "object", "properties": {}}}}, [{"a": {}}, {"a": {"b": 1}}], [{"a": 1}]),
    ({"properties": {"a": STRING}, "additionalProperties": {"type": "null"}}, [{"a": "", "b": None}], [{"b": 1}]),
    ({**STRING, "format": "uri"}, ["http://localhost:30000/v1", "file:///a", "urn:a:b", "http://[::1]/"], ["a b"]),
    ({**STRING, "pattern": r"^(\w+/)+\w+(\.\w+)*$", "maxLength": 60}, ["a/" * 28 + "b.py"], ["a/" * 29 + "b.py"]),
    ({**STRING, "pattern": r'^[^"\\]+$'}, ["a\n"], ['a"', "a\\"]),
    ({**STRING, "pattern": r"^\W\D[^\w-]$"}, ["—ü."], ["üü.", "—٣.", "—üü", "—ü-"]),
    ({"type": "number", "maximum": 1.7976931348623157e308}, [-1.5, 10**18], ["1"]),
    ({"format": "int64"}, [1, "a"], []),
    ({**STRING, "pattern": r"^\p{Lu}[[:digit:]]$"}, ["Ü1"], ["ü1"]),
    ({"allOf": [{"pattern": "a"}, {"pattern": "b"}]}, ["ab", "ba"], ["a"]),
    ({"enum": ["a", "b"], "pattern": "b"}, ["b"], ["a"]),
    ({**STRING, "pattern": r"^[[\]&&~~]\<{a}x{,2}[\w-.]\/\0\Z"}, ["[<{a}x-/\0", "&<{a}a/\0"], ["[<{a}xxxx/\0"]),
    ({"type": "integer", "minimum": 2**53 + 1}, [2**53 + 3], [2**53]),
    ({"propertyNames": {"format": "uuid"}}, [{str(uuid.UUID(int=1)): 1}], [{"a": 1}]),
    ({"propertyNames": {"maxLength": 2}}, [{"ab": 1}], [{"abc": 1}]),
    ({"type": "object"}, [{}, {"a": [{"b": "\x01😀"}]}], [[]]),
    ({**STRING, "format": "duration", "pattern": ZOD_DURATION}, ["P1DT2H"], ["P"]),
    (KEYS, [{"a": "", "b": ""}], [{"a": ""}]),
    (TREE, [{"children": [{"children": []}, {}]}], [{"children": [1]}]),
]


@pytest.mark.parametrize(("schema", "good", "bad"), CASES, ids=[str(case[0])[:70] for case in CASES])
def test_values(accepts, schema, good, bad):
    grammar = grammar_of(schema)
    assert [value for value in good + bad if accepts(grammar, json.dumps(value, ensure_ascii=False))] == good


@pytest.mark.parametrize(
    ("schema", "least", "most", "ending"),
    [
        ({"maxLength": 19}, 0, 19, ""),
        ({"minLength": 3, "maxLength": 300}, 3, 300, ""),
        ({"minLength": 40, "maxLength": 40}, 40, 40, ""),
        ({"minLength": 17, "maxLength": 81}, 17, 81, ""),
        ({"minLength": 500}, 500, None, ""),
        ({"pattern": "^[^!]{5,70}!$"}, 5, 70, "!"),
        ({"pattern": "^[^!]{20,70}(![^!]{0,40})?$"}, 20, 70, "!"),
    ],
)
def test_a_long_run_is_counted_exactly(accepts, schema, least, most, ending):
    grammar, words = grammar_of(STRING | schema), 'The "weather" in the city,\n東京 ' * 40
    for length in {*range(max(least - 3, 0), least + 20), *range((most or 900) - 18, (most or 900) + 4)}:
        is_taken = accepts(grammar, json.dumps(words[:length] + ending, ensure_ascii=False))
        assert is_taken == (least <= length <= (most or length)), length


@pytest.mark.parametrize("text", ['"a\tb"', r'"\ud800"', r'"\x41"', "[1," + " " * 50 + "2]", "01", "NaN"])
@pytest.mark.parametrize("schema", [{}, {"maxLength": 9}, {"maxLength": 99}])
def test_json_that_a_client_could_not_read_is_never_allowed(accepts, schema, text):
    assert not accepts(grammar_of(schema), text)


@pytest.mark.parametrize("name", sorted([*FORMAT_PATTERNS, *LLGUIDANCE_FORMATS]))
def test_formats(walker, name):
    kinds = {"date-time": datetime.datetime, "time": datetime.time}
    schema = {**STRING, "format": name}
    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
    assert not checker.conforms("no such value", name), "jsonschema has no checker installed for this format"
    for seed in range(15):
        value = json.loads(walker.text(grammar_of(schema), seed))
        jsonschema.validate(value, schema, format_checker=checker)
        if name in kinds:
            kinds[name].fromisoformat(value)


def test_a_tool_that_is_not_strict_is_held_to_all_that_can_be_enforced(accepts):
    tags = {"type": "array", "items": {**STRING, "pattern": "(?=a)"}, "uniqueItems": True}
    tool = Tool("f", parameters={"properties": {"tags": tags}, "required": ["tags"]})
    grammar = held_to(tool, "required").block()
    texts = ['{"tags": ["b", "b"]}', '{"tags": [1]}', "{}", "[]"]
    assert [text for text in texts if accepts(grammar, text)] == texts[:1]


def test_a_function_with_no_properties_takes_no_arguments(accepts):
    for parameters in None, {"type": "object", "properties": {}}:
        grammar = held_to(Tool("f", parameters=parameters, strict=True), "auto").block()
        assert accepts(grammar, "{}") and not accepts(grammar, '{"a": 1}')


def test_any_character_may_be_escaped(accepts):
    assert accepts(grammar_of(STRING), json.dumps("é😀"))


def test_the_most_optional_properties_can_be_matched(walker):
    grammar = grammar_of({"properties": {f"p{index}": STRING for index in range(1000)}})
    assert json.loads(walker.text(grammar, 0)).keys() <= {f"p{index}" for index in range(1000)}
