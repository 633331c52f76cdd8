"""From what a string holds to how JSON spells it, with its long runs counted rather than unrolled."""

import functools
import json

from parsers.constraints.expressions import (
    EMPTY,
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
from parsers.constraints.rules import MAX_COST, Rules

QUOTE = text('"')
_MUST_ESCAPE = ((0, 0x1F), (0x22, 0x22), (0x5C, 0x5C))
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_MAX_UNROLLED_COST = 650
_TAIL = 16


def written_before(rules: Rules, content: Expression, rest: Expression) -> Expression:
    if not _holds_long_run(content):
        return chain(_escaped(content), rest)
    if isinstance(content, Repeat) and content.most != 1:
        return _counted(rules, content, rest)
    if isinstance(content, Chain):
        return functools.reduce(lambda after, item: written_before(rules, item, after), reversed(content.items), rest)
    rest = rest if rest is QUOTE else rules.add(rest)
    branches = [written_before(rules, part, rest) for part in parts_of(content)]
    return choice(*branches, rest) if isinstance(content, Repeat) else choice(*branches)


def is_character(item: Expression) -> bool:
    """A URI's `%2F` is one, too."""
    return item.shortest >= 1 and item.longest <= 3


def _holds_long_run(content: Expression) -> bool:
    if content.cost <= _MAX_UNROLLED_COST:
        return False
    if isinstance(content, Repeat) and content.most != 1:
        return is_character(content.item) and (content.most or content.least) > _TAIL
    return any(map(_holds_long_run, parts_of(content)))


def _counted(rules: Rules, run: Repeat, rest: Expression) -> Expression:
    """Only the run's tail is unrolled. With that as its lookahead, one mask serves every character before it.

    xgrammar's own count unrolls 128 positions. Its `max_chars` slows every token of the output, reasoning too, and
    more as the output grows.
    """
    if run.least > _TAIL and rest is not QUOTE:  # The lookahead would let a token leave the run too early.
        more = repeat(run.item, 0, run.most and run.most - run.least)
        return chain(_escaped(repeat(run.item, run.least, run.least)), written_before(rules, more, rest))
    item, least, most = run.item, min(run.least, _TAIL), run.most and _TAIL
    tail = rules.shared((item, least, most, rest), lambda: rules.add(chain(_escaped(repeat(item, least, most)), rest)))
    # xgrammar trusts a lookahead only on a rule that is used once, with something after it.
    one = rules.shared(tail, lambda: rules.add(chain(rules.add(_escaped(item), tail), rules.add(EMPTY))))
    needed = run.least - least
    return chain(_exactly(rules, one, needed), _at_most(rules, one, run.most - _TAIL - needed if run.most else 0), tail)


def _exactly(rules: Rules, one: Expression, count: int) -> Expression:
    if count <= 1:
        return one if count else EMPTY
    halves = (_exactly(rules, one, half) for half in (count // 2, count - count // 2))
    return rules.shared((one, "exactly", count), lambda: rules.add(chain(*halves)))


def _at_most(rules: Rules, one: Expression, count: int) -> Expression:
    """Halved again and again, so that few readings are open at a time."""
    if not count:
        return EMPTY
    half = 1 << (count.bit_length() - 1)

    def build() -> Expression:
        more = chain(_exactly(rules, one, half), _at_most(rules, one, count - half))
        return rules.add(choice(_at_most(rules, one, half - 1), more))

    return rules.shared((one, "at most", count), build)


def _escaped(content: Expression) -> Expression:
    if content.cost > MAX_COST:
        raise UnsupportedError("its grammar would take too long to compile")
    if isinstance(content, Literal):
        return text(json.dumps(content.text, ensure_ascii=False)[1:-1]) if content.text else EMPTY
    if isinstance(content, Characters):
        held = [mark for mark in _SHORT_ESCAPES if any(low <= ord(mark) <= high for low, high in content.ranges)]
        escapes = characters((ord(_SHORT_ESCAPES[mark]),) * 2 for mark in held)
        return choice(characters(without(content.ranges, _MUST_ESCAPE)), chain(text("\\"), escapes))
    return rebuilt(content, map(_escaped, parts_of(content)))
