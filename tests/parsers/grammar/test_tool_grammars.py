"""Custom tools' regexes and Lark grammars."""

import itertools
import random
import re

import pytest

from parsers.conversation import Tool, ToolGrammar
from parsers.errors import InvalidRequestError
from parsers.grammar.blocks import sequence
from parsers.grammar.contents import raw_input

PATCH = r"""
start: "*** Begin Patch" LF edit+ "*** End Patch" LF?
?edit: create
     | remove   // One line is enough.
     | amend
create: "*** Add File: " path added+
remove: "*** Delete File: " path -> deletion
amend: "*** Update File: " path ["*** Move to: " path] (anchor | line)*
path: /(.+)/ LF
added: "+" /(.*)/ LF
anchor: ("@@" | "@@ " /(.+)/) LF
line: ("+" | "-" | " ") /(.*)/ LF
%import common.LF
"""
SUMS = r"""
start: sum
sum: sum SIGN term | term
term.2: N | "(" sum ")" | "pi"i | HEX
SIGN: "+" | "-"
HEX: "#" ("0".."9" | "a".."f")~2..3
%import common.NUMBER -> N
%import common (WS_INLINE, LF)
%ignore WS_INLINE
"""


COMMON = """DIGIT HEXDIGIT INT SIGNED_INT DECIMAL FLOAT SIGNED_FLOAT NUMBER SIGNED_NUMBER ESCAPED_STRING LCASE_LETTER
UCASE_LETTER LETTER WORD CNAME WS_INLINE WS CR LF NEWLINE SH_COMMENT CPP_COMMENT C_COMMENT SQL_COMMENT""".split()  # noqa: SIM905


def grammar_of(syntax, definition):
    return raw_input(Tool("f", raw=True, grammar=ToolGrammar(syntax, definition), place="tools[0].format"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("definition", "good", "bad"),
    [
        (
            PATCH,
            ['*** Begin Patch\n*** Add File: ü.py\n+"a"\n+\n*** Update File: b\n@@ f\n-x\n y\n*** End Patch'],
            ["*** Begin Patch\n*** End Patch", "*** Begin Patch\n*** Add File: a\nx\n*** End Patch"],
        ),
        (SUMS, [" 1 + (2.5e3-PI) ", "#0af"], ["1 +", "1 2", "#0", "# 0a"]),
        ('start: /a.*/s "\\"\\d" | ', ['a\n"\\d', ""], ['a"d']),
        ('start: TEXT | "(" start* ")"\nTEXT: CHAR+\nCHAR: /[^()]/', ["(é(b))"], ["(a"]),
        ('start: letter* "."\nletter: /[a-z]/', ["abc."], ["A."]),
    ],
    ids=["patch", "sums", "escapes", "recursive text", "letters"],
)
def test_lark(accepts, definition, good, bad):
    grammar = grammar_of("lark", definition)
    assert [text for text in good + bad if accepts(grammar, text)] == good


@pytest.mark.slow
@pytest.mark.parametrize("definition", [PATCH, SUMS], ids=["patch", "sums"])
def test_lark_reads_every_walk(walker, definition):
    import lark

    # The lark package refuses a terminal that can be empty, which Codex's grammar for patches has.
    oracle = lark.Lark(definition.replace("/(.*)/", "/(.+)/?"), lexer="dynamic_complete")
    for seed in range(15):
        assert oracle.parse(walker.text(grammar_of("lark", definition), seed))


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule",
    [
        'e "+" e | "-" e | e "!" | "a"',
        'e e | "a" | "-" e "!"',
        '"-" e | e "+" f | "a"\nf: "!" e | "a"',
        '"a" e? | e "+" e "!" e',
    ],
)
def test_a_recursive_rule_takes_exactly_its_language(accepts, rule):
    import lark

    definition = f"start: e\ne: {rule}"
    oracle, grammar = lark.Lark(definition), grammar_of("lark", definition)
    for word in ("".join(letters) for length in range(6) for letters in itertools.product("a+-!", repeat=length)):
        try:
            is_valid = bool(oracle.parse(word))
        except lark.UnexpectedInput:
            is_valid = False
        assert accepts(grammar, word) == is_valid, word


@pytest.mark.slow
def test_without_recursion_a_terminal_may_end_wherever_the_grammar_goes_on(accepts):
    grammar = sequence(grammar_of("lark", 'start: word "s" /.*/\nword: /[a-z]+/\n%ignore "_"'), '"}')
    assert accepts(grammar, '_dogs bark"}') and not accepts(grammar, 'dog bark"}')


@pytest.mark.parametrize("name", COMMON)
def test_what_lark_has_in_common_can_be_imported(name):
    assert grammar_of("lark", f"start: {name}\n%import common.{name}")


def random_pattern(rng, depth):
    if not depth:
        return rng.choice(["a", "é", r"\.", '"', r"\\", r"\n", r"\0", ".", r"\d", r"\W", r"\S", "[^a-c]", r"[\]\-^]"])
    parts = [random_pattern(rng, rng.randrange(depth)) for _ in range(rng.randint(0, 3))]
    return f"({rng.choice(['', '|']).join(parts)}){rng.choice(['', '', '?', '{2}', '{0,3}', '{1,2}?'])}"


@pytest.mark.slow
def test_walks_match_the_regex(walker):
    for seed in range(150):
        pattern = random_pattern(random.Random(seed), 3) + "(x+|y*)"
        assert re.fullmatch(pattern, walker.text(grammar_of("regex", pattern), seed)), pattern


def overlapping_pattern(rng, depth):
    if not depth:
        return rng.choice(["a", "é", "è", "[aé]", "[éè]"])
    parts = [overlapping_pattern(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 3))]
    count = rng.choice(["", "", "?", "*", "+", "{2}", "{0,2}", "{1,2}", "{2,}", "{2,3}"])
    return f"({rng.choice(['', '', '|']).join(parts)}){count}"


@pytest.mark.slow
def test_a_regex_takes_exactly_what_it_matches(walker):
    words = ["".join(letters) for length in range(5) for letters in itertools.product("aéè", repeat=length)]
    patterns = ["(éa+)?", "(a{2,})?", "a|a{0,2}", "((a?)*a{2,3}){2,3}", "((aé){2,3}|[aé]èé|é){2,}"]
    patterns += [overlapping_pattern(random.Random(seed), 2) for seed in range(300)]
    for pattern in patterns:
        matcher = walker.matcher(grammar_of("regex", pattern))
        for word in words:
            copy = matcher.deep_copy()
            is_taken = copy.consume_tokens(walker.vocabulary.encode(word).tolist()) and copy.is_accepting()
            assert is_taken == bool(re.fullmatch(pattern, word)), (pattern, word)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["{0}", "{0}|{0}"], ids=["one reading", "two readings"])
@pytest.mark.parametrize(("low", "high"), [(0x0B, 0xD7FF), (0x23A, 0x813), (0x1FDFA, 0x206EA), (0xE001, 0x10FFFE)])
def test_a_range_holds_its_characters_and_no_stray_bytes(walker, accepts, shape, low, high):
    grammar = grammar_of("regex", shape.format(f"[\\U{low:08x}-\\U{high:08x}]"))
    assert all(accepts(grammar, chr(point)) for point in [*range(low, high, (high - low) // 20), high])
    for seed in range(60):
        spelled = b"".join(map(walker.vocabulary.spelling, walker.walk(grammar, seed)[:-1]))
        assert low <= ord(spelled.decode()) <= high


@pytest.mark.parametrize(
    ("syntax", "definition", "words"),
    [
        ("regex", r"(?<=a)b", "look-"),
        ("regex", r"\bword\b", "can't be enforced"),
        ("regex", "(" * 3000 + ")" * 3000, "can't be enforced"),
        ("lark", "start: WORD\n%import other.WORD", "from common"),
        ("lark", 'start: list{"a"}\nlist{x}: x+', "list has parameters"),
        ("lark", 'start: %json {"type": "object"}', "%json is not"),
        ("lark", "start: /(?!a)./", "look-"),
        ("lark", "start: <|end|>", "< is not"),
        ("lark", 'start: /[^()]/ | "(" start* ")"', "has to be a run"),
        ("lark", 'start: ANY | "(" start ")"\nANY: /./s', "has to be a run"),
        ("lark", 'start: a0\na3000: "a"\n' + "".join(f'a{n}: "a" a{n + 1}\n' for n in range(3000)), "1000 def"),
        ("lark", 'start: A0\nA60: "a"\n' + "".join(f"A{n}: A{n + 1} A{n + 1}\n" for n in range(60)), "too (big|l)"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_enforced_is_refused_by_its_cause(syntax, definition, words):
    with pytest.raises(InvalidRequestError, match=words) as refusal:
        grammar_of(syntax, definition)
    assert refusal.value.param == "tools[0].format"


@pytest.mark.parametrize(
    ("syntax", "definition", "words"),
    [
        ("regex", "(a", "not a regular expression"),
        ("regex", r"[^\s\S]", "matches nothing"),
        ("lark", "", "start is not defined"),
        ("lark", "start: other", "other is not defined"),
        ("lark", 'start: ("a"', "not a valid grammar"),
        ("lark", 'start: "a")', "not a valid grammar"),
        ("lark", 'start = "a"', "not a rule"),
        ("lark", 'start: "a"\nstart: "b"', "twice"),
        ("lark", 'start: A\nA: "a" A?', "circular"),
        ("lark", 'start: "a" start', "matches nothing"),
        ("lark", "start: /[/", "not a regular expression"),
    ],
)
def test_an_invalid_grammar_is_refused(syntax, definition, words):
    with pytest.raises(InvalidRequestError, match=words) as refusal:
        grammar_of(syntax, definition)
    assert refusal.value.param == "tools[0].format"


def damaged(rng):
    characters = list(rng.choice([PATCH, SUMS]))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(characters))
        characters[at : at + rng.randrange(3)] = rng.choice([*'"/\\()[]|~.:?*\n\0é%', "", "->", ".."])
    return "".join(characters)


@pytest.mark.slow
def test_a_damaged_grammar_is_refused_or_compiles(walker):
    compiled = 0
    for seed in range(400):
        try:
            grammar = grammar_of("lark", damaged(random.Random(seed)))
        except InvalidRequestError:
            continue
        compiled += walker.allowed(walker.matcher(grammar)).any()
    assert compiled > 20
