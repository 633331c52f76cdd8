import pytest

from parsers.constraints.flatten import to_ebnf
from tests.parsers.test_all_grammars import REQUESTS
from tests.support import grammar_walk
from tests.support.every_format import SETUPS


@pytest.mark.slow
@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_the_ebnf_allows_the_same_tokens_as_the_tag_at_every_step(setup):
    model, walker = setup.load(), grammar_walk.walker(setup.folder())
    for seed, grammar in enumerate(filter(None, map(model.grammar, REQUESTS.values()))):
        of_tag, of_ebnf = walker.matcher(grammar), walker.matcher(to_ebnf(grammar))
        for token in walker.walk(grammar, seed):
            (differing,) = (walker.allowed(of_tag) != walker.allowed(of_ebnf)).nonzero()
            # A tag's regex also lets through the bytes that start no character.
            assert all(model.vocabulary.pieces[other][0] in b"\xc0\xc1\xf5\xf6\xf7" for other in differing)
            assert of_tag.accept_token(token) and of_ebnf.accept_token(token)
