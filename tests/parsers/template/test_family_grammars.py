"""Whatever a family's grammar lets a model write is read as what was asked for, and it lets the model be itself."""

import dataclasses
import json
import random

import pytest

from parsers.conversation import Assistant, Speech, Tool, ToolChoice, ToolGrammar
from parsers.errors import InvalidRequestError
from parsers.grammar.contents import check_constraints
from parsers.prefill import reply_parser
from tests.support import grammar_walk
from tests.support.constraints import assert_as_asked, closed_object
from tests.support.families import CASE, CASES, DISTINCT, with_speed_marks
from tests.support.family_checks import (
    ask,
    assert_grammar_takes_the_templates_calls,
    assert_typical_schemas_can_be_filled,
    markup_of_reply,
    tokens_of,
    value_ending,
)
from tests.support.grammar_requests import REQUESTS, WEATHER
from tests.support.parsing import parse
from tests.support.random_schemas import random_schema

WALKS = 3


def walks(case, conversation, count=WALKS, walker_of=grammar_walk.walker):
    walker, grammar = walker_of(case.tokens.small_folder()), case.model.grammar(conversation)
    return [walker.walk(grammar, seed, ending=value_ending(case)) for seed in range(count)]


@pytest.mark.parametrize("case", with_speed_marks(CASES))
def test_the_grammar_takes_what_the_template_writes(case):
    assert_grammar_takes_the_templates_calls(case, case.model, grammar_walk.walker(case.tokens.small_folder()))


@pytest.mark.parametrize("case", with_speed_marks(DISTINCT))
def test_typical_schemas_can_be_filled(case):
    assert_typical_schemas_can_be_filled(case, case.model, grammar_walk.walker(case.tokens.small_folder()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("syntax", "definition"),
    [("regex", r"[\s\S]*"), ("lark", 'start: /[^()]+/ | "(" start ")"')],
    ids=["regex", "lark"],
)
@pytest.mark.parametrize("case", DISTINCT, ids=str)
def test_no_call_escapes_its_schema_behind_a_custom_tool_of_any_text(case, syntax, definition):
    model, walker = case.model, grammar_walk.walker(case.tokens.small_folder())
    tools = [Tool("run", raw=True, grammar=ToolGrammar(syntax, definition)), WEATHER]
    conversation = ask(case, tools, tool_choice=ToolChoice("required"))
    check_constraints(conversation)
    matcher = walker.matcher(model.grammar(conversation))
    for days in 3, 99:
        calls = [("run", {"input": "ls"}), ("weather", {"city": "a", "days": days})]
        markup = markup_of_reply(model, conversation, calls=calls)
        markup = markup.replace("input='ls'", 'input="ls"').replace('{"input":"', '{"input": "')
        tokens = [*tokens_of(model, markup), max(model.stop_tokens)]
        is_allowed = walker.obstacle(matcher.deep_copy(), tokens) is None
        if is_allowed:
            parsed = parse(model.parser(conversation), tokens)
            assert all(json.loads(text)["days"] == 3 for name, text in parsed.calls if name == "weather")
        if (
            days == 3
            and syntax == "regex"
            and not model.wire.family.calls[0].has_to_be_last(tools[0], model.wire.markers)
        ):
            assert is_allowed and parsed.calls[0] == ("run", "ls") and len(parsed.calls) == 2


@pytest.mark.slow
@pytest.mark.parametrize("mode", REQUESTS)
@pytest.mark.parametrize("case", DISTINCT, ids=str)
def test_every_walk_is_what_was_asked_for(case, mode):
    model, conversation = case.model, REQUESTS[mode]
    if conversation.effort is None:
        conversation = dataclasses.replace(conversation, options=case.options)
    for tokens in walks(case, conversation):
        try:
            assert_as_asked(conversation, parse(model.parser(conversation), tokens))
        except Exception as error:
            error.add_note(f"The walk: {model.vocabulary.decode(tokens)!r}")
            raise


def test_zero_may_stand_before_a_control_token():
    case, tool = (
        CASE["glm4.7"],
        Tool("f", parameters=closed_object(x={"type": "number", "multipleOf": 10}), strict=True),
    )
    walker = grammar_walk.walker(case.tokens.small_folder())
    matcher = walker.matcher(case.model.grammar(ask(case, [tool])))
    for token in tokens_of(case.model, case.reply(case.model, [("f", {"x": 0})], "Hm.")):
        assert walker.allowed(matcher)[token] and walker.take(matcher, token)


def random_parameters(seed):
    rng = random.Random(seed)
    parameters = closed_object(["x"], x=random_schema(rng, 2), y=random_schema(rng, 1))
    return parameters | {"$defs": {"a": random_schema(rng, 2), "b/c": random_schema(rng, 1)}}


NEVER = {"type": "string", "minLength": 2, "maxLength": 1}
NEVER_PARTS = [
    closed_object([], x=NEVER, y={"type": "integer", "minimum": 2, "maximum": 1}),
    closed_object(x={"type": "array", "items": {"enum": [""], "pattern": "^a$"}}),
    closed_object(x={"anyOf": [NEVER, {"type": "array", "minItems": 2, "maxItems": 1}, {"type": "boolean"}]}),
]


@pytest.mark.slow
@pytest.mark.parametrize("label", ["qwen3-coder", "deepseek-v4", "gemma4", "minimax-m3", "lfm2.5"])
def test_a_schema_is_refused_or_held_to_in_each_way_to_spell_values(label):
    case, taken = CASE[label], 0
    for parameters in [*NEVER_PARTS, *map(random_parameters, range(15))]:
        tool = Tool("f", parameters=parameters, strict=True)
        conversation = ask(case, [tool], tool_choice=ToolChoice("required", parallel=False))
        try:
            walked = walks(case, conversation, count=3)
        except InvalidRequestError:
            continue
        taken += 1
        for tokens in walked:
            assert_as_asked(conversation, parse(case.model.parser(conversation), tokens))
    assert taken > len(NEVER_PARTS) + 3


@pytest.mark.slow
@pytest.mark.parametrize("case", DISTINCT, ids=str)
def test_a_prefill_is_continued_under_strict_tools(case):
    conversation = dataclasses.replace(REQUESTS["strict under auto"], prefill=Assistant([Speech("It is")]))
    for tokens in walks(case, conversation):
        parsed = parse(reply_parser(conversation, case.model), tokens)
        assert not parsed.reasoning, case.model.vocabulary.decode(tokens)
        assert_as_asked(conversation, parsed)


@pytest.mark.slow
@pytest.mark.parametrize("case", DISTINCT, ids=str)
def test_xgrammar_holds_a_call_to_its_schema_past_a_string(case):
    model, xgrammar = case.model, grammar_walk.xgrammar_walker(case.tokens.small_folder())
    grammar = model.grammar(ask(case, [WEATHER]))

    def is_accepted(days):
        reply = case.reply(model, [("weather", {"city": "a < b", "days": days})], "Hm." if case.reasons else "")
        return xgrammar.accepts(grammar, tokens_of(model, reply)[:-1])

    assert is_accepted(3) and not is_accepted(15)


@pytest.mark.slow
@pytest.mark.parametrize("case", DISTINCT, ids=str)
def test_every_walk_on_xgrammar_is_what_was_asked_for(case):
    for mode in "required", "strict under auto", "custom grammars":
        conversation = REQUESTS[mode]
        for tokens in walks(case, conversation, count=2, walker_of=grammar_walk.xgrammar_walker):
            try:
                assert_as_asked(conversation, parse(case.model.parser(conversation), tokens))
            except Exception as error:
                error.add_note(f"The walk: {case.model.vocabulary.decode(tokens)!r}")
                raise
