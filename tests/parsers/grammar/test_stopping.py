"""What `runtime.engine.grammar_watch` relies on: after a reply's stop token, the marked grammar forces its mark."""

import pytest

from parsers.conversation import OutputFormat
from parsers.grammar.lark import LarkWriter, with_mark_after_stop
from parsers.plain import plain_grammar
from tests.support import grammar_walk
from tests.support.every_format import SETUPS
from tests.support.grammar_requests import REQUESTS


@pytest.mark.parametrize("label", ["command4", "sentencepiece", "qwen3"])
def test_the_mark_comes_within_two_tokens_of_a_stop(label):
    setup = next(setup for setup in SETUPS if setup.label == label)
    model, walker = setup.load(), grammar_walk.walker(setup.folder())
    grammars = [model.grammar(REQUESTS[mode]) for mode in ("named", "json_schema", "regex", "none")]
    for grammar in *grammars, plain_grammar(OutputFormat({"const": 1}), model.files.eos_tokens):
        matcher = walker.lark_matcher(with_mark_after_stop(LarkWriter().write(grammar), walker.stop_tokens))
        *reply, stop = walker.walk(grammar, seed=0)
        for token in *reply, stop:
            assert walker.allowed(matcher)[token] and matcher.consume_token(token)
        if walker.allowed(matcher)[stop]:
            assert matcher.consume_token(stop)
        assert {model.vocabulary.spelling(token) for token in walker.allowed(matcher).nonzero()[0]} == {b"."}
