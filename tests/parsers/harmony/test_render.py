import random
from typing import Literal

import openai_harmony as library
import pydantic
import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Instruction,
    OutputFormat,
    Speech,
    Thought,
    Tool,
    ToolGrammar,
    ToolResult,
    User,
)
from parsers.errors import InvalidRequestError
from parsers.format import FormatSettings
from parsers.harmony import Harmony
from tests.support import o200k
from tests.support.harmony import call, think

HI = User(["Hi."])
FIND = Call("c1", "find", '{"q": "Tromsø"}')


def text(harmony, *messages, **options):
    return o200k.decode(harmony.render(Conversation(list(messages), **options)))


def library_prompt(oracle, developer, *messages, effort=library.ReasoningEffort.MEDIUM):
    system = library.SystemContent.new().with_conversation_start_date("2026-01-02").with_reasoning_effort(effort)
    head = [said("system", system), *([said("developer", developer)] if developer else [])]
    whole = library.Conversation.from_messages([*head, *messages])
    return oracle.render_conversation_for_completion(whole, library.Role.ASSISTANT)


def said(role, content):
    return library.Message.from_role_and_content(library.Role(role), content)


def plain_schema(rng, depth=0):
    """Only what openai-harmony shows faithfully."""
    kind = rng.choice(["string", "enum", "integer", "boolean", "either", "array", "object", "oneOf"][: 8 - depth])
    schema = {"type": kind}
    if kind == "enum":
        schema = {"type": "string", "enum": ["a", "b c"]}
    elif kind == "either":
        schema = {"type": ["string", "integer", "null"]}
    elif kind == "oneOf":
        schema = {"oneOf": [plain_schema(rng, depth + 1) for _ in range(2)]}
    elif kind == "array" and rng.random() < 0.8:
        schema["items"] = plain_schema(rng, depth + 1)
    elif kind == "object":
        schema |= object_schema(rng, depth + 1)
    extras = {"description": rng.choice(["One.", "Two\nlines."]), "title": "Title", "nullable": True}
    extras |= {"default": rng.choice([3, None, True, [1]] if depth else ["é", 1.5]), "examples": ["x", 1]}
    return schema | {key: value for key, value in extras.items() if rng.random() < 0.25}


def object_schema(rng, depth=0):
    names = rng.sample(["zip", "city", "a b", "größe"], rng.randrange(4))
    properties = {name: plain_schema(rng, depth) for name in names}
    return {"type": "object", "properties": properties, "required": names[:1]}


@pytest.mark.parametrize("seed", range(5))
def test_tools_match_the_library_token_for_token(harmony, oracle, seed):
    rng = random.Random(seed)
    for _ in range(20):
        descriptions = rng.choices(["", "Look.", "Look\n\nhere.\n"], k=3)
        tools = [
            Tool(f"f{i}", d, rng.choice([None, {}, *[object_schema(rng)] * 6])) for i, d in enumerate(descriptions)
        ]
        theirs = [library.ToolDescription.new(tool.name, tool.description, tool.parameters) for tool in tools]
        developer = library.DeveloperContent.new().with_instructions("Be brief.").with_function_tools(theirs)
        ours = harmony.render(Conversation([Instruction("system", "Be brief."), HI], tools))
        expected = library_prompt(oracle, developer, said("user", "Hi."))
        assert o200k.decode(ours) == o200k.decode(expected)
        assert list(ours) == expected


def test_a_chat_matches_the_library_token_for_token(harmony, oracle):
    ours = [User(["Hi.\n"], "bob"), Assistant([Thought("Greet."), Speech(" Hej!")]), User(["床前 ", "🦩"])]
    theirs = [
        library.Message.from_author_and_content(library.Author.new(library.Role.USER, "bob"), "Hi.\n"),
        said("assistant", "Greet.").with_channel("analysis"),
        said("assistant", " Hej!").with_channel("final"),
        said("user", "床前 🦩"),
    ]
    expected = library_prompt(oracle, None, *theirs, effort=library.ReasoningEffort.HIGH)
    assert list(harmony.render(Conversation(ours, effort="high"))) == expected


def test_only_the_open_turn_keeps_its_reasoning(harmony):
    def call_and_result(thought):
        return [Assistant([Thought(thought), Speech("Looking."), FIND]), ToolResult(FIND, ["grey"])]

    prompt = text(harmony, HI, *call_and_result("STALE"), Assistant([Speech("Grey.")]), HI, *call_and_result("FRESH"))
    assert "STALE" not in prompt
    assert prompt.endswith(
        f"<|start|>assistant{think('FRESH')}<|channel|>commentary<|message|>Looking.<|end|>"
        f"<|start|>assistant{call('find', FIND.arguments)}"
        "<|start|>functions.find to=assistant<|channel|>commentary<|message|>grey<|end|><|start|>assistant"
    )


def test_every_instruction_is_shown_and_a_late_one_leaves_the_prefix_alone(harmony):
    early = [Instruction("system", "A"), Instruction("developer", "B"), HI]
    before = text(harmony, *early).removesuffix("<|start|>assistant")
    assert "<|start|>developer<|message|># Instructions\n\nA\n\nB<|end|>" in before
    late = "<|start|>developer<|message|># Instructions\n\nC<|end|><|start|>assistant"
    assert text(harmony, *early, Instruction("system", "C")) == before + late


def test_a_second_developer_message_leaves_the_prefix_of_the_first_alone(harmony):
    first = Instruction("developer", "A")
    warmed = text(harmony, first).removesuffix("<|start|>assistant")
    assert text(harmony, first, Instruction("developer", "B"), HI).startswith(f"{warmed}<|start|>developer")


def test_the_identity_can_be_set(harmony):
    renamed = Harmony(harmony.files, FormatSettings(identity="You are Ada."))
    assert text(renamed, HI).startswith("<|start|>system<|message|>You are Ada.\nKnowledge cutoff")


def test_no_effort_skips_the_analysis(harmony):
    assert text(harmony, HI, effort="none").endswith("<|start|>assistant<|channel|>final<|message|>")
    assert text(harmony, HI, effort="none", tools=[Tool("find")]).endswith("<|start|>assistant" + think(""))


def test_namespaces_custom_tools_and_the_response_format_are_shown(harmony):
    patch = Tool("patch", raw=True, grammar=ToolGrammar("regex", "a+"))
    tools = [patch, Tool("look", namespace="crm", namespace_description="Customers.")]
    prompt = text(harmony, HI, tools=tools, output_format=OutputFormat({"type": "integer"}, "count", "How many."))
    assert "## crm\n\n// Customers.\nnamespace crm {\n\ntype look = () => any;\n\n} // namespace crm" in prompt
    assert "regex grammar:\n// a+\ntype patch = (_: string) => any;" in prompt
    assert '# Response Formats\n\n## count\n\n// How many.\n{"type":"integer"}<|end|>' in prompt


class Place(pydantic.BaseModel):
    postcode: str
    within: "Place | None"


class Trip(pydantic.BaseModel):
    stops: list[Place]
    floor: int | None
    kind: Literal["rail"]
    seats: Literal[1, 2]
    tags: list[int | str]
    pair: tuple[int, str]
    prices: dict[str, float]


def test_a_pydantic_schema_keeps_its_meaning(harmony):
    prompt = text(harmony, HI, tools=[Tool("book", parameters=Trip.model_json_schema())])
    for line in [
        "stops: (/* Place */ {",
        "postcode: string,",
        "within: Place | null,",
        "floor: number | null,",
        'kind: "rail",',
        "seats: 1 | 2,",
        "tags: (number | string)[],",
        "pair: [number, string],",
        "[key: string]: number,",
    ]:
        assert line in prompt


HINT = {"type": "string", "description": "Hint."}


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [HINT, {"type": "null"}]},
        {"allOf": [{"$ref": "#/$defs/hint"}]},
        {"$ref": "#/$defs/hint"},
        {"$ref": "#/$defs/hint", "description": "Hint."},
        {"oneOf": [{"$ref": "#/$defs/hint"}, {"type": "number"}]},
        {"anyOf": [{"type": "object", "description": "Hint."}, {"type": "null"}]},
        {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/hint"}]}},
        {"type": "array", "prefixItems": [HINT]},
        {"type": "object", "additionalProperties": HINT},
    ],
)
def test_a_description_is_shown_once_wherever_it_stands(harmony, schema):
    parameters = {"properties": {"before": {}, "hue": schema, "after": {}}, "$defs": {"hint": HINT}}
    prompt = text(harmony, HI, tools=[Tool("paint", parameters=parameters)])
    assert prompt.count("// Hint.") == 1
    assert prompt.index("before?") < prompt.index("Hint.") < prompt.index("after?")


def test_a_schema_whose_references_explode_is_refused(harmony):
    levels = {str(n): {"prefixItems": [{"$ref": f"#/$defs/{n + 1}"}] * 9, "type": "array"} for n in range(20)}
    with pytest.raises(InvalidRequestError, match="expand to more than"):
        text(harmony, HI, tools=[Tool("f", parameters={"$ref": "#/$defs/0", "$defs": levels})])


def test_many_references_to_one_long_text_are_refused(harmony):
    schema = {"type": "array", "prefixItems": [{"$ref": "#/$defs/a"}] * 10_000, "$defs": {"a": {"const": "x" * 10**6}}}
    with pytest.raises(InvalidRequestError, match="characters"):
        text(harmony, HI, tools=[Tool("f", parameters=schema)])


def test_any_json_can_be_shown_as_a_schema(harmony):
    rng = random.Random(0)
    keys = [
        "type",
        "properties",
        "items",
        "required",
        "enum",
        "const",
        "oneOf",
        "anyOf",
        "allOf",
        "$ref",
        "default",
        "title",
        "description",
        "examples",
    ]

    def junk(depth):
        if depth > 3 or rng.random() < 0.3:
            return rng.choice([None, 1, True, "object", "array", "#", "#/items/0", "#/x", [], {}])
        if rng.random() < 0.3:
            return [junk(depth + 1) for _ in range(2)]
        return {key: junk(depth + 1) for key in rng.sample(keys, 4)}

    for _ in range(500):
        schema = {"type": "object", "properties": {"a": junk(0)}}
        assert "a?:" in text(harmony, HI, tools=[Tool("f", parameters=schema)])
