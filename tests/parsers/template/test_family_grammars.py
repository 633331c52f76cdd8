"""Whatever a family's grammar lets a model write is read as what was asked for, and it lets the model be itself."""

import dataclasses

import pytest

from parsers.calls.key_value import KeyValue
from parsers.conversation import Assistant, Speech, ToolChoice
from parsers.prefill import reply_parser
from tests.support import grammar_walk
from tests.support.constraints import assert_as_asked
from tests.support.every_format import byte_tokens
from tests.support.families import CASES, with_speed_marks
from tests.support.family_checks import ask, assert_grammar_takes_the_templates_calls, tokens_of
from tests.support.grammar_requests import REQUESTS, WEATHER
from tests.support.parsing import parse

WALKS = 4


def walks(case, conversation, count=WALKS):
    walker, grammar = grammar_walk.walker(case.tokens.small_folder()), case.model.grammar(conversation)
    body = case.model.wire.family.calls[0].body
    ending = byte_tokens(case.model.vocabulary, body.closing if isinstance(body, KeyValue) else "'")
    return [walker.walk(grammar, seed, ending=ending) for seed in range(count)]


@pytest.mark.parametrize("case", with_speed_marks(CASES))
def test_the_grammar_takes_what_the_template_writes(case):
    assert_grammar_takes_the_templates_calls(case, case.model, grammar_walk.walker(case.tokens.small_folder()))


@pytest.mark.slow
@pytest.mark.parametrize("mode", REQUESTS)
@pytest.mark.parametrize("case", CASES, ids=str)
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


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_prefill_is_continued_under_strict_tools(case):
    conversation = dataclasses.replace(REQUESTS["strict under auto"], prefill=Assistant([Speech("It is")]))
    for tokens in walks(case, conversation):
        parsed = parse(reply_parser(conversation, case.model), tokens)
        assert not parsed.reasoning, case.model.vocabulary.decode(tokens)
        assert_as_asked(conversation, parsed)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_xgrammar_holds_a_call_to_its_schema_past_a_string(case):
    model, xgrammar = case.model, grammar_walk.xgrammar_walker(case.tokens.small_folder())
    # Llama 4's answer is held to a pattern, and xgrammar lets any pattern run on into a call.
    grammar = model.grammar(
        ask(case, [WEATHER], tool_choice=ToolChoice("required" if case.label == "llama4" else "auto"))
    )

    def is_accepted(days):
        reply = case.reply(model, [("weather", {"city": "a < b", "days": days})], "Hm." if case.reasons else "")
        return xgrammar.accepts(grammar, tokens_of(model, reply)[:-1])

    assert is_accepted(3) and not is_accepted(15)
