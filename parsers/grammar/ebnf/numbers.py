"""The numbers that a plain schema allows, as regular expressions that all have to match."""

from decimal import Decimal

from parsers.conversation import Json
from parsers.grammar.validation import UnenforceableError

_INTEGER = "-?(0|[1-9][0-9]*)"
_DECIMAL = rf"{_INTEGER}(\.[0-9]+)?"
_ANY_DIGITS = r"[0-9.]*"
_ANY_FRACTION = r"(\.[0-9]*)?"


def number_regexes(schema: Json) -> list[str]:
    conditions = [_condition(keyword, setting) for part in _parts(schema) for keyword, setting in part.items()]
    if schema["type"] == "integer":
        return [_INTEGER, *conditions]
    return [_DECIMAL, *conditions] if conditions else [f"{_DECIMAL}([eE][+-]?[0-9]+)?"]


def _parts(schema: Json) -> list[Json]:
    own = {keyword: setting for keyword, setting in schema.items() if keyword not in ("type", "allOf")}
    return [own, *schema.get("allOf", ())]


def _condition(keyword: str, setting: float) -> str:
    number = Decimal(str(setting))
    if keyword == "multipleOf":
        return _multiples(number)
    may_equal = not keyword.startswith("exclusive")
    # A lower bound is an upper one with the signs changed.
    is_lower = keyword.lower().endswith("minimum")
    bound, allowed_sign, other_sign = (number, "", "-") if is_lower else (-number, "-", "")
    if bound > 0 or (bound == 0 and not may_equal):
        return f"{allowed_sign}({_compared(abs(bound), is_above=True, may_equal=may_equal)})"
    return f"{allowed_sign}{_ANY_DIGITS}|{other_sign}({_compared(abs(bound), is_above=False, may_equal=may_equal)})"


def _multiples(unit: Decimal) -> str:
    _, digits, exponent = unit.normalize().as_tuple()
    assert isinstance(exponent, int)
    if digits != (1,):
        raise UnenforceableError("a `multipleOf` is not a power of ten")
    if exponent < 0:
        return rf"-?[0-9]+(\.[0-9]{{1,{-exponent}}})?"
    return rf"-?(0|[0-9]*0{{{exponent}}})(\.0)?"


def _compared(bound: Decimal, is_above: bool, may_equal: bool) -> str:
    """Numbers with no sign on one side of the bound. They differ from it in length, or first in one digit."""
    whole, _, fraction = f"{bound:f}".partition(".")
    fraction = fraction.rstrip("0")
    text = f"{whole}.{fraction}"
    ways = []
    for index, digit in enumerate(text):
        if digit != "." and (others := "".join(d for d in "0123456789" if d != digit and (d > digit) == is_above)):
            rest = f"[0-9]{{{len(whole) - index - 1}}}{_ANY_FRACTION}" if index < len(whole) else _ANY_DIGITS
            ways.append(f"{_escaped(text[:index])}[{others}]{rest}")
    if is_above:
        ways += [f"[0-9]{{{len(whole) + 1},}}{_ANY_FRACTION}", f"{_escaped(text)}0*[1-9]{_ANY_DIGITS}"]
    else:
        ways += [f"[0-9]{{0,{len(whole) - 1}}}{_ANY_FRACTION}"]
        ways += [_escaped(text[:length]) for length in range(len(whole), len(text)) if fraction]
    if may_equal:
        ways.append(f"{_escaped(text)}0*" if fraction else rf"{whole}(\.0*)?")
    return "|".join(ways)


def _escaped(digits: str) -> str:
    return digits.replace(".", r"\.")
