"""Chooses each prompt's data-parallel rank, and counts what the engine then prefills for a second time.

Every rank has its own radix cache, and SGLang would give them requests in turn. Here a prompt that continues a session
goes to the rank that has seen most of it, unless that rank is far busier than another. A new session goes to the rank
with the least load, even if another has its system prompt: that is prefilled once for each rank, and then shared.
"""

from collections import Counter
from dataclasses import dataclass, field
from time import monotonic

from runtime.engine.base import Engine, EngineRequest, Prefill
from runtime.generation.prefixes import BLOCK_TOKENS, PromptChecksums, SeenPrefixes

# A rank is far busier when it runs more requests than this many times the idlest one's, and this many more.
_FAR_BUSIER_FACTOR = 2
_FAR_BUSIER_MARGIN = 8
# An agent is idle while its tools run, so a new session counts as load for a while, whether it is running or not.
_SESSION_HALF_LIFE_SECONDS = 30


@dataclass
class Rank:
    number: int
    running: int = 0
    """Choices that have been submitted and have not ended."""
    prefilling: int = 0
    """Prompts that have been submitted and have no token yet."""
    seen: SeenPrefixes = field(default_factory=SeenPrefixes)
    _new_sessions: float = 0
    _counted_at: float = 0

    def recent_sessions(self) -> float:
        return float(self._new_sessions * 0.5 ** ((monotonic() - self._counted_at) / _SESSION_HALF_LIFE_SECONDS))

    def count_session(self) -> None:
        self._new_sessions = self.recent_sessions() + 1
        self._counted_at = monotonic()

    def load(self) -> float:
        return self.running + self.recent_sessions()


@dataclass(slots=True)
class Place:
    """Where one prompt goes, and what was known of it then."""

    rank: Rank
    dp_rank: int | None
    """What to tell the engine. None if it has one rank."""
    checksums: PromptChecksums
    seen_here: int
    seen_anywhere: int
    history_tokens: int
    """How many of the prompt's tokens come before the request's newest input."""


class Placement:
    def __init__(self, engine: Engine, prefilled_again: Counter[str]) -> None:
        """`prefilled_again` is the metric, by cause."""
        self._engine = engine
        self._prefilled_again = prefilled_again
        self._ranks: list[Rank] = []

    def place(self, request: EngineRequest, history_tokens: int | None) -> Place:
        """`history_tokens` is 0 for a new session. A bare prompt has None, and is new if it is mostly unseen."""
        if len(self._ranks) != self._engine.dp_ranks:  # An attached engine may come back with another size.
            self._ranks = [Rank(number) for number in range(self._engine.dp_ranks)]
        checksums = PromptChecksums(request.prompt, request.cache_scope)
        seen = [rank.seen.longest(checksums) for rank in self._ranks]
        is_new_session = history_tokens == 0 or (history_tokens is None and 2 * max(seen) <= len(checksums))
        rank = self._rank_for_new_session() if is_new_session else self._rank_for_known_session(seen)
        dp_rank = rank.number if len(self._ranks) > 1 else None
        return Place(rank, dp_rank, checksums, seen[rank.number], max(seen), history_tokens or 0)

    def forget_prefixes(self) -> None:
        """After the engine's cache is flushed."""
        for rank in self._ranks:
            rank.seen = SeenPrefixes()

    def note_prefill(self, place: Place, prefill: Prefill) -> None:
        place.rank.seen.add(place.checksums)
        if prefill.prompt_tokens != len(
            place.checksums
        ):  # The engine has expanded images, which checksums don't cover.
            return
        if prefill.logprobs:  # Scoring a prompt takes a whole prefill, whatever is cached.
            return
        again = max(place.seen_anywhere, place.history_tokens) - prefill.cached_tokens
        if again >= BLOCK_TOKENS:  # Neither figure is exact, and the engine caches whole pages only.
            self._prefilled_again[_cause(place, prefill)] += again

    def _rank_for_known_session(self, seen: list[int]) -> Rank:
        home = min((rank for rank in self._ranks if seen[rank.number] == max(seen)), key=Rank.load)
        idlest = min(self._ranks, key=lambda rank: rank.running)
        if home.running > _FAR_BUSIER_FACTOR * idlest.running + _FAR_BUSIER_MARGIN:
            return idlest
        return home

    def _rank_for_new_session(self) -> Rank:
        rank = min(self._ranks, key=Rank.load)
        rank.count_session()
        return rank


def _cause(place: Place, prefill: Prefill) -> str:
    if place.seen_here - prefill.cached_tokens >= BLOCK_TOKENS:
        return "evicted"
    if place.seen_anywhere - prefill.cached_tokens >= BLOCK_TOKENS:
        return "other_rank"
    return "history_changed"
