import pytest

from tests.support import grammar_walk, templates


@pytest.fixture(scope="session")
def walker():
    """A small vocabulary, on which grammars compile at once."""
    return grammar_walk.walker(templates.qwen3_folder())


@pytest.fixture(scope="session")
def accepts(walker):
    return lambda grammar, text: walker.accepts(grammar, walker.vocabulary.encode(text))
