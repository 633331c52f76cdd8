"""Regular expressions as Python and JavaScript write them, in the dialect that llguidance reads, which is Rust's."""

import functools
import re
import warnings

from parsers.grammar.validation import GrammarError, UnenforceableError, fault_in

MAX_PATTERN_LENGTH = 10_000
UNICODE_MEMBERS = {r"\d": r"\p{Nd}", r"\w": r"\p{L}\p{N}"}

_LEAP_YEAR = r"([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)"
_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"(([1-9]\d{{3}}|0001)-{_DAY}|{_LEAP_YEAR}-02-29)"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{_CLOCK})"
FORMAT_PATTERNS = {
    # llguidance's own allow 29 February of any year, and a second of 60, which clients can't read.
    "date": f"^{_DATE}$",
    "time": f"^{_TIME}$",
    "date-time": f"^{_DATE}T{_TIME}$",
    # As a pattern, it can hold a map's keys too.
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
}
LLGUIDANCE_FORMATS = {"duration", "email", "hostname", "ipv4", "ipv6", "uri"}

_HOURS = r"T(\d+H(\d+M)?(\d+(\.\d+)?S)?|\d+M(\d+(\.\d+)?S)?|\d+(\.\d+)?S)"
# What schema libraries write with lookaheads, and the same without.
_LIBRARY_PATTERNS = {
    # Zod's email address
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$": (
        r"^([\w'+-]+\.)*[\w'+-]*[\w+-]@([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}$"
    ),
    # Zod's duration
    r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$": (
        rf"^P(\d+W|(\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)({_HOURS})?|{_HOURS})$"
    ),
    # Pydantic's Decimal
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$": r"^[+-]?(\d+\.?\d*|\.\d+)$",
}

# None of these goes back over what it has read. A class or comment that is never closed takes the rest of the pattern.
_ESCAPE = r"\\[pPux]\{[^{}\\]*+\}|\\[0-7]{3}|\\0[0-7]?|\\."
_CLASS = rf"\[\^?+\]?+(?:\[:\^?[a-z]++:\]|{_ESCAPE}|[^\\\]])*+(?P<closing>\])?"
_OUTSIDE_CLASS = re.compile(
    rf"{_ESCAPE}|{_CLASS}|\(\?#[^)]*+\)?|\(\?[a-z]++[):]|\{{\d*+,?+\d*+\}}|[{{}}/\n\0]", re.DOTALL
)
_INSIDE_CLASS = re.compile(
    rf"\[:\^?[a-z]++:\]|{_ESCAPE}|(?<=-)-|(?<=\\[wWdDsS])-|-(?=\\[wWdDsS])|[][&~/\n\0]", re.DOTALL
)
_NOT_PYTHON = re.compile(r"\\[pPkcxuz]|\[\^?\]|\[\[:|\\[wWdDsS]-|\(\?[a-zA-Z-]++[:)]|\(\?<\w")


@functools.lru_cache(maxsize=1024)
def checked_pattern(pattern: str) -> str:
    """What it returns can stand between slashes in Lark."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise UnenforceableError(f"a pattern may have {MAX_PATTERN_LENGTH} characters")
    rewritten = _OUTSIDE_CLASS.sub(_rewrite, _LIBRARY_PATTERNS.get(pattern, pattern)) or "(?:)"
    fault = fault_in(f"start: /{rewritten}/")
    if not fault:
        return rewritten
    if _is_valid_elsewhere(pattern):
        raise UnenforceableError(f"the pattern can't be enforced: {fault}")
    raise GrammarError(f"not a regular expression: {fault}")


def string_pattern(pattern: str) -> str:
    """For a JSON string, in which llguidance reads `\\d` and `\\w` as JavaScript does."""
    return _OUTSIDE_CLASS.sub(_narrow_class, checked_pattern(pattern))


def _narrow_class(found: re.Match[str]) -> str:
    piece = {r"\D": r"[^\d]", r"\W": r"[^\w]"}.get(found[0], found[0])
    if not piece.startswith("["):
        return piece
    # A class that holds every control character gets `\"` and `\\` from llguidance too. So each is made to lack one.
    if not piece.startswith("[^"):
        return re.sub(r"\\(?:x00|u0000)-", r"\\x01-", piece)
    # To Python and Rust, other scripts' digits and letters are no `\D` or `\W`.
    widened = re.sub(r"\\.", lambda escape: escape[0] + UNICODE_MEMBERS.get(escape[0], ""), piece[2:-1])
    return "[^" + re.sub("-$", r"\\x2d", widened) + r"\x01]"


def _rewrite(found: re.Match[str]) -> str:
    piece = found[0]
    if piece.startswith("[") and not found["closing"]:
        return re.sub("[/\n\0]", "", piece)  # llguidance will name the fault.
    if piece.startswith("["):
        opening = "[^" if piece.startswith("[^") else "["
        members = _INSIDE_CLASS.sub(_rewrite_member, piece[len(opening) : -1])
        return f"{opening}{members}]"
    if piece.startswith("(?#"):
        return "" if piece.endswith(")") else "("
    if piece.startswith("(?"):  # Python's flag for ASCII has no match here.
        return piece.replace("a", "").replace("(?)", "")
    if piece in ("{", "}", "{}"):  # Elsewhere, braces that hold no count are themselves.
        return re.escape(piece)
    if piece.startswith("{"):
        return piece.replace("{,", "{0,")
    return {r"\Z": "$", r"\z": "$", r"\A": "^"}.get(piece) or _rewrite_character(piece)


def _rewrite_member(found: re.Match[str]) -> str:
    """In Rust, a class may hold other classes and the operators `&&`, `--` and `~~`."""
    return r"\x08" if found[0] == r"\b" else _rewrite_character(found[0])


def _rewrite_character(piece: str) -> str:
    """Rust refuses some needless escapes and gives others, such as `\\<`, a meaning."""
    if re.fullmatch(r"\\([0-7]{3}|0[0-7]?)", piece):
        return f"\\x{int(piece[1:], 8):02x}"
    character = piece.removeprefix("\\")
    if len(character) != 1 or (character.isascii() and character.isalnum()):
        return piece
    return f"\\x{ord(character):02x}" if character.isascii() else character


def _is_valid_elsewhere(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (RecursionError, OverflowError):
        return True
    except (re.error, ValueError):
        return bool(_NOT_PYTHON.search(pattern))
    return True
