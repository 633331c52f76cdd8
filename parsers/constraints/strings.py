"""JSON strings, held to a pattern or format and to a length."""

import math

from parsers.constraints.expressions import (
    NOTHING,
    Chain,
    Expression,
    Repeat,
    UnsupportedError,
    chain,
    parts_of,
    rebuilt,
    repeat,
)
from parsers.constraints.regex import parse_regex
from parsers.constraints.rules import Rules
from parsers.constraints.string_content import QUOTE, is_character, written_before

MAX_MIN_LENGTH = 100_000
_LONGEST = 10**9
_MAX_NESTED_ROOM = 32
_HEX = "[0-9a-fA-F]"
_CODE = rf"[0-9a-cA-CefEF]{_HEX}{{3}}|[dD]([0-7]|[89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]){_HEX}{{2}}"  # No lone surrogate.
ANY_STRING = parse_regex(rf'"([^"\\\x00-\x1f]|\\(["\\/bfnrt]|u({_CODE})))*"')

_LEAP_YEAR = r"([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)"
_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"([1-9]\d{{3}}-{_DAY}|{_LEAP_YEAR}-02-29)"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{_CLOCK})"
_HOURS = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)"
_LABEL = r"[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_GROUP = rf"{_HEX}{{1,4}}"
_URI_TEXT = rf"([\w.~!$&'()*+,;=:@/?-]|%{_HEX}{{2}})*"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": rf"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({_HOURS})?|{_HOURS}|\d+W)",
    "email": rf"[\w+-]+(\.[\w+-]+)*@({_LABEL}\.)+[a-zA-Z]{{2,}}",
    "hostname": rf"{_LABEL}(\.{_LABEL})*",
    "ipv4": rf"{_OCTET}(\.{_OCTET}){{3}}",
    "ipv6": rf"{_GROUP}(:{_GROUP}){{7}}|({_GROUP}(:{_GROUP}){{0,3}})?::({_GROUP}(:{_GROUP}){{0,2}})?",
    "uri": rf"[a-z][a-z0-9+.-]{{0,15}}://{_LABEL}(\.{_LABEL})*(:\d{{1,4}})?([/?]{_URI_TEXT})?(#{_URI_TEXT})?",
    "uuid": rf"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
}
FORMATS = {name: parse_regex(pattern) for name, pattern in _FORMATS.items()}
# Patterns that use lookahead and that schema libraries write, each with a narrower one that does not.
_LIBRARY_PATTERNS = {
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$": (
        _FORMATS["email"]  # Zod's email
    ),
    r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$": (
        _FORMATS["duration"]  # Zod's duration
    ),
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$": r"[+-]?\d+(\.\d+)?",  # Pydantic's Decimal
}


def pattern_content(pattern: str) -> Expression:
    return parse_regex(_LIBRARY_PATTERNS.get(pattern, pattern), search=pattern not in _LIBRARY_PATTERNS)


def json_string(rules: Rules, content: Expression, least: int, most: int | None) -> Expression:
    """Strings of `least` to `most` characters that match `content`; not all of them, if it has several repeats."""
    limit = math.inf if most is None else min(most, _LONGEST)
    if content is NOTHING or max(least, content.shortest) > min(limit, content.longest):
        return NOTHING
    if max(least, content.shortest) > MAX_MIN_LENGTH:
        raise UnsupportedError(f"a string may be asked for {MAX_MIN_LENGTH} characters at the least")
    content = _shortened(chain(*_lengthened(_flattened(content), least)), limit)
    return rules.add(chain(QUOTE, written_before(rules, content, QUOTE)))


def _flattened(content: Expression) -> list[Expression]:
    return [item for part in content.items for item in _flattened(part)] if isinstance(content, Chain) else [content]


def _lengthened(items: list[Expression], least: int) -> list[Expression]:
    """Raises the counts of repeats, last first, until the shortest match is long enough."""
    missing = least - sum(item.shortest for item in items)
    for index, item in reversed(list(enumerate(items))):
        if missing > 0 and isinstance(item, Repeat) and item.item.shortest:
            count = item.least + math.ceil(missing / item.item.shortest)
            items[index] = repeat(item.item, min(count, item.most or count), item.most)
            missing -= items[index].shortest - item.shortest
    if missing > 0:
        raise UnsupportedError("`minLength` can't be enforced together with this pattern or format")
    return items


def _shortened(content: Expression, limit: float) -> Expression:
    """Gives all repeats the same room to grow, as much as keeps the longest match within `limit`."""
    if content.longest <= limit:
        return content
    if _capped(content, 0).longest > limit:
        raise UnsupportedError("`maxLength` can't be enforced together with this pattern or format")
    fits, too_much = 0, int(limit) + 1
    while too_much - fits > 1:
        room = (fits + too_much) // 2
        fits, too_much = (room, too_much) if _capped(content, room).longest <= limit else (fits, room)
    return _capped(content, fits)


def _capped(content: Expression, room: int) -> Expression:
    if not isinstance(content, Repeat):
        return rebuilt(content, (_capped(part, room) for part in parts_of(content)))
    item = content.item
    if content.most != 1 and not is_character(item):  # A repeated group multiplies the size of everything in it.
        item, room = _capped(item, min(room, _MAX_NESTED_ROOM)), min(room, 2)
    else:
        item = _capped(item, room)
    return repeat(item, content.least, min(content.least + room, content.most or _LONGEST))
