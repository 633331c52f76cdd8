"""Tool choice and structured output, as the engine is asked for them on both APIs."""

import pytest

from tests.support import wire
from tests.support.harmony import NEXT, call, final, think

APIS = ["chat", "responses"]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TWO_CALLS = think() + call("find", '{"q":"a"}', NEXT) + call("move", '{"q":"b"}')


def named(mode, name):
    return {"type": "function"} | ({"function": {"name": name}} if mode.startswith("chat") else {"name": name})


def allowed(mode, choice, *names):
    fields = {"mode": choice, "tools": [named(mode, name) for name in names]}
    return {"type": "allowed_tools"} | ({"allowed_tools": fields} if mode.startswith("chat") else fields)


def answer_format(mode, schema=None):
    kind, fields = ("json_schema", {"name": "place", "schema": schema}) if schema else ("json_object", {})
    if mode.startswith("chat"):
        return {"response_format": {"type": kind, "json_schema": fields}}
    return {"text": {"format": {"type": kind} | fields}}


def custom(mode, syntax, definition):
    grammar = {"syntax": syntax, "definition": definition}
    if mode.startswith("chat"):
        return [{"type": "custom", "custom": {"name": "sh", "format": {"type": "grammar", "grammar": grammar}}}]
    return [{"type": "custom", "name": "sh", "format": {"type": "grammar"} | grammar}]


def tools(mode, **spec):
    return {"tools": wire.tools(mode, "find", "move", **{"strict": False} | spec)}


def asked(engine, http, mode, body):
    """The prompt, and the structural tag as the engine got it."""
    play = engine.stage(final("{}"), step=9)
    wire.ask(http, mode, play.marker, **body)
    return play.prompts[0].replace(play.marker, ""), play.requests[0]["sampling_params"].get("ebnf")


FIND, MOVE, ANSWER = "to=functions.find", "to=functions.move", '"final"'
# Each case's request, and what its grammar has and lacks.
CONSTRAINED = {
    "required": (lambda mode: tools(mode) | {"tool_choice": "required"}, [FIND, MOVE], [ANSWER]),
    "named": (lambda mode: tools(mode) | {"tool_choice": named(mode, "move")}, [MOVE], [FIND, ANSWER]),
    "allowed": (lambda mode: tools(mode) | {"tool_choice": allowed(mode, "auto", "move")}, [MOVE, ANSWER], [FIND]),
    "allowed-required": (
        lambda mode: tools(mode) | {"tool_choice": allowed(mode, "required", "find")},
        [FIND],
        [MOVE, ANSWER],
    ),
    "none": (lambda mode: tools(mode) | {"tool_choice": "none"}, [ANSWER], [FIND, MOVE]),
    "one-call": (lambda mode: tools(mode) | {"parallel_tool_calls": False}, [FIND, MOVE, ANSWER], []),
    "strict": (lambda mode: tools(mode, strict=True, parameters=SCHEMA), [FIND, ANSWER, "city"], []),
    "object": (answer_format, [ANSWER], ["city"]),
    "schema": (lambda mode: answer_format(mode, SCHEMA), [ANSWER, "city"], []),
    "schema-and-tools": (lambda mode: tools(mode) | answer_format(mode, SCHEMA), [FIND, ANSWER, "city"], []),
    "regex": (lambda mode: {"tools": custom(mode, "regex", "uptime|whoami")}, ["to=functions.sh", "whoami"], []),
    "lark": (lambda mode: {"tools": custom(mode, "lark", 'start: "whoami"')}, ["to=functions.sh", "whoami"], []),
    "budget": (lambda mode: {"reasoning": {"max_tokens": 77}}, ["{0,77}", ANSWER], []),
}


@pytest.mark.parametrize("case", CONSTRAINED)
def test_every_mode_sends_the_same_prompt_and_one_grammar(engine, http, case):
    body, present, absent = CONSTRAINED[case]
    ((_, tag),) = {asked(engine, http, mode, body(mode)) for mode in wire.MODES}
    assert tag.startswith("start: ")
    assert [word for word in present + absent if word in tag] == present
    assert '"analysis"' in tag, "reasoning stays free"


@pytest.mark.parametrize("mode", APIS)
def test_a_request_with_no_constraint_sends_no_grammar(engine, http, mode):
    plain = {"response_format": {"type": "text"}, "text": {"format": {"type": "text"}}, "parallel_tool_calls": True}
    for body in {}, tools(mode), tools(mode) | plain | {"tool_choice": "auto"}, {"tool_choice": "none"}:
        assert asked(engine, http, mode, body)[1] is None


@pytest.mark.parametrize("mode", APIS)
def test_the_schema_is_shown_to_the_model(engine, http, mode):
    prompt, _ = asked(engine, http, mode, answer_format(mode, SCHEMA))
    assert "# Response Formats\n\n## place" in prompt and '"city"' in prompt


@pytest.mark.parametrize("mode", APIS)
def test_a_grammar_that_cannot_be_enforced_is_refused(engine, http, mode):
    error = refused(engine, http, mode, {"tools": custom(mode, "regex", r"(who)\1")})
    assert error["param"].endswith(".format") and "backreferences" in error["message"]


@pytest.mark.parametrize("mode", wire.MODES)
def test_none_returns_no_call_even_if_the_engine_writes_one(engine, http, mode):
    reply = wire.ask(http, mode, engine.stage(TWO_CALLS, step=9).marker, tool_choice="none", **tools(mode))
    assert (reply.calls, reply.finish) == ([], "stop")


@pytest.mark.parametrize("mode", wire.MODES)
def test_one_call_is_returned_even_if_the_engine_writes_two(engine, http, mode):
    reply = wire.ask(http, mode, engine.stage(TWO_CALLS, step=9).marker, parallel_tool_calls=False, **tools(mode))
    assert (reply.calls, reply.finish) == ([("find", '{"q":"a"}')], "tool_calls")


def refused(engine, http, mode, body):
    play = engine.stage(final("{}"))
    error = wire.error_of(wire.send(http, mode, play.marker, **body))
    assert not play.requests
    return error


@pytest.mark.parametrize("mode", wire.MODES)
@pytest.mark.parametrize(
    ("schema", "path"),
    [
        ({"properties": {"a": {"type": "text"}}}, ".properties.a.type"),
        ({"properties": {"a": {"not": {"type": "null"}}}}, ".properties.a.not"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, ".properties.a.$ref"),
        ({"description": "a" * (1 << 20)}, ""),
    ],
    ids=["invalid", "unsupported", "dangling", "too-large"],
)
def test_a_bad_schema_is_refused_by_its_place_and_never_reaches_the_engine(engine, http, mode, schema, path):
    schema, is_chat = {"type": "object"} | schema, mode.startswith("chat")
    error = refused(engine, http, mode, answer_format(mode, schema))
    assert error["param"] == ("response_format.json_schema.schema" if is_chat else "text.format.schema") + path
    error = refused(engine, http, mode, tools(mode, strict=True, parameters=schema))
    assert error["param"] == ("tools[0].function.parameters" if is_chat else "tools[0].parameters") + path


@pytest.mark.parametrize("mode", APIS)
def test_schemas_that_are_too_large_together_are_refused(engine, http, mode):
    schema = {"properties": {"q": {"enum": [f"{number} {'x' * 900}" for number in range(1000)]}}}
    many = [wire.tools(mode, f"tool_{number}", strict=True, parameters=schema)[0] for number in range(5)]
    assert "together over 4 MiB" in refused(engine, http, mode, {"tools": many})["message"]


@pytest.mark.parametrize("mode", APIS)
def test_a_malformed_grammar_is_refused(engine, http, mode):
    assert refused(engine, http, mode, {"tools": custom(mode, "regex", "(")})["param"].endswith(".format")


@pytest.mark.parametrize("mode", APIS)
def test_a_choice_must_be_among_the_tools(engine, http, mode):
    for choice in named(mode, "other"), allowed(mode, "auto", "other"), allowed(mode, "required"):
        assert refused(engine, http, mode, tools(mode) | {"tool_choice": choice})["param"] == "tool_choice"
