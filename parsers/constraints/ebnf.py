"""Spells expressions in xgrammar's EBNF.

A token that crosses out of a rule is tried anew at every step, so a stretch without references is kept whole: as
one `Regex`, or as rules that each end by going on to the next. `Regex` is the faster, but xgrammar builds wrong
automata for some expressions (`a|a{0,2}` takes `aaa`), so it gets only those where each character has one reading.
"""

import itertools
from collections.abc import Iterator

from parsers.constraints.expressions import (
    Chain,
    Characters,
    Choice,
    Expression,
    Literal,
    Ranges,
    Reference,
    Repeat,
    parts_of,
)

_MAX_COUNT = 128  # xgrammar fails on a `Regex` with a higher one.
_MAX_SIZE = 5000  # And on one whose automaton is too large.
_LONGEST_SEQUENCE = 1000


class Ebnf:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def write(self, name: str, body: Expression, lookahead: Expression | None) -> None:
        assertion = "" if lookahead is None else f" (={self._spelled(lookahead)})"
        self.lines.append(f"{name} ::= {self._spelled(body)}{assertion}")

    def _spelled(self, expression: Expression) -> str:
        match expression:
            case Reference(rule=rule):
                return rule
            case Expression(regular=True):
                is_small = not isinstance(expression, Literal) and _size(expression) <= _MAX_SIZE
                if not (is_small and _has_one_reading(expression, ())):
                    return self._before(expression, "")
                return 'Regex("' + _regex(expression).replace("\\", "\\\\") + '")'
            case Repeat(item=item, least=least, most=most):
                return f"({self._spelled(item)}){_count(least, most)}"
        separator = " " if isinstance(expression, Chain) else " | "
        return f"({separator.join(map(self._spelled, parts_of(expression)))})"

    def _before(self, expression: Expression, rest: str) -> str:
        match expression:
            case Literal(text=text):
                return f"{quoted(text)} {rest}"
            case Characters(ranges=ranges):
                return "[" + "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in _blocks(ranges)) + f"] {rest}"
            case Choice(items=items):
                rest = rest and self._named(rest)
                return self._named(" | ".join(self._before(item, rest) for item in items))
            case Repeat():
                return self._repeated(expression, self._named(rest) if rest else '""')
        for item in reversed(parts_of(expression)):
            rest = self._before(item, rest)
        return rest

    def _repeated(self, repeat: Repeat, exit_rule: str) -> str:
        rest = exit_rule
        if repeat.most is None:
            rest = f"step_{next(self._numbers)}"
            self.lines.append(f"{rest} ::= {exit_rule} | {self._before(repeat.item, rest)}")
        for _ in range((repeat.most or 0) - repeat.least):
            rest = self._named(f"{exit_rule} | {self._before(repeat.item, rest)}")
        for _ in range(repeat.least):
            rest = self._before(repeat.item, rest if len(rest) < _LONGEST_SEQUENCE else self._named(rest))
        return rest

    def _named(self, body: str) -> str:
        if body.isidentifier():
            return body
        name = f"step_{next(self._numbers)}"
        self.lines.append(f"{name} ::= {body}")
        return name


def _size(expression: Expression) -> int:
    """Its characters and ranges, unrolled."""
    if isinstance(expression, Literal):
        return len(expression.text)
    if isinstance(expression, Characters):
        return sum(1 for _ in _blocks(expression.ranges))
    copies = (expression.most or expression.least + 1) if isinstance(expression, Repeat) else 1
    return copies * sum(map(_size, parts_of(expression)))


def _has_one_reading(expression: Expression, following: Ranges) -> bool:
    """Whether the next character always tells which way to go. `following` is what may come after."""
    if isinstance(expression, Chain):
        for item in reversed(expression.items):
            if not _has_one_reading(item, following):
                return False
            following = _first(item) + (() if item.shortest else following)
    elif isinstance(expression, Choice):
        empty = sum(not item.shortest for item in expression.items)
        is_clear = empty <= 1 and _are_apart(_first(expression) + (following if empty else ()))
        return is_clear and all(_has_one_reading(item, following) for item in expression.items)
    elif isinstance(expression, Repeat):
        item, least, most = expression.item, expression.least, expression.most
        is_clear = item.shortest > 0 and (least == most or _are_apart(_first(item) + following))
        inner_following = following if most == 1 else tuple({*_first(item), *following})
        return is_clear and max(least, most or 0) <= _MAX_COUNT and _has_one_reading(item, inner_following)
    return True


def _first(expression: Expression) -> Ranges:
    if isinstance(expression, Literal):
        return tuple((point, point) for point in map(ord, expression.text[:1]))
    if isinstance(expression, Characters):
        return expression.ranges
    found: list[tuple[int, int]] = []
    for part in parts_of(expression):
        found += _first(part)
        if part.shortest and isinstance(expression, Chain):
            break
    return tuple(found)


def _are_apart(ranges: Ranges) -> bool:
    return all(earlier[1] < later[0] for earlier, later in itertools.pairwise(sorted(ranges)))


def _regex(expression: Expression) -> str:
    match expression:
        case Literal(text=text):
            return "".join(_in_regex(ord(character)) for character in text)
        case Characters(ranges=ranges):
            # One class would join the blocks up again.
            spans = [(low, f"{_in_regex(low)}-{_in_regex(high)}") for low, high in _blocks(ranges)]
            classes = ["".join(span for low, span in spans if low < 128), *(span for low, span in spans if low >= 128)]
            return "(" + "|".join(f"[{members}]" for members in classes if members) + ")"
        case Repeat(item=item, least=0, most=1):
            return f"({_regex(item)}|)"  # With a question mark, `(ab+)?` takes `b`.
        case Repeat(item=item, least=least, most=most):
            return f"({_regex(item)}){_count(least, most)}"
    separator = "" if isinstance(expression, Chain) else "|"
    return f"({separator.join(map(_regex, parts_of(expression)))})"


def _blocks(ranges: Ranges) -> Iterator[tuple[int, int]]:
    """Cut so that each byte of the UTF-8 varies on its own. Of other ranges xgrammar makes dead ends and bad bytes."""
    for low, high in ranges:
        cuts = [edge for edge in (0x7F, 0x7FF, 0xFFFF) if low <= edge < high]
        for bits in (0x3F, 0xFFF, 0x3FFFF):
            if high > 0x7F and low | bits != high | bits:
                cuts += [low | bits] if low & bits else [(high & ~bits) - 1] if ~high & bits else []
        yield from _blocks(((low, cuts[0]), (cuts[0] + 1, high))) if cuts else [(low, high)]


def _count(least: int, most: int | None) -> str:
    return {(0, 1): "?", (0, None): "*", (1, None): "+"}.get((least, most), f"{{{least},{most or ''}}}")


def quoted(text: str) -> str:
    return f'"{"".join(map(_in_quotes, text))}"'


def _in_quotes(character: str) -> str:
    return f"\\u{ord(character):04x}" if character in '"\\' or character < " " else character


def _in_regex(point: int) -> str:
    return chr(point) if point < 128 and chr(point).isalnum() else f"\\u{{{point:x}}}"
