"""JSON strings, held to a pattern or format and to a length."""

import json
import math

from parsers.constraints.expressions import (
    EMPTY,
    NOTHING,
    Chain,
    Characters,
    Expression,
    Literal,
    Repeat,
    UnsupportedError,
    chain,
    characters,
    choice,
    parts_of,
    rebuilt,
    repeat,
    text,
    without,
)
from parsers.constraints.regex import parse_regex
from parsers.constraints.rules import MAX_COST, Rules

_QUOTE = text('"')
_MUST_ESCAPE = ((0, 0x1F), (0x22, 0x22), (0x5C, 0x5C))
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
# Up to here a length is counted by the grammar's states, which are slow to compile. Past it the matcher counts,
# which is slow over a string's last few characters.
_COUNTED_IN_STATES = 16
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
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$": r"[+-]?\d+(\.\d+)?",  # Pydantic's Decimal
}


def pattern_content(pattern: str) -> Expression:
    return parse_regex(_LIBRARY_PATTERNS.get(pattern, pattern), search=pattern not in _LIBRARY_PATTERNS)


def json_string(rules: Rules, content: Expression, least: int, most: int | None) -> Expression:
    """Strings of `least` to `most` characters that match `content`; not all of them, if it has several repeats."""
    limit = math.inf if most is None else most
    if content is NOTHING or max(least, content.shortest) > min(limit, content.longest):
        return NOTHING
    items = _lengthened(_flattened(content), least)
    head, tail = chain(*items[:-1]), items[-1]
    if head.shortest == head.longest and isinstance(tail, Repeat) and tail.item.shortest == tail.item.longest == 1:
        limit = min(limit, content.longest)
        if limit - head.longest - tail.least > _COUNTED_IN_STATES and limit < math.inf:
            return _counted_by_matcher(rules, chain(head, repeat(tail.item, tail.least)), limit)
    content = chain(*items)
    if content.longest > limit > _COUNTED_IN_STATES and (overrun := _overrun(content)) <= limit / 4:
        return _counted_by_matcher(rules, content, limit - overrun)
    return rules.add(chain(_QUOTE, _escaped(_shortened(content, limit)), _QUOTE))


def _counted_by_matcher(rules: Rules, content: Expression, limit: float) -> Expression:
    """It counts an escape as two characters, and past the limit it goes on until `content` is matched."""
    return rules.add(chain(_QUOTE, rules.add(_escaped(content), min(int(limit), 2**31 - 1)), _QUOTE))


def _overrun(content: Expression) -> float:
    """The most characters that can pass between two places where `content` could end."""
    if isinstance(content, Repeat):
        return _overrun(content.item) + (content.item.longest * (content.least - 1) if content.least > 1 else 0)
    if isinstance(content, Chain):
        last_needed = max((index for index, item in enumerate(content.items) if item.shortest), default=0)
        lead = sum(item.longest for item in content.items[:last_needed])
        return lead + max(map(_overrun, content.items[last_needed:]))
    return max(map(_overrun, parts_of(content)), default=content.longest)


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
    fits, too_much = 0, int(min(limit, 64)) + 1
    while too_much - fits > 1:
        room = (fits + too_much) // 2
        fits, too_much = (room, too_much) if _capped(content, room).longest <= limit else (fits, room)
    return _capped(content, fits)


def _capped(content: Expression, room: int) -> Expression:
    if isinstance(content, Repeat):
        # A repeated group multiplies the size of everything in it.
        most = content.least + (room if content.item.longest <= 3 else min(room, 2))
        return repeat(_capped(content.item, room), content.least, min(most, content.most or most))
    return rebuilt(content, (_capped(part, room) for part in parts_of(content)))


def _escaped(content: Expression) -> Expression:
    """From what a string holds to how JSON spells it."""
    if content.cost > MAX_COST:
        raise UnsupportedError("its grammar would take too long to compile")
    if isinstance(content, Literal):
        return text(json.dumps(content.text, ensure_ascii=False)[1:-1]) if content.text else EMPTY
    if isinstance(content, Characters):
        held = [mark for mark in _SHORT_ESCAPES if any(low <= ord(mark) <= high for low, high in content.ranges)]
        escapes = characters((ord(_SHORT_ESCAPES[mark]),) * 2 for mark in held)
        return choice(characters(without(content.ranges, _MUST_ESCAPE)), chain(text("\\"), escapes))
    return rebuilt(content, map(_escaped, parts_of(content)))
