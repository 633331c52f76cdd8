"""Keeps a caller's recursive rules quick to match."""

import itertools
from collections.abc import Sequence

from parsers.constraints.expressions import (
    PROSE_COST,
    Chain,
    Characters,
    Choice,
    Expression,
    Reference,
    Repeat,
    UnsupportedError,
    chain,
    choice,
    parts_of,
    repeat,
)


def joined(items: Sequence[Expression]) -> Expression:
    """A chain in which neighbours that refer to no rule are one stretch."""
    runs = itertools.groupby(items, lambda item: item.regular)
    return chain(*(part for is_regular, run in runs for part in ([chain(*run)] if is_regular else run)))


def without_edge_recursion(name: str, body: Expression) -> Expression:
    """`e: e "+" e | "-" e | N` as `"-"* N ("+" "-"* N)*`, which is the same language.

    Matching the first takes cubic time, because a long text has many readings.
    """

    def is_itself(items: Sequence[Expression]) -> bool:
        return any(isinstance(item, Reference) and item.rule == name for item in items)

    rests: dict[tuple[bool, ...], list[Expression]] = {}
    for branch in body.items if isinstance(body, Choice) else [body]:
        items = branch.items if isinstance(branch, Chain) else (branch,)
        starts, ends = is_itself(items[:1]), is_itself(items[1:][-1:])
        rests.setdefault((starts, ends), []).append(chain(*items[starts : len(items) - ends]))
    if rests.keys() <= {(False, False)}:
        return body
    base, prefix, suffix, infix = (choice(*rests.get(key, ())) for key in itertools.product((False, True), repeat=2))
    operand = joined([repeat(prefix), base, repeat(suffix)])
    return joined([operand, repeat(joined([infix, operand]))])


def check_boundaries(body: Expression) -> None:
    """A stretch that may end after any one character would be crossed by nearly every token."""
    if not body.regular:
        for part in parts_of(body):
            check_boundaries(part)
    elif _ends_after_any_character(body):
        raise UnsupportedError("a rule that takes free text a character at a time is too slow to match")


def _ends_after_any_character(stretch: Expression) -> bool:
    if isinstance(stretch, Characters):
        return stretch.cost >= PROSE_COST
    if stretch.cost < PROSE_COST or (isinstance(stretch, Repeat) and stretch.most != 1):
        return False
    endings = stretch.items[-1:] if isinstance(stretch, Chain) else parts_of(stretch)
    return any(map(_ends_after_any_character, endings))
