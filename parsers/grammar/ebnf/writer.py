"""Completes an `Outline` with the rules for what a client wrote. A server does this in a worker process."""

import re
from collections.abc import Iterator, Sequence

import orjson

from parsers.grammar import blocks
from parsers.grammar.blocks import Block
from parsers.grammar.ebnf import expressions
from parsers.grammar.ebnf.automata import State, TooLargeError, automaton
from parsers.grammar.ebnf.custom_rules import CustomRules, Terminal
from parsers.grammar.ebnf.expressions import Expression, Ranges
from parsers.grammar.ebnf.json_values import JsonString, json_blocks
from parsers.grammar.ebnf.outline import Outline
from parsers.grammar.lark import quoted
from parsers.grammar.validation import UnenforceableError
from parsers.tokens.vocabulary import Vocabulary

_ESCAPED_IN_JSON = [*map(chr, range(0x20)), '"', "\\"]
_HEX = "[0-9a-fA-F]"
_SHARED_RULES = rf"""never ::= never
escape ::= "\\" ["\\/bfnrt] | "\\u" [0-9a-ce-fA-CE-F] {_HEX} {_HEX} {_HEX} | "\\u" [dD] [0-7] {_HEX} {_HEX} | pair
pair ::= "\\u" [dD] [89abAB] {_HEX} {_HEX} "\\u" [dD] [c-fC-F] {_HEX} {_HEX}"""


def control_spellings(vocabulary: Vocabulary) -> tuple[str, ...]:
    """Text that holds none of these spells no control token. One stands for all of a numbered series."""
    names = [name for token, name in vocabulary.control_names.items() if token not in vocabulary.textlike_tokens]
    return tuple(sorted({re.sub(r"(?<=.{5})\d.*", "", name) for name in names if name}))


def to_ebnf(outline: Outline, spellings: tuple[str, ...]) -> str:
    """`spellings` are the `control_spellings`. Raises `UnenforceableError`."""
    writer = _Writer(outline, spellings)
    try:
        while outline.undefined:
            writer.define(*outline.undefined.pop())
    except RecursionError:
        raise UnenforceableError("a pattern or a grammar is nested too deeply") from None
    if any(spelling in literal for literal in outline.literals for spelling in spellings):
        raise UnenforceableError("a name or a value spells one of the model's control tokens")
    return "\n".join([*outline.rules, _SHARED_RULES])


class _Writer:
    def __init__(self, outline: Outline, spellings: tuple[str, ...]) -> None:
        self._outline = outline
        self._rules = outline.rules
        self._spellings = spellings

    def define(self, name: str, block: Block) -> None:
        match block:
            case blocks.JsonValue(schema):
                self._outline.define(name, json_blocks(orjson.loads(schema), self._spellings))
            case blocks.CustomText():
                rules = CustomRules(block)
                self._outline.define(name, rules.block())
                self._check_no_spelling_spans(rules.terminals)
            case blocks.TextWithout(tags):
                self._define_text_without(name, tags)
            case JsonString(()):
                self._rules.append(f'{name} ::= "\\"" {name}_run (escape {name}_run)* "\\""')
                self._define_text_without(f"{name}_run", _ESCAPED_IN_JSON)
            case JsonString(regexes):
                self._rules.append(f'{name} ::= "\\"" {name}_0')
                self._define_states(name, self._automaton(list(map(expressions.parse, regexes))), is_json=True)
            case Terminal(expression=expression):
                self._define_text(name, [expression])
            case blocks.TextMatching(regexes, tags):
                self._define_text(name, list(map(expressions.parse, regexes)), tags)
            case blocks.Pattern(regex):
                self._define_text(name, [expressions.parse(regex)])
            case _:
                raise AssertionError(block)

    def _define_text_without(self, name: str, tags: Sequence[str]) -> None:
        excluded = ", ".join(map(quoted, sorted({*tags, *self._spellings})))
        self._rules.append(f"{name} ::= TagDispatch(loop_after_dispatch=false, excludes=({excluded}))")

    def _define_text(self, name: str, conditions: list[Expression], tags: Sequence[str] = ()) -> None:
        self._rules.append(f"{name} ::= {name}_0")
        self._define_states(name, self._automaton(conditions, tags), is_json=False)

    def _automaton(self, conditions: list[Expression], tags: Sequence[str] = ()) -> dict[int, State]:
        """Each character of a tag adds states. If that makes too many, the text may not even begin a tag."""
        # Most control tokens start like `<|`, which little else does.
        avoided = {*tags, *(each[:2] if each[1:2] in ("|", "｜") else each for each in self._spellings)}
        try:
            states = automaton(conditions, avoided)
        except TooLargeError:
            states = automaton(conditions, {tag[:2] for tag in avoided})
        if not states:
            raise UnenforceableError("a pattern matches no text that the model could write")
        return states

    def _define_states(self, name: str, states: dict[int, State], is_json: bool) -> None:
        for number, state in states.items():
            ways = ['"\\""' if is_json else '""'] if state.is_final else []
            for target, ranges in state.moves.items():
                spellings = _in_json(ranges) if is_json else [_character_class(ranges)]
                ways += [f"{spelling} {name}_{target}" for spelling in spellings]
            self._rules.append(f"{name}_{number} ::= {' | '.join(ways)}")

    def _check_no_spelling_spans(self, terminals: list[Terminal]) -> None:
        """Each automaton sees only its own text, so no terminal may go on with a spelling that another has begun."""
        automata = [self._automaton([terminal.expression]) for terminal in dict.fromkeys(terminals)]
        firsts = [run for states in automata for ranges in states[0].moves.values() for run in ranges]
        begun = {state.begun_tag for states in automata for state in states.values() if state.is_final} - {""}
        for following in {each[len(text)] for text in begun for each in self._spellings if each.startswith(text)}:
            if any(start <= ord(following) < stop for start, stop in firsts):
                raise UnenforceableError("a recursive grammar's terminals could together spell a control token")


def _in_json(ranges: Ranges) -> Iterator[str]:
    """The ways to write these characters inside a JSON string."""
    plain = [
        (max(start, low), min(stop, high))
        for start, stop in ranges
        for low, high in ((0x20, ord('"')), (ord('"') + 1, ord("\\")), (ord("\\") + 1, 0x110000))
    ]
    if plain := [(start, stop) for start, stop in plain if start < stop]:
        yield _character_class(tuple(plain))
    last_characters: dict[str, list[int]] = {}
    for character in _ESCAPED_IN_JSON:
        if any(start <= ord(character) < stop for start, stop in ranges):
            escape = quoted(character)[1:-1]
            last_characters.setdefault(escape[:-1], []).append(ord(escape[-1]))
    for opening, codes in last_characters.items():
        yield f"{quoted(opening)} {_character_class(tuple((code, code + 1) for code in codes))}"


def _character_class(ranges: Ranges) -> str:
    runs = (run for start, stop in ranges for run in _even_runs(start, stop - 1))
    return f"[{''.join(_code(first) if first == last else f'{_code(first)}-{_code(last)}' for first, last in runs)}]"


def _even_runs(first: int, last: int) -> list[tuple[int, int]]:
    """Runs in which each byte of the UTF-8 has a range of its own. In any other, xgrammar loses characters and allows
    bytes that are none."""
    cuts = [0x80, 0x800, 0x10000]
    for bits in (6, 12, 18) if first >= 0x80 else ():
        if first >> bits != last >> bits:
            cuts += [-(-first >> bits) << bits, (last + 1) >> bits << bits]
    cut = next((cut for cut in cuts if first < cut <= last), None)
    return [(first, last)] if cut is None else _even_runs(first, cut - 1) + _even_runs(cut, last)


def _code(point: int) -> str:
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"
