import functools

import pytest

from parsers.conversation import Conversation, OutputFormat, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from parsers.grammar.contents import ANY_OBJECT, answer_schema, arguments_schema, check_constraints
from runtime.limits import MAX_TOOLS
from tests.support.constraints import STRING, held_to, record
from tests.support.every_format import SETUPS, ask


def nested(depth):
    return functools.reduce(lambda inner, _: record(a=inner), range(depth), STRING)


def chain_of_references(length):
    """Long enough, it overflows llguidance's stack."""
    links = {str(index): {"items": {"$ref": f"#/$defs/{index + 1}"}} for index in range(length)}
    return record(a={"$ref": "#/$defs/0"}) | {"$defs": links | {str(length): STRING}}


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
    ({"pattern": "^(?=a)."}, ".pattern", "look-around"),
    ({"pattern": r"^(a)\1$"}, ".pattern", "backreferences"),
    ({"pattern": "a" * 10_001}, ".pattern", "10000 characters"),
    ({"minLength": 10**9}, ".minLength", "100000"),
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
    assert held_to(tool, "required").block()


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (record(a=False), "no value"),
        (record(a={"$ref": "#"}), "no value"),
        (record(a={"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2}), "no value"),
        (record(a={"type": "array", "minItems": 3, "maxItems": 2}), "no value"),
        (record(a={"type": "string", "enum": [1]}), "no value"),
        ({"type": "object", "required": ["a"], "additionalProperties": False}, "no value"),
        (record(a={"type": "integer", "minimum": 1e30}), "integer range"),
        (chain_of_references(3000), "1200 levels"),
        ({"type": "object", "required": [f"p{index}" for index in range(30_000)]}, "1200 levels"),
        ({"type": "array"}, "must be an"),
        (nested(5000), "nested too deeply"),
        (record(a={"description": "x" * 2**20}), "1048576 bytes"),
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
    with pytest.raises(InvalidRequestError, match="expand to over 100000"):
        answer_schema(OutputFormat({"allOf": unions}))


@pytest.mark.slow
def test_the_largest_schemas_that_openai_takes_are_taken():
    properties = {f"property_{index:010}": STRING for index in range(4990)}
    colours = {"enum": [f"colour_{index:08}" for index in range(1000)]}
    schema = record(**properties, colour=colours, deep=nested(9))
    assert len(answer_schema(OutputFormat(schema)).root["properties"]) == 4992


def test_the_longest_chain_of_references_that_is_taken_compiles():
    assert answer_schema(OutputFormat(chain_of_references(595))).definitions


def test_the_sum_over_a_request_is_bounded():
    large = record(a={"enum": [f"value {index:020}" for index in range(30_000)]})
    tools = [Tool(f"f{index}", parameters=large, strict=True) for index in range(5)]
    check_constraints(Conversation([], tools, ToolChoice(allowed=tools[:4])))
    with pytest.raises(InvalidRequestError, match="together over 4 MiB") as refusal:
        check_constraints(Conversation([], tools))
    assert refusal.value.param == "tools"


def test_many_large_tools_that_are_not_strict_get_any_object_and_no_refusal():
    tools = [Tool(f"f{index}", parameters=nested(8)) for index in range(1000)]
    many, few = (Conversation([], tools, ToolChoice("required", allowed)) for allowed in (None, tools[:128]))
    check_constraints(many)
    assert arguments_schema(tools[0], many) == ANY_OBJECT
    assert "a" in arguments_schema(tools[0], few).root["properties"]


@pytest.mark.slow
def test_the_most_strict_tools_compile(walker):
    fields = {"link": {**STRING, "format": "uri"}, "items": {"type": "array", "items": record(d={"type": "number"})}}
    schemas = [record(name={**STRING, "maxLength": 100 + number}, **fields) for number in range(MAX_TOOLS)]
    conversation = ask(*(Tool(f"f{number}", parameters=each, strict=True) for number, each in enumerate(schemas)))
    check_constraints(conversation)
    assert walker.walk(SETUPS[0].load().grammar(conversation), 0)
