"""On xgrammar a schema or grammar is refused, or it holds: in random walks, and for text outside ASCII."""

import itertools
import json
import random
import re
from decimal import Decimal

import jsonschema
import pytest

from parsers.conversation import OutputFormat, Tool, ToolGrammar
from parsers.errors import InvalidRequestError
from parsers.grammar.blocks import sequence
from parsers.grammar.contents import answer_schema, raw_input
from parsers.grammar.ebnf.automata import automaton
from parsers.grammar.ebnf.expressions import parse
from parsers.grammar.ebnf.numbers import number_regexes
from parsers.grammar.patterns import string_pattern
from parsers.grammar.raw_strings import searching
from parsers.grammar.validation import UnenforceableError
from tests.parsers.grammar.test_random_schemas import random_root
from tests.parsers.grammar.test_schemas import CASES
from tests.parsers.grammar.test_tool_grammars import COMMON, PATCH, SUMS, overlapping_pattern, random_pattern
from tests.support import cohere, grammar_walk
from tests.support.constraints import STRING

BEYOND_XGRAMMAR = ['{"a": "", "b": null}', '"http://[::1]/"']


@pytest.fixture(scope="module")
def walker():
    return grammar_walk.xgrammar_walker(cohere.model_folder("command4"))


def of_schema(schema):
    return answer_schema(OutputFormat(schema)).block()


def of_grammar(syntax, definition):
    return raw_input(Tool("f", raw=True, grammar=ToolGrammar(syntax, definition)))


def accepted(walker, grammar, texts):
    return [text for text in texts if walker.accepts(grammar, walker.vocabulary.encode(text))]


def walks(walker, grammar, count):
    """None of them holds a control token, but for the one that ends it."""
    for seed in range(count):
        tokens = walker.walk(grammar, seed, patience=20)[:-1]
        assert walker.vocabulary.control_names.keys().isdisjoint(tokens), walker.vocabulary.decode(tokens)
        yield walker.vocabulary.decode(tokens)


def matches(states, text):
    number = 0 if states else None
    for point in map(ord, text):
        moves = states[number].moves.items() if number is not None else ()
        number = next((target for target, ranges in moves if any(low <= point < high for low, high in ranges)), None)
    return number is not None and states[number].is_final


def test_an_automaton_takes_what_all_its_regexes_match_and_no_tag():
    rng = random.Random(0)
    words = ["".join(rng.choices("aéè", k=rng.randrange(7))) for _ in range(150)]
    for _ in range(100):
        patterns = [overlapping_pattern(rng, 2), rng.choice([".*", "^.{2,4}$", "(?i)É.*|a*"])]
        states = automaton(list(map(parse, patterns)), ["aaè"])
        for word in words:
            is_valid = all(re.fullmatch(pattern, word) for pattern in patterns) and "aaè" not in word
            assert matches(states, word) == is_valid, (patterns, word)


@pytest.mark.parametrize("pattern", [r"^[\w.-]+$", r"^[^\d]\d", r"[\da-c]$", r"^\W\D?$", r"^[[:digit:]]|^[\]/]"])
def test_a_schemas_pattern_keeps_its_classes(pattern):
    states = automaton([parse(searching(string_pattern(pattern)))], [])
    for word in map("".join, itertools.product("ab1-.]/ ", repeat=2)):
        assert matches(states, word) == bool(re.search(pattern.replace("[:digit:]", "0-9"), word)), word


def test_bounds_on_a_number_are_exact():
    rng = random.Random(0)
    bounds = [0, 1, -1, 9, 10, 100, 0.5, -0.25, 0.05, 19.99, -1234.5, 1e-7, 2**53]
    near = {
        Decimal(str(bound)) + Decimal(step) for bound in bounds for step in ("0", "1", "-1", "0.01", "-1e-9", "1e-9")
    }
    texts = [f"{number:f}" for number in near] + ["0.50", "10.0", "19.9", "-1234", "0.0"]
    tests = {"minimum": "__ge__", "maximum": "__le__", "exclusiveMinimum": "__gt__", "exclusiveMaximum": "__lt__"}
    for _ in range(100):
        schema = {keyword: rng.choice(bounds) for keyword in rng.sample(sorted(tests), rng.randint(1, 2))}
        states = automaton(list(map(parse, number_regexes({"type": "number"} | schema))), [])
        for text in texts:
            fits = all(getattr(Decimal(text), tests[keyword])(Decimal(str(bound))) for keyword, bound in schema.items())
            assert matches(states, text) == fits, (schema, text)


@pytest.mark.slow
def test_text_outside_ascii_holds(walker):
    grammar = of_schema({"anyOf": [{"enum": ["°C", "😀"]}, {**STRING, "pattern": "^[à-ÿ東]{2}[^é]$"}]})
    texts = ['"°C"', '"😀"', '"é東😀"', '"\u0b0c"', '"é東é"', '"aéb"']
    assert accepted(walker, grammar, texts) == texts[:3]


@pytest.mark.slow
@pytest.mark.parametrize(("low", "high"), [(0x41, 0xD7FF), (0x23A, 0x813), (0x1FDFA, 0x206EA), (0xE001, 0x10FFFE)])
def test_a_range_holds_its_characters_and_no_stray_bytes(walker, low, high):
    grammar = of_grammar("regex", f"[\\U{low:08x}-\\U{high:08x}]")
    characters = [chr(point) for point in [*range(low, high, (high - low) // 40), high]]
    assert accepted(walker, grammar, characters) == characters
    for seed in range(60):
        spelled = b"".join(map(walker.vocabulary.spelling, walker.walk(grammar, seed)[:-1]))
        assert low <= ord(spelled.decode()) <= high


@pytest.mark.slow
def test_white_space_is_bounded(walker):
    texts = ["[1, 2]", "[\n    1,\n    2\n]", "[1,  2]", "[1,\n\n2]", "[1,\n" + " " * 41 + "2]"]
    assert accepted(walker, of_schema({"type": "array"}), texts) == texts[:2]


@pytest.mark.slow
def test_the_schemas_that_clients_send_hold_or_are_refused(walker):
    refused = 0
    for schema, good, bad in CASES:
        good, bad = ([json.dumps(value, ensure_ascii=False) for value in values] for values in (good, bad))
        try:
            taken = accepted(walker, of_schema(schema), good + bad)
        except UnenforceableError:
            refused += 1
            continue
        assert taken == [text for text in good if text not in BEYOND_XGRAMMAR], schema
    assert refused <= 6


@pytest.mark.slow
def test_walks_fit_a_random_schema(walker):
    taken = 0
    for seed in range(150):
        schema = random_root(random.Random(seed))
        try:
            texts = list(walks(walker, of_schema(schema), 3))
        except (InvalidRequestError, UnenforceableError):
            continue
        taken += 1
        for text in texts:
            assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)), (seed, schema, text)
    assert taken > 70


@pytest.mark.slow
def test_walks_match_a_random_regex(walker):
    for seed in range(25):
        pattern = random_pattern(random.Random(seed), 3) + ".*x"
        for text in walks(walker, of_grammar("regex", pattern), 2):
            # Python knows fewer digits than the newest Unicode does.
            assert re.fullmatch(pattern, text) or r"\d" in pattern or r"\W" in pattern, (pattern, text)


@pytest.mark.slow
@pytest.mark.parametrize("definition", [PATCH, SUMS], ids=["patch", "sums"])
def test_lark_reads_every_walk(walker, definition):
    import lark

    oracle = lark.Lark(definition.replace("/(.*)/", "/(.+)/?"), lexer="dynamic_complete")
    assert all(oracle.parse(text) for text in walks(walker, of_grammar("lark", definition), 8))


@pytest.mark.slow
def test_what_lark_has_in_common_is_what_llguidance_takes(walker):
    llguidance = grammar_walk.walker(cohere.model_folder("command4"))
    for name in COMMON:
        grammar = of_grammar("lark", f"start: {name}\n%import common.{name}")
        texts = ["/* a * b **/"] if name == "C_COMMENT" else list(walks(walker, grammar, 4))  # Chance never closes one.
        assert accepted(walker, grammar, texts) == texts, name
        assert accepted(llguidance, grammar, texts) == texts, name


@pytest.mark.slow
def test_no_value_or_terminal_may_spell_a_control_token(walker):
    control = "<|END_ACTION|>"
    assert [json.loads(text) for text in walks(walker, of_schema({"const": control}), 1)] == [control]
    for grammar in sequence(control), of_grammar("lark", 'start: "<" start | /[|A-Z_>]+/'):
        with pytest.raises(UnenforceableError, match="control token"):
            walker.matcher(grammar)
