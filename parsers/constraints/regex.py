"""Reads a regular expression, with Python's own parser.

Where Python, JavaScript and Rust differ on what a class holds, it holds what they agree on.
"""

import importlib
import re
from collections.abc import Sequence
from typing import Any

from parsers.constraints.expressions import (
    ANY_TEXT,
    EMPTY,
    EVERYTHING,
    Expression,
    MalformedError,
    Ranges,
    UnsupportedError,
    chain,
    characters,
    choice,
    repeat,
    text,
    without,
)

MAX_PATTERN_LENGTH = 10_000
_parser: Any = importlib.import_module("re._parser")
_Item = tuple[Any, Any]

_DIGIT: Ranges = ((0x30, 0x39),)
_WORD: Ranges = ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A))
_SPACE: Ranges = ((0x09, 0x0D), (0x20, 0x20))
_WIDER_SPACE: Ranges = (
    *((0x1C, 0x1F), (0x2000, 0x200A), (0x2028, 0x2029)),
    *((point, point) for point in (0x85, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF)),
)
_BEYOND_ASCII: Ranges = ((0x80, 0x10FFFF),)
# What each class surely holds, and what more it holds in some dialect.
_CLASSES = {"DIGIT": (_DIGIT, _BEYOND_ASCII), "WORD": (_WORD, _BEYOND_ASCII), "SPACE": (_SPACE, _WIDER_SPACE)}
_DOT = without(EVERYTHING, ((0x0A, 0x0A),))
_ESCAPE_OR_NAMED_GROUP = re.compile(r"\\u\{([0-9a-fA-F]{1,6})\}|\\.|\[(?:\\.|[^\\\]])*\]|\(\?<\w+>", re.DOTALL)
_FOREIGN_SYNTAX = re.compile(r"\\[pPkcxu]|\[\^?\]|\[\[:|\\[wWdDsS]-|\(\?[a-zA-Z-]+[:)]")


def parse_regex(pattern: str, flags: str = "", search: bool = False) -> Expression:
    """What `pattern` matches whole or, under `search`, what it matches anywhere in."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise UnsupportedError(f"a pattern may have {MAX_PATTERN_LENGTH} characters")
    try:
        parsed = _parser.parse(_ESCAPE_OR_NAMED_GROUP.sub(_in_python, pattern), _flags(flags))
        padding = ANY_TEXT if search else EMPTY
        return _sequence(list(parsed), parsed.state.flags, padding, padding)
    except (RecursionError, OverflowError):
        raise UnsupportedError("the pattern is too large") from None
    except (re.error, ValueError) as error:
        if _FOREIGN_SYNTAX.search(pattern):
            raise UnsupportedError(f"the pattern's syntax is not supported: {error}") from None
        raise MalformedError(f"not a regular expression: {error}") from None


def _flags(letters: str) -> int:
    return sum({"i": re.IGNORECASE, "s": re.DOTALL, "x": re.VERBOSE}.get(letter, 0) for letter in set(letters))


def _in_python(found: re.Match[str]) -> str:
    if found[1]:
        return f"\\U{int(found[1], 16):08x}"
    if found[0].startswith("[[:"):
        raise re.error("POSIX class")
    return "(?:" if found[0].startswith("(") else r"\Z" if found[0] == r"\z" else found[0]


def _sequence(items: Sequence[_Item], flags: int, before: Expression | None, after: Expression | None) -> Expression:
    """`before` and `after` pad an end of the pattern that has no anchor. They are None away from its ends."""
    while before is not None and items and items[0][0].name == "AT" and "BEGINNING" in items[0][1].name:
        items, before = items[1:], EMPTY
    while after is not None and items and items[-1][0].name == "AT" and "END" in items[-1][1].name:
        items, after = items[:-1], EMPTY
    if not items:
        return (after or EMPTY) if before in (None, EMPTY) else before or EMPTY
    last = len(items) - 1
    edges = ((before if index == 0 else None, after if index == last else None) for index in range(len(items)))
    return chain(*(_item(item, flags, *edge) for item, edge in zip(items, edges, strict=True)))


def _item(item: _Item, flags: int, before: Expression | None, after: Expression | None) -> Expression:
    kind, value = item[0].name, item[1]
    if kind == "BRANCH":
        return choice(*(_sequence(list(branch), flags, before, after) for branch in value[1]))
    if kind == "SUBPATTERN":
        return _sequence(list(value[3]), (flags | value[1]) & ~value[2], before, after)
    return chain(before or EMPTY, _atom(kind, value, flags), after or EMPTY)


def _atom(kind: str, value: Any, flags: int) -> Expression:
    match kind:
        case "MAX_REPEAT" | "MIN_REPEAT":
            least, most, inner = value
            return repeat(_sequence(list(inner), flags, None, None), least, None if most == _parser.MAXREPEAT else most)
        case "ANY":
            return characters(EVERYTHING if flags & re.DOTALL else _DOT)
        case "LITERAL" if not flags & re.IGNORECASE and not 0xD800 <= value <= 0xDFFF:
            return text(chr(value))
        case "LITERAL":
            return _class([(_parser.LITERAL, value)], flags)
        case "NOT_LITERAL":
            return _class([(_parser.NEGATE, None), (_parser.LITERAL, value)], flags)
        case "IN":
            return _class(value, flags)
    raise UnsupportedError("lookarounds, backreferences, word boundaries and inner anchors are not supported")


def _class(members: Sequence[_Item], flags: int) -> Expression:
    negated = members[0][0].name == "NEGATE"
    categories = {value.name.removeprefix("CATEGORY_") for kind, value in members if kind.name == "CATEGORY"}
    ranges = [(value, value) for kind, value in members if kind.name == "LITERAL"]
    ranges += [value for kind, value in members if kind.name == "RANGE"]
    if flags & re.IGNORECASE:
        ranges += [*_other_case(ranges), *(_BEYOND_ASCII if negated else ())]
    for name, (sure, doubtful) in _CLASSES.items():
        if {name, f"NOT_{name}"} <= categories:
            ranges += EVERYTHING
        elif name in categories:
            ranges += sure + doubtful if negated else sure
        elif f"NOT_{name}" in categories:
            ranges += without(EVERYTHING, sure if negated else sure + doubtful)
    return characters(without(EVERYTHING, ranges) if negated else ranges)


def _other_case(ranges: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    letters = ((max(low, first), min(high, first + 25)) for low, high in ranges for first in (ord("A"), ord("a")))
    return [(low ^ 0x20, high ^ 0x20) for low, high in letters if low <= high]
