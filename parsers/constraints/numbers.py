"""JSON numbers, held to bounds and to the multiples of a step, a digit at a time."""

import itertools
import math
from fractions import Fraction

from parsers.constraints.expressions import (
    EMPTY,
    NOTHING,
    Expression,
    UnsupportedError,
    chain,
    characters,
    choice,
    text,
)
from parsers.constraints.regex import parse_regex
from parsers.constraints.rules import Rules

# Every run of digits ends, and no number overflows a double.
ANY_INTEGER = parse_regex(r"0|-?[1-9]\d{0,18}")
ANY_NUMBER = parse_regex(r"-?(0|[1-9]\d{0,18})(\.\d{1,20})?([eE][+-]?\d{1,2})?")
_LARGEST_INTEGER = 10**19 - 1
_LARGEST_DECIMAL = 10**15 - 1
_PLACES = 15

Bound = tuple[float, bool]
"""A limit, and whether it is exclusive."""


def exact(number: float) -> Fraction:
    """The decimal that the schema spelled, as far as doubles can tell."""
    return Fraction(repr(number)) if abs(number) < 2**53 else Fraction(number)


def json_number(rules: Rules, lower: list[Bound], upper: list[Bound], steps: list[float]) -> Expression:
    """Plain decimals within all bounds. With a step of 1 they are integers."""
    places = max((_places(exact(step)) for step in steps), default=_PLACES)
    scale = 10**places
    step = math.lcm(*(int(exact(step) * scale) for step in steps))
    while places and step % 10 == 0:
        places, scale, step = places - 1, scale // 10, step // 10
    largest = (_LARGEST_DECIMAL if places else _LARGEST_INTEGER) * scale
    lows = [_least(*bound, scale) for bound in lower]
    highs = [-_least(-limit, exclusive, scale) for limit, exclusive in upper]
    if max(lows, default=0) > largest or min(highs, default=0) < -largest:
        raise UnsupportedError("the bounds leave only numbers that are too large")
    low, high = max([-largest, *lows]), min([largest, *highs])
    digits = _Digits(rules, places, step)
    negative = chain(text("-"), digits.magnitudes(max(-high, 1), -low))
    return rules.add(choice(digits.magnitudes(max(low, 0), high), negative))


def _places(step: Fraction) -> int:
    for places in range(_PLACES + 1):
        if (step * 10**places).denominator == 1:
            return places
    raise UnsupportedError(f"`multipleOf` may have {_PLACES} decimal places")


def _least(limit: float, exclusive: bool, scale: int) -> int:
    if not exclusive:
        return math.ceil(exact(limit) * scale)
    # A decimal just past the limit would be read as the same double.
    return math.floor(exact(limit if scale == 1 else math.nextafter(limit, math.inf)) * scale) + 1


class _Digits:
    """Spells integers that count units of the last decimal place."""

    def __init__(self, rules: Rules, places: int, step: int) -> None:
        self._rules, self._places, self._step = rules, places, step
        self._tails: dict[tuple[int, int, int], Expression] = {}

    def magnitudes(self, low: int, high: int) -> Expression:
        branches = []
        for count in range(self._places + 1, max(self._places + 1, len(str(high))) + 1):
            first = max(low, 10 ** (count - 1)) if count > self._places + 1 else low
            branches.append(self._tail(count, first + -first % self._step, min(high, 10**count - 1)))
        return choice(*branches)

    def _tail(self, count: int, first: int, high: int) -> Expression:
        """The last `count` digits, whose value is `first` plus whole steps, up to `high`."""
        if first > high:
            return NOTHING
        if not count:
            return EMPTY
        key = count, first, high - (high - first) % self._step
        if key not in self._tails:
            body = chain(text(".") if count == self._places else EMPTY, self._next_digit(*key))
            may_end = count <= self._places and first == 0
            self._tails[key] = self._rules.add(choice(body, EMPTY) if may_end else body)
        return self._tails[key]

    def _next_digit(self, count: int, first: int, high: int) -> Expression:
        unit = 10 ** (count - 1)

        def rest(digit: int) -> Expression:
            offset = first - digit * unit
            return self._tail(count - 1, max(offset, offset % self._step), min(high - digit * unit, unit - 1))

        runs = ((tail, [ord("0") + digit for digit in run]) for tail, run in itertools.groupby(range(10), rest))
        return choice(*(chain(characters([(run[0], run[-1])]), tail) for tail, run in runs))
