"""Chooses each prompt's data-parallel rank, puts it in that rank's line, and follows it until its replies end.

Every rank has its own radix cache, and SGLang would give them requests in turn. Here a prompt that continues a session
goes to the rank that has seen most of it, unless that rank is far busier than another. A new session goes to the rank
with the least load, even if another has its system prompt: that is prefilled once for each rank, and then shared. A
prompt that would have to wait goes wherever the line is shortest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from runtime.engine.base import Engine, EngineRequest, Prefill
from runtime.engine.scheduling import Scheduling
from runtime.errors import ApiError
from runtime.sessions.clock import Clock
from runtime.sessions.dispatch import Dispatcher
from runtime.sessions.line import Line, Ticket
from runtime.sessions.pauses import Pause, Pauses
from runtime.sessions.prefixes import BLOCK_TOKENS, PromptChecksums, SeenPrefixes
from runtime.telemetry.metrics import Metrics, SessionCounts
from runtime.tenants.tenant import Tenant

# A rank is far busier when it runs more requests than this many times the idlest one's, and this many more.
_FAR_BUSIER_FACTOR = 2
_FAR_BUSIER_MARGIN = 8
# An agent is idle while its tools run, so a new session counts as load for a while, whether it is running or not.
_SESSION_HALF_LIFE_SECONDS = 30
_RETRY_AFTER_SECONDS = 30
"""The SDKs ignore more than a minute."""


@dataclass
class Rank:
    number: int
    line: Line
    dispatcher: Dispatcher
    running: int = 0
    """Choices that have been submitted and have not ended."""
    prefilling: int = 0
    """Prompts that have been submitted and have no token yet."""
    seen: SeenPrefixes = field(default_factory=SeenPrefixes)
    _new_sessions: float = 0
    _counted_at: float = 0

    def recent_sessions(self, now: float) -> float:
        return float(self._new_sessions * 0.5 ** ((now - self._counted_at) / _SESSION_HALF_LIFE_SECONDS))

    def count_session(self, now: float) -> None:
        self._new_sessions = self.recent_sessions(now) + 1
        self._counted_at = now


class Miss(NamedTuple):
    """Tokens of earlier prompts and turns that were prefilled again."""

    cause: str
    tokens: int


@dataclass(slots=True)
class Place:
    """Where one prompt goes, and what was known of it then."""

    rank: Rank
    dp_rank: int | None
    """What to tell the engine. None if it has one rank."""
    ticket: Ticket
    seen_here: int
    history_tokens: int
    """How many of the prompt's tokens come before the request's newest input."""
    image_tokens: int = 0
    """What the engine added to the prompt."""
    pause: Pause | None = None
    """The one that began when its replies ended."""
    sliced_tokens: int = 0
    """What the engine computed for slices of the prompt. The request itself then finds those tokens cached."""
    sliced_host_tokens: int = 0

    def note_slice(self, prefill: Prefill) -> None:
        computed_tokens = prefill.prompt_tokens - prefill.cached_tokens
        if computed_tokens > self.rank.line.scheduling.page_tokens:  # The engine computes a last page in any case.
            self.sliced_tokens += computed_tokens
        self.sliced_host_tokens += prefill.host_tokens
        self._time(prefill)

    def note_rest(self, prefill: Prefill) -> Prefill:
        """For the request's own prefill. Returns what that would have been without slices."""
        self._time(prefill)
        cached = max(prefill.cached_tokens - self.sliced_tokens, 0)
        host_tokens = min(prefill.host_tokens + self.sliced_host_tokens, cached)
        return prefill._replace(cached_tokens=cached, host_tokens=host_tokens)

    def _time(self, prefill: Prefill) -> None:
        computed_tokens = prefill.prompt_tokens - prefill.cached_tokens
        self.rank.line.time_prefill(self.ticket, computed_tokens, self.rank.dispatcher.prefilling_since)


class Placement:
    def __init__(self, engine: Engine, metrics: Metrics, clock: Clock, longest_wait: float, is_shared: bool) -> None:
        """With a `longest_wait` of 0, no prompt waits for room. A server `is_shared` if it has several tenants."""
        self.is_shared = is_shared
        self._engine = engine
        self._metrics = metrics
        self._clock = clock
        self._longest_wait = longest_wait
        self._pauses = Pauses(clock)
        self._ranks: list[Rank] = []
        self._engines_size: tuple[float, ...] = ()
        """When the ranks were made."""

    def place(self, tenant: Tenant, request: EngineRequest, history_tokens: int | None) -> Place:
        """`history_tokens` is 0 for a new session. A bare prompt has None, and is new if it is mostly unseen."""
        self._follow_engine()
        now = self._clock.time()
        checksums = PromptChecksums(request.prompt, request.cache_scope)
        seen = [rank.seen.longest(checksums) for rank in self._ranks]
        is_new_session = history_tokens == 0 or (history_tokens is None and 2 * max(seen) <= len(checksums))
        previous = None if is_new_session else self._pauses.before(checksums, max(seen))
        is_first_to_continue = previous is not None and previous.end(now)
        precedence = self._precedence(tenant, request.priority)
        ticket = Ticket(tenant, checksums, max(seen), previous, is_first_to_continue, precedence, now)
        rank = min(self._ranks, key=self._load) if is_new_session else self._rank_for_known_session(seen)
        if not rank.line.takes_at_once(ticket):
            rank = self._rank_with_shortest_wait(ticket)
        if is_new_session:
            rank.count_session(now)
        dp_rank = rank.number if len(self._ranks) > 1 else None
        return Place(rank, dp_rank, ticket, seen[rank.number], history_tokens or 0)

    def enter(self, place: Place, on_admitted: Callable[[], None], on_refused: Callable[[ApiError], None]) -> None:
        """Calls one of the two, now or later, unless the prompt has left by then."""

        def on_wait_over() -> None:
            self._metrics.session_wait.observe(self._clock.time() - place.ticket.arrived_at)
            if place.ticket.admitted_at is None:
                on_refused(_no_room())
            elif not self._engine.ready:
                on_refused(ApiError(503, "engine_unavailable", "the engine is not ready"))
            else:
                on_admitted()

        if place.rank.line.enter(place.ticket, on_wait_over):
            self._metrics.session_wait.observe(0)
            on_admitted()

    def note_prefill(self, place: Place, prefill: Prefill) -> tuple[Prefill, Miss | None]:
        """Returns the prefill with its slices counted in."""
        ticket, line = place.ticket, place.rank.line
        prefill = place.note_rest(prefill)
        miss = None
        place.rank.seen.add(ticket.prompt)
        place.image_tokens = max(prefill.prompt_tokens - len(ticket.prompt), 0)
        # Checksums don't cover images, and scoring a prompt takes a whole prefill, whatever is cached.
        if not place.image_tokens and not prefill.logprobs:
            if miss := _miss(place, prefill):
                self._metrics.prefilled_again[miss.cause] += miss.tokens
            # A rewind can miss in a cache of any size, since windows and states are kept at few points of a history.
            if ticket.previous and ticket.is_first_to_continue and ticket.repeats_previous_prompt():
                nearly_all = ticket.previous.prompt_tokens - 2 * BLOCK_TOKENS
                line.cache.correct(
                    ticket.previous, ticket.expected_cached_tokens >= nearly_all, prefill.cached_tokens >= nearly_all
                )
        line.note_prefilled(ticket)
        return prefill, miss

    def leave(self, place: Place, output_tokens: int, ends_in_call: bool) -> None:
        """Whether the prompt still waits or has run. Only the first call counts."""
        if place.pause is None:
            place.pause = place.rank.line.leave(place.ticket, place.image_tokens + output_tokens, ends_in_call)

    def note_prefill_ahead(self, place: Place, history: PromptChecksums) -> None:
        """The session's next prompt will start with this history."""
        assert place.pause
        place.rank.seen.add(history)
        self._pauses.expect(history.ending(), place.pause)
        place.rank.line.cache.take(history, None)
        place.rank.line.cache.release(history, 0, place.pause)

    def count_sessions(self) -> SessionCounts:
        self._follow_engine()
        counts = SessionCounts()
        for rank in self._ranks:
            rank.line.add_to(counts)
        return counts

    def stop_holding(self) -> None:
        """When the server drains, no session will come back, so those who wait may have their room."""
        self._pauses.are_final = True

    def forget_prefixes(self) -> None:
        """After the engine's cache is flushed."""
        for rank in self._ranks:
            rank.seen = SeenPrefixes()
            rank.line.cache.forget_idle()

    def _follow_engine(self) -> None:
        """An attached engine may come back with another size."""
        scheduling = self._engine.scheduling
        size = self._engine.dp_ranks, scheduling.cache_tokens, scheduling.batch_tokens, scheduling.most_running
        if size != self._engines_size:
            self._engines_size = size
            longest_wait = self._longest_wait if scheduling.cache_tokens else 0
            lines = (Line(scheduling, longest_wait, self._pauses, self._clock) for _ in range(self._engine.dp_ranks))
            limits = scheduling if self.is_shared else Scheduling()
            self._ranks = [
                Rank(number, line, Dispatcher(limits, line.running_share, self._clock))
                for number, line in enumerate(lines)
            ]

    def _precedence(self, tenant: Tenant, priority: int | None) -> float:
        scheduling = self._engine.scheduling
        if not self.is_shared:
            return scheduling.precedence(priority)
        precedence = (priority or 0) * (scheduling.priority_sign or 1)
        return precedence if tenant.max_priority is None else min(precedence, tenant.max_priority)

    def _load(self, rank: Rank) -> float:
        return rank.running + rank.recent_sessions(self._clock.time())

    def _rank_for_known_session(self, seen: list[int]) -> Rank:
        home = min((rank for rank in self._ranks if seen[rank.number] == max(seen)), key=self._load)
        idlest = min(self._ranks, key=lambda rank: rank.running)
        if home.running > _FAR_BUSIER_FACTOR * idlest.running + _FAR_BUSIER_MARGIN:
            return idlest
        return home

    def _rank_with_shortest_wait(self, ticket: Ticket) -> Rank:
        open_ranks = [rank for rank in self._ranks if rank.line.takes_at_once(ticket)]
        if open_ranks:
            return max(open_ranks, key=lambda rank: (rank.line.cache.cached_tokens(ticket.prompt), -self._load(rank)))
        return min(self._ranks, key=lambda rank: (len(rank.line), self._load(rank)))


def _no_room() -> ApiError:
    message = f"more sessions are at work than the cache holds. Please try again in {_RETRY_AFTER_SECONDS}s"
    return ApiError(429, "rate_limit_exceeded", message, retry_after=_RETRY_AFTER_SECONDS)


def _miss(place: Place, prefill: Prefill) -> Miss | None:
    """Its cause is the one that explains the most tokens."""
    cached, seen_anywhere = prefill.cached_tokens, place.ticket.seen_tokens
    tokens = max(seen_anywhere, place.history_tokens) - cached
    if tokens < BLOCK_TOKENS:  # Neither figure is exact, and the engine caches whole pages only.
        return None
    by_cause = {
        "evicted": place.seen_here - cached,
        "other_rank": seen_anywhere - max(place.seen_here, cached),
        "history_changed": place.history_tokens - max(seen_anywhere, cached),
    }
    return Miss(max(by_cause, key=by_cause.__getitem__), tokens)
