"""Grammar expressions. Each knows its length bounds and about how long xgrammar takes to compile it.

xgrammar tries the vocabulary against every position of a grammar, so a position costs what its characters let
through. Costs are milliseconds of one core on a vocabulary of 200,000 tokens.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

Ranges = tuple[tuple[int, int], ...]
"""Code points, sorted, with both ends included."""

EVERYTHING: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))
_LITERAL_COST, _CLASS_COST, _WORD_COST, PROSE_COST = 0.05, 0.3, 4.0, 35.0
_SHORT_RUN = 0.1


class UnsupportedError(Exception):
    """Well formed, but not to be enforced: xgrammar can't express it, or would take too long."""


class MalformedError(Exception):
    """Not a valid schema, pattern or grammar."""


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    shortest: float
    longest: float
    cost: float
    open_runs: float
    """Its stretches of varying length, free text counting 1. They can overlap, and each then multiplies the cost."""
    regular: bool
    """Whether it refers to no rule."""


@dataclass(frozen=True, slots=True, eq=False)
class Literal(Expression):
    text: str


@dataclass(frozen=True, slots=True, eq=False)
class Characters(Expression):
    ranges: Ranges


@dataclass(frozen=True, slots=True, eq=False)
class Reference(Expression):
    rule: str


@dataclass(frozen=True, slots=True, eq=False)
class Chain(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Choice(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Repeat(Expression):
    item: Expression
    least: int
    most: int | None


NOTHING: Expression = Choice(0, 0, 0, 0, True, ())
EMPTY: Expression = Literal(0, 0, _LITERAL_COST, 0, True, "")


def text(value: str) -> Expression:
    return Literal(len(value), len(value), _LITERAL_COST * len(value.encode()), 0, True, value) if value else EMPTY


def characters(ranges: Iterable[tuple[int, int]]) -> Expression:
    kept = without(EVERYTHING, without(EVERYTHING, ranges))
    if not kept:
        return NOTHING
    letters = sum(max(0, min(high, ord("z")) - max(low, ord("a")) + 1) for low, high in kept)
    has_space = any(low <= ord(" ") <= high for low, high in kept)
    many = letters > 8 or sum(high - low for low, high in kept) > 64
    cost = PROSE_COST if many and has_space else _WORD_COST if many else _CLASS_COST
    return Characters(1, 1, cost + _LITERAL_COST * len(kept), 0, True, kept)


def reference(rule: str) -> Expression:
    return Reference(0, math.inf, _LITERAL_COST, 0, False, rule)


def chain(*items: Expression) -> Expression:
    if NOTHING in items:
        return NOTHING
    flat = tuple(item for item in items if item is not EMPTY)
    if len(flat) <= 1:
        return flat[0] if flat else EMPTY
    shortest, longest = sum(item.shortest for item in flat), sum(item.longest for item in flat)
    cost, open_runs = sum(item.cost for item in flat), sum(item.open_runs for item in flat)
    return Chain(shortest, longest, cost, open_runs, all(item.regular for item in flat), flat)


def choice(*items: Expression) -> Expression:
    kept = tuple(item for item in items if item is not NOTHING)
    if len(kept) <= 1:
        return kept[0] if kept else NOTHING
    shortest, longest = min(item.shortest for item in kept), max(item.longest for item in kept)
    cost, open_runs = sum(item.cost for item in kept), max(item.open_runs for item in kept)
    open_runs = open_runs if shortest else max(open_runs, _SHORT_RUN)
    return Choice(shortest, longest, cost, open_runs, all(item.regular for item in kept), kept)


def repeat(item: Expression, least: int = 0, most: int | None = None) -> Expression:
    if most is not None and most < least:
        return NOTHING
    if item is NOTHING:
        return NOTHING if least else EMPTY
    if most == 0 or item.longest == 0:
        return EMPTY
    if least == most == 1:
        return item
    # A regular expression is unrolled. xgrammar counts the repeats of a rule, once there are over 128.
    copies = least + 1 if most is None else most
    cost = item.cost * copies if item.regular else item.cost + _LITERAL_COST * min(copies, 256)
    own_run = 0 if least == most else min(1, max(_SHORT_RUN, item.cost / PROSE_COST))
    open_runs = max(item.open_runs * copies, own_run) if item.regular else 0
    longest = math.inf if most is None else item.longest * most
    return Repeat(item.shortest * least, longest, cost, open_runs, item.regular, item, least, most)


def maybe(item: Expression) -> Expression:
    return repeat(item, 0, 1)


def rebuilt(expression: Expression, parts: Iterable[Expression]) -> Expression:
    """The same kind of expression, around other `parts`."""
    if isinstance(expression, Repeat):
        return repeat(chain(*parts), expression.least, expression.most)
    if isinstance(expression, Chain):
        return chain(*parts)
    return choice(*parts) if isinstance(expression, Choice) else expression


def parts_of(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Repeat):
        return (expression.item,)
    return expression.items if isinstance(expression, Chain | Choice) else ()


def without(ranges: Ranges, removed: Iterable[tuple[int, int]]) -> Ranges:
    left: list[tuple[int, int]] = []
    gaps = sorted(removed)
    for low, high in ranges:
        for gap_low, gap_high in gaps:
            if gap_low > high:
                break
            if gap_low > low:
                left.append((low, gap_low - 1))
            low = max(low, gap_high + 1)
        if low <= high:
            left.append((low, high))
    return tuple(left)


ANY_TEXT = repeat(characters(EVERYTHING))
