"""Random schemas, patterns and Lark grammars, with their numbers and lengths at the extremes."""

from unittest import mock

import orjson

from parsers.grammar import validation
from parsers.grammar.readings import GrammarSource, read

NUMBERS = [0, 1, -1, 0.1, 1e-7, 5e-324, 1e-300, 1e15, 1e19, 1e22, -1e300, 1.7976931348623157e308, -0.0, 2**64 - 1]
NUMBERS += [sign * (2**bits - less) for sign in (1, -1) for bits in (31, 32, 53, 63) for less in (0, 1)]
COUNTS = [0, 1, 2, 1000, 65535, 100_000, 2**31 - 1, 2**31, 2**32, 2**63, 2**64 - 1]
PIECES = [*"a.é()[]{}|?*+^$-/\\\n\0", r"\w", r"\p{L}", r"\p{", r"\x{", r"\777", "[^", "[[:", "(?#", "(?i)", "(?", "{1,"]
TOKENS = [*'()[]|?*+"/\n~#!', '"a"', '"é"i', "/[a-z]/", "/.*/", "start", "A", "b", '"a".."z"', "->", "\\", " ", "\n|"]


def extreme_source(rng):
    syntax, make = rng.choice([("schema", _schema), ("schema", _schema), ("regex", _pattern), ("lark", _lark)])
    made = make(rng)
    return GrammarSource(syntax, orjson.dumps(made) if syntax == "schema" else made.encode())


def read_without_llguidance(source):
    """With a library that takes anything in its place, so that only our own code runs."""
    library = mock.Mock(**{"validate_grammar.return_value": ""})
    library.return_value = mock.Mock(**{"compute_bitmask.return_value": b"1", "is_error.return_value": False})
    with mock.patch.object(validation, "LLMatcher", library):
        return read(source)


def _schema(rng, depth=2):
    kind = rng.choice(["integer", "number", "number", "string", "enum", *(["array", "object"] if depth else [])])
    if kind == "enum":
        return {"enum": rng.sample(NUMBERS, rng.randint(1, 2))}
    if kind == "string":
        choices = {"minLength": COUNTS, "maxLength": COUNTS, "pattern": [_pattern(rng)], "format": ["uri", "date"]}
    elif kind == "array":
        choices = {"minItems": COUNTS, "maxItems": COUNTS, "items": [_schema(rng, depth - 1)]}
    elif kind == "object":
        choices = {"minProperties": COUNTS, "maxProperties": COUNTS, "propertyNames": [_schema(rng, 0)]}
        choices["additionalProperties"] = [_schema(rng, depth - 1)]
    else:
        bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
        choices = dict.fromkeys(bounds, NUMBERS) | {"multipleOf": [abs(number) for number in NUMBERS]}
    return {"type": kind} | {keyword: rng.choice(values) for keyword, values in choices.items() if rng.random() < 0.45}


def _pattern(rng):
    if rng.random() < 0.5:
        return _with_a_long_run(rng, PIECES, 9000)
    pattern = rng.choice(["a", ".", r"\w", "a?", "a|ab", ""])
    for _ in range(rng.randint(1, 4)):
        least, most = sorted(rng.choices(COUNTS, k=2))
        pattern = f"({pattern}){rng.choice([f'{{{most}}}', f'{{{least},{most}}}', f'{{{least},}}', '*'])}"
    return pattern


def _lark(rng):
    if rng.random() < 0.5:
        return "start: " + _with_a_long_run(rng, TOKENS, 90_000) + '\nA: "a"\nb: "b"'
    least, most = sorted(rng.choices(COUNTS, k=2))
    inner = rng.choice(['"a"', '"a"?', "A", "start?", '("a" | start)'])
    return f'start: {inner}~{rng.choice([most, f"{least}..{most}"])} "b"\nA: "a"~{rng.choice(COUNTS)}'


def _with_a_long_run(rng, pieces, length):
    """A regex that backtracks does so on many of the same, before something that doesn't fit."""
    before, unit, after = ("".join(rng.choices(pieces, k=rng.randint(low, 3))) for low in (0, 1, 0))
    return before + unit * rng.choice([1, 40, length // len(unit)]) + after
