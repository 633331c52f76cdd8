"""The readers of schemas, patterns and Lark grammars, on input that is made to be hard for them."""

import functools
import random

import pytest

from parsers.grammar.readings import GrammarSource
from runtime.grammars.workers import Workers
from tests.support.extremes import extreme_source, read_without_llguidance

# Each of these once took our own regexes seconds, or for ever.
BACKTRACKERS = [
    GrammarSource("regex", b"[" + rb"\p{L}" * 1900),
    GrammarSource("regex", b"[" + rb"\777" * 2400),
    GrammarSource("regex", b"[" * 9900),
    GrammarSource("lark", b"start: a" + b"\n" * 99_000 + b'a: "a"'),
    GrammarSource("lark", b"start: " + b'"\\' * 49_000),
    GrammarSource("lark", b"start: " + b'"a"' * 30_000 + b"[" * 900 + b"]" * 900),
    GrammarSource("lark", b"?" * 99_000),
]


@pytest.mark.slow
def test_our_own_code_answers_every_extreme_source():
    """Neither an exception nor a search without end: either would end the worker, and this test with it."""
    sources = BACKTRACKERS + [extreme_source(random.Random(seed)) for seed in range(500)]
    tasks = [functools.partial(read_without_llguidance, source) for source in sources]
    faults = [reading.fault for reading, _ in Workers(dict).run(tasks, seconds_each=5)]
    assert 50 < sum(map(bool, faults)) < 450
