"""Makes one deterministic automaton for the texts that match several expressions and hold none of some tags.

Each expression becomes a graph in which several ways may be open at once. A state of the automaton is then all the
nodes that the text so far may have led to, together with how much of a tag that text ends with.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from parsers.grammar.ebnf.expressions import Alternation, Anchor, Chain, Characters, Counted, Expression, Ranges
from parsers.grammar.validation import UnenforceableError

MAX_NODES = 50_000
MAX_STATES = 5000
MAX_OPEN_STATES = 400
"""States in which almost any letter may come. xgrammar tries the whole vocabulary on each, for 50 ms or so."""
_MANY_CHARACTERS = 48
_Key = tuple[frozenset[int], str]


class TooLargeError(UnenforceableError):
    def __init__(self) -> None:
        super().__init__("a pattern, a length or a bound on a number is too large")


@dataclass
class State:
    moves: dict[int, Ranges]
    """The characters that lead to each other state."""
    is_final: bool
    begun_tag: str


def automaton(expressions: Sequence[Expression], tags: Collection[str]) -> dict[int, State]:
    """It starts at state 0, and every state can reach a final one. It is empty if there is no such text."""
    graph = _Graph()
    ends = [graph.add_whole(expression) for expression in expressions]
    alphabet = _Alphabet([ranges for ranges, _ in graph.steps.values()], set("".join(tags)))
    tag_starts = {tag[:length] for tag in tags for length in range(len(tag))} | {""}
    keys: list[_Key] = [(graph.reachable(graph.starts, at_start=True), "")]
    numbers = {keys[0]: 0}
    states: dict[int, State] = {}
    open_states = 0
    for number, (nodes, begun) in enumerate(keys):  # It grows meanwhile.
        groups_by_state: dict[int, list[int]] = defaultdict(list)
        for group, following in graph.moves(nodes, alphabet).items():
            text = begun + alphabet.samples[group]
            if text.endswith(tuple(tags)) or len({graph.owner(node) for node in following}) < len(expressions):
                continue
            longest = next(text[cut:] for cut in range(len(text) + 1) if text[cut:] in tag_starts)
            key = graph.reachable(following), longest
            if key not in numbers:
                numbers[key] = len(keys)
                keys.append(key)
            groups_by_state[numbers[key]].append(group)
        moves = {state: alphabet.ranges_of(groups) for state, groups in groups_by_state.items()}
        is_final = graph.reachable(nodes, at_start=number == 0, at_end=True).issuperset(ends)
        states[number] = State(moves, is_final, begun)
        open_states += sum(stop - start for ranges in moves.values() for start, stop in ranges) > _MANY_CHARACTERS
        if len(keys) > MAX_STATES or open_states > MAX_OPEN_STATES:
            raise TooLargeError
    return _without_dead_ends(states)


def _without_dead_ends(states: dict[int, State]) -> dict[int, State]:
    sources = defaultdict(list)
    for number, state in states.items():
        for target in state.moves:
            sources[target].append(number)
    alive: set[int] = set()
    waiting = [number for number, state in states.items() if state.is_final]
    while waiting:
        if (number := waiting.pop()) not in alive:
            alive.add(number)
            waiting += sources[number]
    for state in states.values():
        state.moves = {target: ranges for target, ranges in state.moves.items() if target in alive}
    return {number: state for number, state in states.items() if number in alive}


class _Alphabet:
    """All characters, in numbered groups that no expression or tag tells apart."""

    def __init__(self, classes: Iterable[Ranges], singled_out: Iterable[str]) -> None:
        distinct = list({*classes, *(((ord(character), ord(character) + 1),) for character in singled_out)})
        edges = sorted({edge for ranges in distinct for run in ranges for edge in run})
        classes_by_run: list[list[int]] = [[] for _ in edges[1:]]
        for index, ranges in enumerate(distinct):
            for start, stop in ranges:
                for run in range(bisect.bisect_left(edges, start), bisect.bisect_left(edges, stop)):
                    classes_by_run[run].append(index)
        runs_by_classes: dict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
        for indices, span in zip(classes_by_run, itertools.pairwise(edges), strict=True):
            runs_by_classes[tuple(indices)].append(span)
        self._runs = list(runs_by_classes.values())
        self.samples = [chr(runs[0][0]) for runs in self._runs]
        self.groups_of: dict[Ranges, list[int]] = defaultdict(list)
        for group, members in enumerate(runs_by_classes):
            for index in members:
                self.groups_of[distinct[index]].append(group)

    def ranges_of(self, groups: Iterable[int]) -> Ranges:
        joined: list[tuple[int, int]] = []
        for start, stop in sorted(run for group in groups for run in self._runs[group]):
            if joined and joined[-1][1] == start:
                start = joined.pop()[0]
            joined.append((start, stop))
        return tuple(joined)


class _Graph:
    """Its nodes are numbers. A *step* from one takes a character, and a *jump* takes none."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.steps: dict[int, tuple[Ranges, int]] = {}
        self._jumps: list[list[int]] = []
        self._anchors: dict[int, tuple[Anchor, int]] = {}

    def add_whole(self, expression: Expression) -> int:
        """Returns the node at which it ends."""
        self.starts.append(self._node())
        return self._node(self._add(expression, self.starts[-1]))

    def owner(self, node: int) -> int:
        """Tells one expression's nodes from another's."""
        return bisect.bisect_right(self.starts, node)

    def moves(self, nodes: Iterable[int], alphabet: _Alphabet) -> dict[int, list[int]]:
        following = defaultdict(list)
        for ranges, target in (self.steps[node] for node in nodes if node in self.steps):
            for group in alphabet.groups_of[ranges]:
                following[group].append(target)
        return following

    def reachable(self, nodes: Iterable[int], at_start: bool = False, at_end: bool = False) -> frozenset[int]:
        """By jumps. Nodes that only jump on are left out, so that states which mean the same are the same."""
        found: set[int] = set()
        waiting = list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += self._jumps[node]
                if node in self._anchors:
                    anchor, target = self._anchors[node]
                    waiting += [target] if (at_end if anchor.is_end else at_start) else []
        return frozenset(node for node in found if not self._jumps[node])

    def _node(self, *sources: int) -> int:
        """A new one, with a jump to it from each of the sources."""
        if len(self._jumps) > MAX_NODES:
            raise TooLargeError
        for source in sources:
            self._jumps[source].append(len(self._jumps))
        self._jumps.append([])
        return len(self._jumps) - 1

    def _add(self, expression: Expression, node: int) -> int:
        """Adds it after the node, and returns where it ends."""
        match expression:
            case Characters(ranges):
                before, node = self._node(node), self._node()
                self.steps[before] = ranges, node
            case Anchor():
                before, node = self._node(node), self._node()
                self._anchors[before] = expression, node
            case Chain(parts):
                for part in parts:
                    node = self._add(part, node)
            case Alternation(branches):
                node = self._node(*[self._add(branch, node) for branch in branches])
            case Counted():
                node = self._add_counted(expression, node)
        return node

    def _add_counted(self, counted: Counted, node: int) -> int:
        for _ in range(counted.least):
            node = self._node(self._add(counted.part, node))
        if counted.most is None:
            loop = self._node(node)
            self._jumps[self._add(counted.part, self._node(loop))].append(loop)
            return self._node(loop)
        exits = [node]
        for _ in range(counted.most - counted.least):
            exits.append(self._node(self._add(counted.part, exits[-1])))
        return self._node(*exits)
