"""A random schema is either refused, or every walk through its grammar fits it, as `jsonschema` sees it."""

import json
import random

import jsonschema
import pytest

from parsers.conversation import OutputFormat, Tool
from parsers.errors import InvalidRequestError
from parsers.grammar.contents import answer_schema
from parsers.grammar.lark import LarkWriter
from parsers.grammar.validation import fault_in
from tests.support.constraints import held_to
from tests.support.random_schemas import VALUES, random_schema


def random_root(rng):
    schema = random_schema(rng, 3)
    definitions = {"$defs": {"a": random_schema(rng, 2), "b/c": random_schema(rng, 1)}}
    return (schema if isinstance(schema, dict) else {}) | definitions


def check_walks(walker, seed):
    """Whether the seed's schema was taken."""
    schema = random_root(random.Random(seed))
    try:
        grammar = answer_schema(OutputFormat(schema)).block()
    except InvalidRequestError:
        return False
    for walk in range(4):
        text = walker.text(grammar, seed + walk, patience=20)
        assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)), (seed, schema, text)
    return True


# Bit n is set if the first release took the schema of seed n.
RELEASED = int(
    "b72feffee4bac3c1bd0d37c6fffe921d74cdcff5ad5e53f963d17aa56f35fedebdff8eba76b62dba431db20be8679f7e5aeb", 16
)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 400, 100))
def test_walks_fit_the_schema_and_what_was_taken_still_is(walker, first):
    refused = [seed for seed in range(first, first + 100) if not check_walks(walker, seed)]
    assert [seed for seed in refused if RELEASED >> seed & 1] == []


@pytest.mark.slow
def test_what_is_taken_without_asking_llguidance_compiles():
    taken = 0
    for seed in range(1500):
        schema = {"anyOf": [random_schema(random.Random(seed), depth=1)]}
        try:
            grammar = answer_schema(OutputFormat(schema)).block()
        except InvalidRequestError:
            continue
        taken += 1
        assert not fault_in(LarkWriter().write(grammar)), schema
    assert taken > 500


def spoiled(value, rng):
    if rng.random() < 0.05:
        return rng.choice(VALUES)
    if isinstance(value, dict):
        return {key: spoiled(inner, rng) for key, inner in value.items()}
    return [spoiled(inner, rng) for inner in value] if isinstance(value, list) else value


def test_a_damaged_schema_raises_nothing_but_a_refusal():
    refused = 0
    for seed in range(300):
        rng = random.Random(seed)
        schema = {key: spoiled(value, rng) for key, value in random_root(rng).items()}
        assert held_to(Tool("f", parameters=schema), "required").block()
        try:
            answer_schema(OutputFormat(schema))
        except InvalidRequestError:
            refused += 1
    assert 50 < refused < 250
