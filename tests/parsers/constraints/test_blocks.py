import itertools

import pytest

from parsers.constraints.blocks import either, free_text, literal, optional, repeated, sequence, token

pytestmark = pytest.mark.slow


def allowed_after(walker, grammar, tokens):
    matcher = walker.matcher(grammar)
    for each in tokens:
        assert walker.allowed(matcher)[each]
        assert matcher.accept_token(each)
    return set(walker.allowed(matcher).nonzero()[0].tolist())


@pytest.fixture
def markers(walker):
    return sorted(walker.vocabulary.control_names.keys() - walker.stop_tokens)


def test_grammars_of_one_shape_keep_their_own_tokens(walker, markers):
    letter = walker.vocabulary.encode("a")[0]
    for first, second, third in itertools.permutations(markers[:4], 3):
        grammar = sequence(token(first), literal("a"), either(token(second), sequence(token(third), literal("b"))))
        assert allowed_after(walker, grammar, []) == {first}
        assert allowed_after(walker, grammar, [first, letter]) == {second, third}


def test_free_text_is_ordinary_tokens_and_may_stop_only_at_the_end(walker, markers):
    ordinary, text = set(walker.vocabulary.pieces), free_text(walker.vocabulary)
    grammar = sequence(text, token(markers[0]), text)
    assert allowed_after(walker, grammar, []) == ordinary | {markers[0]}
    assert allowed_after(walker, grammar, [markers[0]]) == ordinary | set(walker.stop_tokens)


@pytest.mark.parametrize("budget", [0, 1, 5])
def test_a_budget_ends_free_text_each_time_round(walker, markers, budget):
    opening, closing = markers[:2]
    grammar = repeated(sequence(token(opening), free_text(walker.vocabulary, budget), token(closing)))
    spent = [opening, *[walker.vocabulary.encode("a")[0]] * budget]
    assert allowed_after(walker, grammar, spent) == {closing}
    assert allowed_after(walker, grammar, [*spent, closing, *spent]) == {closing}


def test_a_budget_past_32_bits_compiles(walker, accepts):
    assert accepts(sequence(free_text(walker.vocabulary, 10**12), optional(literal("."))), "anything")
