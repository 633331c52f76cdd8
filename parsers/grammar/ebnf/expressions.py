"""Regular expressions, as `patterns` has rewritten them, parsed into trees."""

import functools
import re
from dataclasses import dataclass

import regex

from parsers.grammar.validation import UnenforceableError

Ranges = tuple[tuple[int, int], ...]
"""Characters, as runs of code points: the first, and the one after the last."""


@dataclass(frozen=True)
class Characters:
    ranges: Ranges


@dataclass(frozen=True, eq=False)
class Chain:
    parts: tuple["Expression", ...]


@dataclass(frozen=True, eq=False)
class Alternation:
    branches: tuple["Expression", ...]


@dataclass(frozen=True, eq=False)
class Counted:
    part: "Expression"
    least: int
    most: int | None


@dataclass(frozen=True)
class Anchor:
    is_end: bool


Expression = Characters | Chain | Alternation | Counted | Anchor
COUNTS: dict[str, tuple[int, int | None]] = {"?": (0, 1), "*": (0, None), "+": (1, None)}

_ESCAPE = r"\\[pPxuU]\{[^{}]*+\}|\\[pP]\w|\\x\w{2}|\\u\w{4}|\\U\w{8}|\\."
_INNER_CLASS = r"\[([\w-]++)\]"  # As `raw_strings` writes `\w` and `\d`. Python's classes can't hold another.
_CLASS = rf"\[\^?+(?:\[:\^?[a-z]++:\]|\[[\w-]++\]|{_ESCAPE}|[^\\\]])*+\]"
_OPENING = r"\((?:\?P?<\w++>|\?[a-zA-Z-]*+[:)])?"
_PIECE = re.compile(rf"{_ESCAPE}|{_CLASS}|{_OPENING}|(?:[?*+]|\{{[\d, ]++\}})\??|.", re.DOTALL)
_BRACED_CODE = re.compile(r"\\[xuU]\{(\w++)\}|\\.", re.DOTALL)
_SURROGATES = range(0xD800, 0xE000)
_MODES = {"i": regex.IGNORECASE, "s": regex.DOTALL, "m": 0, "u": 0, "U": 0}


def parse(pattern: str, flags: str = "") -> Expression:
    return _choice(_PIECE.findall(pattern)[::-1], _with_flags("", flags))


def literal(text: str) -> Expression:
    return Chain(tuple(Characters(((ord(character), ord(character) + 1),)) for character in text))


def _choice(unread: list[str], flags: str) -> Expression:
    """Reads up to the end of the group. The next piece is the last of `unread`."""
    branches: list[list[Expression]] = [[]]
    while unread and (piece := unread.pop()) != ")":
        parts = branches[-1]
        if piece == "|":
            branches.append([])
        elif piece.startswith("(") and piece.endswith(")"):
            flags = _with_flags(flags, piece[2:-1])
        elif piece.startswith("("):
            parts.append(_choice(unread, _with_flags(flags, piece[2:-1]) if piece.endswith(":") else flags))
        elif piece[0] in "?*+{":
            parts.append(Counted(parts.pop(), *_count(piece)))
        elif piece in ("^", "$"):
            parts.append(Anchor(is_end=piece == "$"))
        elif len(piece) == 1 and piece != "." and "i" not in flags:
            parts.append(literal(piece))
        else:
            parts.append(_characters(piece, flags))
    return Alternation(tuple(Chain(tuple(parts)) for parts in branches))


def _with_flags(flags: str, change: str) -> str:
    added, _, removed = change.partition("-")
    if unknown := set(added) - _MODES.keys():
        raise UnenforceableError(f"a pattern has the flag {min(unknown)}")
    return "".join(sorted(set(flags + added) - set(removed)))


def _count(piece: str) -> tuple[int, int | None]:
    if piece[0] in COUNTS:
        return COUNTS[piece[0]]
    least, comma, most = piece.strip("{}?").replace(" ", "").partition(",")
    if not comma:
        return int(least), int(least)
    return int(least), int(most) if most else None


@functools.lru_cache(maxsize=1024)
def _characters(piece: str, flags: str) -> Characters:
    """Tries the class or escape on every character, so that nothing here has to know what `\\p{Lu}` means."""
    source = _BRACED_CODE.sub(lambda found: f"\\U{int(found[1], 16):08x}" if found[1] else found[0], piece)
    if source.startswith("["):
        source = "[" + re.sub(_INNER_CLASS, r"\1", source[1:])
    if code := re.fullmatch(r"\\[xuU]([0-9a-fA-F]+)", source) if "i" not in flags else None:
        return Characters(((int(code[1], 16), int(code[1], 16) + 1),))
    try:
        runs = regex.compile(f"(?:{source})+", sum(_MODES[flag] for flag in flags))
    except regex.error:
        raise UnenforceableError(f"a pattern has {piece[:40]}") from None
    below = runs.finditer(_every_character(), 0, _SURROGATES.start)
    above = runs.finditer(_every_character(), _SURROGATES.stop)
    return Characters(tuple(run.span() for run in (*below, *above)))


@functools.cache
def _every_character() -> str:
    return "".join(map(chr, range(0x110000)))
