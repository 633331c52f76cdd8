import pytest

from tests.support import grammar_walk, o200k


@pytest.fixture(scope="package")
def walker():
    return grammar_walk.walker(o200k.model_folder())


@pytest.fixture(scope="package")
def accepts(walker):
    return lambda grammar, text: walker.accepts(grammar, walker.vocabulary.encode(text))
