"""A set of named expressions, within a limit on what they cost to compile."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from parsers.constraints.ebnf import Ebnf
from parsers.constraints.expressions import (
    NOTHING,
    Choice,
    Expression,
    Reference,
    Repeat,
    UnsupportedError,
    parts_of,
    rebuilt,
    reference,
)

MAX_COST = 15_000
_RULE_COST = 0.1


class Rules:
    """It raises `UnsupportedError` as soon as it costs too much to compile."""

    def __init__(self, max_cost: float = MAX_COST) -> None:
        self.cost, self.max_cost = 0.0, max_cost
        self._bodies: dict[str, Expression] = {}
        self._lookaheads: dict[str, Expression] = {}
        self._shared: dict[Hashable, Expression] = {}

    def define(self, name: str, body: Expression, lookahead: Expression | None = None) -> Expression:
        """A `lookahead` must be able to follow every use of the rule. Tokens that run on are checked against it."""
        self.spend(_RULE_COST + body.cost * max(1, body.open_runs / 2))
        self._bodies[name] = body
        if lookahead is not None:
            self._lookaheads[name] = lookahead
        return reference(name)

    def add(self, body: Expression, lookahead: Expression | None = None) -> Expression:
        if body is NOTHING:
            return NOTHING
        return self.define(f"part_{len(self._bodies)}", body, lookahead)

    def shared(self, key: Hashable, build: Callable[[], Expression]) -> Expression:
        if key not in self._shared:
            self._shared[key] = build()
        return self._shared[key]

    def spend(self, cost: float) -> None:
        self.cost += cost
        if self.cost > self.max_cost:
            raise UnsupportedError("its grammar would take too long to compile")

    def ebnf(self) -> str | None:
        """The rules that `root` reaches, less every branch that can't be finished. None if nothing is left."""
        bodies = self._finishable()
        if "root" not in bodies:
            return None
        reached, written, ebnf = ["root"], set(), Ebnf()
        while reached:
            if (name := reached.pop()) not in written:
                written.add(name)
                body = _pruned(self._bodies[name], bodies)
                ebnf.write(name, body, self._lookaheads.get(name))
                reached += _references(body)
        return "\n".join(ebnf.lines)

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
