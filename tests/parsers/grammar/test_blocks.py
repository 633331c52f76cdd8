import itertools

import pytest

from parsers.grammar.blocks import (
    JsonValue,
    Pattern,
    TextWithout,
    Token,
    either,
    free_text,
    optional,
    repeated,
    sequence,
)
from tests.support import grammar_walk, templates

pytestmark = pytest.mark.slow


@pytest.fixture(params=[grammar_walk.walker, grammar_walk.xgrammar_walker], ids=["llguidance", "xgrammar"])
def walker(request):
    return request.param(templates.qwen3_folder())


def accepts(walker, grammar, text):
    return walker.accepts(grammar, walker.vocabulary.encode(text))


def allowed_after(walker, grammar, tokens):
    matcher = walker.matcher(grammar)
    for each in tokens:
        assert walker.allowed(matcher)[each]
        assert walker.take(matcher, each)
    return set(walker.allowed(matcher).nonzero()[0].tolist())


@pytest.fixture
def markers(walker):
    return sorted(walker.vocabulary.control_names.keys() - walker.stop_tokens)


def test_grammars_of_one_shape_keep_their_own_tokens(walker, markers):
    letter = walker.vocabulary.encode("a")[0]
    for first, second, third in itertools.permutations(markers[:4], 3):
        grammar = sequence(Token(first), "a", either(Token(second), sequence(Token(third), "b")))
        assert allowed_after(walker, grammar, []) == {first}
        assert allowed_after(walker, grammar, [first, letter]) == {second, third}


def test_free_text_is_ordinary_tokens_and_may_stop_only_at_the_end(walker, markers):
    ordinary, text = set(walker.vocabulary.pieces), free_text(walker.vocabulary)
    grammar = sequence(text, Token(markers[0]), text)
    assert allowed_after(walker, grammar, []) == ordinary | {markers[0]}
    assert allowed_after(walker, grammar, [markers[0]]) == ordinary | set(walker.stop_tokens)


@pytest.mark.parametrize("budget", [0, 1, 5])
def test_a_budget_ends_free_text_each_time_round(walker, markers, budget):
    opening, closing = markers[:2]
    grammar = repeated(sequence(Token(opening), free_text(walker.vocabulary, budget), Token(closing)))
    spent = [opening, *[walker.vocabulary.encode("a")[0]] * budget]
    assert allowed_after(walker, grammar, spent) == {closing}
    assert allowed_after(walker, grammar, [*spent, closing, *spent]) == {closing}


def test_a_budget_past_32_bits_compiles(walker):
    assert accepts(walker, sequence(free_text(walker.vocabulary, 10**12), optional(".")), "anything")


def test_text_may_run_up_to_what_follows_it(walker):
    grammar = sequence(TextWithout(("<end>",)), "<end>", Pattern("[a-z]*"), "z")
    texts = ["a <en <end>zz", "<end>z", "a <end> <end>z", "a <end>"]
    assert [text for text in texts if accepts(walker, grammar, text)] == texts[:2]


def test_a_budget_can_be_rolled_back():
    """As speculative decoding does with the tokens that it drafted."""
    walker = grammar_walk.walker(templates.qwen3_folder())
    closing, letter = walker.vocabulary.controls["</think>"], walker.vocabulary.encode("a")[0]
    matcher = walker.matcher(sequence(free_text(walker.vocabulary, 3), Token(closing), "b"))
    assert matcher.consume_tokens([letter] * 3) and not walker.allowed(matcher)[letter]
    assert matcher.rollback(2) and matcher.consume_tokens([letter] * 2) and not walker.allowed(matcher)[letter]


def test_a_string_with_a_length_holds_no_raw_control_character(walker):
    grammar = JsonValue('{"type": "string", "maxLength": 5}')
    assert accepts(walker, grammar, '"a b"') and not accepts(walker, grammar, '"a\tb"')
