"""What `runtime.engine.grammar_watch` relies on: in a whole reply, it is the stop token that stops the matcher."""

import pytest

from parsers.conversation import OutputFormat
from parsers.plain import plain_grammar
from tests.support import grammar_walk
from tests.support.every_format import SETUPS
from tests.support.grammar_requests import REQUESTS


@pytest.mark.parametrize("label", ["command4", "sentencepiece"])
def test_a_matcher_has_not_stopped_before_its_stop_token(label):
    setup = next(setup for setup in SETUPS if setup.label == label)
    model, walker = setup.load(), grammar_walk.walker(setup.folder())
    grammars = [model.grammar(REQUESTS[mode]) for mode in ("named", "json_schema", "regex", "none")]
    for grammar in *grammars, plain_grammar(OutputFormat({"const": 1}), model.files.eos_tokens):
        matcher = walker.matcher(grammar)
        for token in walker.walk(grammar, seed=0):
            assert walker.allowed(matcher)[token] and not matcher.is_stopped()
            assert matcher.consume_token(token)
        assert matcher.is_stopped() and set(walker.allowed(matcher).nonzero()[0]) <= set(walker.stop_tokens)
