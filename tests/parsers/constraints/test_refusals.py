"""What the checks say, which needs no xgrammar."""

import functools

import pytest

from parsers.constraints.content import ANY_OBJECT, answer_schema, arguments_schema, check_constraints, json_value
from parsers.conversation import Conversation, OutputFormat, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from tests.support.constraints import STRING, held_to, record


def nested(depth):
    return functools.reduce(lambda inner, _: record(a=inner), range(depth), STRING)


REFUSED = [
    (5, "", "object or a boolean"),
    ({"type": "text"}, ".type", "one or more of"),
    ({"type": [["string"]]}, ".type", "one or more of"),
    ({"required": "a"}, ".required", "array of strings"),
    ({"minLength": -1}, ".minLength", "whole number"),
    ({"minimum": 0, "exclusiveMinimum": True}, ".exclusiveMinimum", "a number"),
    ({"multipleOf": 0}, ".multipleOf", "above 0"),
    ({"anyOf": []}, ".anyOf", "array of schemas"),
    ({"anyOf": [STRING, {"items": "x"}]}, ".anyOf[1].items", "object or a boolean"),
    ({"$ref": "#/$defs/missing"}, ".$ref", "refers to nothing"),
    ({"$ref": "other.json"}, ".$ref", "inside the schema"),
    ({"$ref": "#/properties/x"}, ".$ref", "circle"),
    ({"anyOf": [STRING, {"$ref": "#/properties/x"}]}, ".anyOf[1].$ref", "circle"),
    ({"$id": "inner", "items": {"$ref": "#"}}, ".$id", "not supported"),
    ({"pattern": "("}, ".pattern", "not a regular expression"),
    ({"pattern": "^(?=a)."}, ".pattern", "lookarounds"),
    ({"pattern": r"^(a)\1$"}, ".pattern", "backreferences"),
    ({"pattern": r"^\p{L}+$"}, ".pattern", "not supported"),
    ({"pattern": "a" * 10_001}, ".pattern", "10000 characters"),
    ({"pattern": "^((a{999}){999}){999}$"}, ".pattern", "100000 characters"),
    ({"pattern": "^((a{0,999}b){0,999}c){0,999}$"}, ".pattern", "too long"),
    ({"pattern": "^((a?){100}){100}$"}, "", "too long"),
    ({"minLength": 10**9}, ".minLength", "100000 characters"),
    ({"allOf": [{"pattern": "a"}, {"pattern": "b"}]}, ".allOf[1].pattern", "second"),
    ({"enum": ["a"], "pattern": "b"}, ".pattern", "beside `enum`"),
    ({"not": STRING}, ".not", "not supported"),
    ({"if": STRING, "then": STRING}, ".if", "not supported"),
    ({"type": "array", "contains": STRING}, ".contains", "not supported"),
    ({"type": "array", "uniqueItems": True}, ".uniqueItems", "not supported"),
    ({"type": "array", "minItems": 10**6}, ".minItems", "100000"),
    ({"type": "object", "minProperties": 2}, ".minProperties", "may repeat"),
    ({"type": "object", "dependentRequired": {"a": ["b"]}}, ".dependentRequired", "not supported"),
    ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, ".oneOf", "differ"),
    ({"oneOf": [record(a=STRING), record(b=STRING)]}, ".oneOf", "differ"),
    ({"anyOf": [STRING] * 1001}, ".anyOf", "1000 branches"),
    ({"properties": {f"p{index}": STRING for index in range(1001)}}, ".properties", "1000 optional"),
    ({"type": "integer", "minimum": 1e30}, "", "too large"),
]


@pytest.mark.parametrize(("schema", "path", "words"), REFUSED, ids=lambda value: str(value)[:30])
def test_a_refusal_names_the_place(schema, path, words):
    with pytest.raises(InvalidRequestError, match=words) as refusal:
        held_to(Tool("f", parameters=record(x=schema), strict=True, place="tools[3].parameters"), "auto")
    assert refusal.value.param == f"tools[3].parameters.properties.x{path}"
    assert refusal.value.param in str(refusal.value)
    with pytest.raises(InvalidRequestError, match=words) as refusal:
        answer_schema(OutputFormat(record(x=schema), place="text.format.schema"))
    assert refusal.value.param == f"text.format.schema.properties.x{path}"


@pytest.mark.parametrize("schema", [case[0] for case in REFUSED], ids=lambda value: str(value)[:30])
def test_a_tool_that_is_not_strict_is_never_refused(schema):
    tool = Tool("f", parameters=record(x=schema))
    assert held_to(tool, "auto") is None
    assert json_value(held_to(tool, "required"))["grammar"]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (record(a=False), "no value"),
        (record(a={"$ref": "#"}), "no value"),
        (record(a={"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2}), "no value"),
        (record(a={"type": "array", "minItems": 3, "maxItems": 2}), "no value"),
        (record(a={"type": "string", "enum": [1]}), "no value"),
        ({"type": "object", "required": ["a"], "additionalProperties": False}, "no value"),
        ({"type": "array"}, "must be an"),
        (nested(5000), "nested too deeply"),
        (record(a={"description": "x" * 2**20}), "1048576 bytes"),
        (record(a={"enum": [f"value {index:020}" for index in range(20_000)]}), "too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_schema_that_fails_as_a_whole(schema, words):
    with pytest.raises(InvalidRequestError, match=words):
        held_to(Tool("f", parameters=schema, strict=True), "auto")
    assert held_to(Tool("f", parameters=schema), "required") == ANY_OBJECT


@pytest.mark.slow
def test_unions_that_multiply_are_cut_short():
    unions = [{"anyOf": [{"minimum": index}, {"maximum": -index}]} for index in range(40)]
    with pytest.raises(InvalidRequestError, match="too long"):
        answer_schema(OutputFormat({"allOf": unions}))


@pytest.mark.slow
def test_the_largest_schemas_that_openai_takes_are_taken():
    properties = {f"property_{index:010}": STRING for index in range(4990)}
    colours = {"enum": [f"colour_{index:08}" for index in range(1000)]}
    schema = record(**properties, colour=colours, deep=nested(9))
    assert answer_schema(OutputFormat(schema)) == schema


def test_a_costly_tool_that_is_not_strict_keeps_its_shape():
    tool = Tool("f", parameters=record(pattern={"type": "string", "pattern": "^(.abc){40}$"}))
    assert held_to(tool, "required") == record(pattern=STRING)


def test_the_sum_over_a_request_is_bounded():
    def costly(index):
        return Tool(f"f{index}", parameters=record(a={"pattern": f"^(.abc){{{300 + index}}}$"}), strict=True)

    tools = list(map(costly, range(3)))
    check_constraints(Conversation([], tools, ToolChoice(allowed=tools[:2])))
    check_constraints(Conversation([], tools[:1] * 3))
    with pytest.raises(InvalidRequestError, match="together") as refusal:
        check_constraints(Conversation([], tools))
    assert refusal.value.param == "tools"


def test_many_tools_that_are_not_strict_get_any_object_and_no_refusal():
    tools = [Tool(f"f{index}", parameters=record(**{f"a{index}": STRING})) for index in range(500)]
    many, few = (Conversation([], tools, ToolChoice("required", allowed)) for allowed in (None, tools[:20]))
    check_constraints(many)
    assert arguments_schema(tools[0], many) == ANY_OBJECT
    assert arguments_schema(tools[0], few) == tools[0].parameters


def test_128_ordinary_strict_tools_fit():
    items = {"type": "array", "items": record(c=STRING, d={"type": "number"})}
    tools = [Tool(f"f{n}", parameters=record(**{f"a{n}": STRING}, b=items), strict=True) for n in range(128)]
    assert check_constraints(Conversation([], tools)) is None
