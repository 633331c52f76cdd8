"""A set of named expressions, and its spelling in xgrammar's EBNF."""

from collections import defaultdict
from collections.abc import Iterator

from parsers.constraints.expressions import (
    NOTHING,
    Chain,
    Characters,
    Choice,
    Expression,
    Literal,
    Reference,
    Repeat,
    UnsupportedError,
    parts_of,
    rebuilt,
    reference,
)

MAX_COST = 15_000
MAX_UNROLLED = 128
_RULE_COST = 0.1


class Rules:
    """It raises `UnsupportedError` as soon as it costs too much to compile."""

    def __init__(self) -> None:
        self.cost = 0.0
        self._bodies: dict[str, Expression] = {}
        self._max_characters: dict[str, int] = {}

    def define(self, name: str, body: Expression, max_characters: int | None = None) -> Expression:
        self.spend(_RULE_COST + body.cost * max(1, body.open_runs / 2))
        self._bodies[name] = body
        if max_characters is not None:
            self._max_characters[name] = max_characters
        return reference(name)

    def add(self, body: Expression, max_characters: int | None = None) -> Expression:
        if body is NOTHING:
            return NOTHING
        return self.define(f"part_{len(self._bodies)}", body, max_characters)

    def spend(self, cost: float) -> None:
        self.cost += cost
        if self.cost > MAX_COST:
            raise UnsupportedError("its grammar would take too long to compile")

    def ebnf(self) -> str | None:
        """The rules that `root` reaches, less every branch that can't be finished. None if nothing is left."""
        bodies = self._finishable()
        if "root" not in bodies:
            return None
        reached, lines = ["root"], {}
        while reached:
            if (name := reached.pop()) not in lines:
                body = _pruned(self._bodies[name], bodies)
                limit = f"[max_chars={self._max_characters[name]}]" if name in self._max_characters else ""
                lines[name] = f"{name}{limit} ::= {_ebnf(body)}"
                reached += _references(body)
        return "\n".join(lines.values())

    def _finishable(self) -> set[str]:
        """A branch that never ends would leave the model with no token to choose, or no way to stop."""
        users = defaultdict(list)
        for name, body in self._bodies.items():
            for used in set(_references(body)):
                users[used].append(name)
        finishable: set[str] = set()
        candidates = dict.fromkeys(self._bodies)
        while candidates:
            found = []
            for name in candidates:
                if name not in finishable and _can_finish(self._bodies[name], finishable):
                    finishable.add(name)
                    found.append(name)
            candidates = dict.fromkeys(user for name in found for user in users[name])
        return finishable


def _references(expression: Expression) -> Iterator[str]:
    if isinstance(expression, Reference):
        yield expression.rule
    elif not expression.regular:
        for part in parts_of(expression):
            yield from _references(part)


def _can_finish(expression: Expression, rules: set[str]) -> bool:
    if expression.regular:
        return expression is not NOTHING
    if isinstance(expression, Reference):
        return expression.rule in rules
    if isinstance(expression, Repeat) and not expression.least:
        return True
    test = any if isinstance(expression, Choice) else all
    return test(_can_finish(part, rules) for part in parts_of(expression))


def _pruned(expression: Expression, rules: set[str]) -> Expression:
    if isinstance(expression, Reference):
        return expression if expression.rule in rules else NOTHING
    if expression.regular:
        return expression
    parts = tuple(_pruned(part, rules) for part in parts_of(expression))
    return expression if parts == parts_of(expression) else rebuilt(expression, parts)


def _ebnf(expression: Expression) -> str:
    match expression:
        case Literal(text=text):
            return '"' + "".join(map(_ebnf_character, text)) + '"'
        case Reference(rule=rule):
            return rule
        case Expression(regular=True):
            # One automaton, so that no token has to cross from rule to rule: those are tried anew at each step.
            return 'Regex("' + _regex(expression).replace("\\", "\\\\") + '")'
        case Repeat(item=item, least=least, most=most):
            return f"({_ebnf(item)}){_count(least, most)}"
    separator = " " if isinstance(expression, Chain) else " | "
    return f"({separator.join(map(_ebnf, parts_of(expression)))})"


def _ebnf_character(character: str) -> str:
    return f"\\u{ord(character):04x}" if character in '"\\' or character < " " else character


def _regex(expression: Expression) -> str:
    match expression:
        case Literal(text=text):
            return "".join(_regex_character(ord(character)) for character in text)
        case Characters(ranges=ranges):
            return "[" + "".join(f"{_regex_character(low)}-{_regex_character(high)}" for low, high in ranges) + "]"
        case Repeat(item=item, least=least, most=most):
            return _regex_repeat(f"({_regex(item)})", least, most)
    separator = "" if isinstance(expression, Chain) else "|"
    return f"({separator.join(map(_regex, parts_of(expression)))})"


def _regex_repeat(group: str, least: int, most: int | None) -> str:
    """xgrammar fails on a count above `MAX_UNROLLED`, so a long repeat is written as several."""
    if least > MAX_UNROLLED:
        rest = _regex_repeat(group, least - MAX_UNROLLED, most and most - MAX_UNROLLED)
        return f"{group}{{{MAX_UNROLLED}}}{rest}"
    if most is not None and most > MAX_UNROLLED:
        rest = _regex_repeat(group, 0, most - MAX_UNROLLED)
        return f"({group}{_count(least, MAX_UNROLLED)}|{group}{{{MAX_UNROLLED}}}{rest})"
    return group + _count(least, most)


def _count(least: int, most: int | None) -> str:
    return {(0, 1): "?", (0, None): "*", (1, None): "+"}.get((least, most), f"{{{least},{most or ''}}}")


def _regex_character(point: int) -> str:
    return chr(point) if point < 128 and chr(point).isalnum() else f"\\u{{{point:x}}}"
