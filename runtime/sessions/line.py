"""One rank's waiting line, which keeps the sessions at work within what its cache holds.

Once the sessions outgrow a cache, the engine evicts each just before it comes back, and spends its time on prefilling
them again. So here:

- A session whose history is cached goes straight in, and so does a prompt that adds little.
- Any other prompt needs room. It goes in if it would evict no session that is expected back, and waits in line if not.
- Room comes as sessions end or pause for long. If that is too slow, the first in line goes in anyway, and the session
  that has been idle longest loses its place. Such turns get a fixed share of the engine's time, whatever the line's
  length, so throughput holds and nobody starves.
- An engine that has long had nothing to do is not kept waiting. The session it waits for may be waiting for this one.
- The first in line is from the tenant that has the least room for its weight. One far below its share goes straight in.
"""

import bisect
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from runtime.engine.scheduling import Scheduling
from runtime.sessions.cache_model import CacheModel
from runtime.sessions.clock import Clock
from runtime.sessions.pauses import Holds, Pause, Pauses
from runtime.sessions.prefill_speed import PrefillSpeed
from runtime.sessions.prefixes import BLOCK_TOKENS, REPLY_OPENING_TOKENS, PromptChecksums
from runtime.sessions.room_shares import RoomShares
from runtime.telemetry.metrics import SessionCounts
from runtime.tenants.tenant import Tenant

_SHORT_SHARE = 1 / 256
"""Of the cache. A prompt that adds no more never waits."""
_TURNS_SHARE = 1 / 4
"""Of the engine's time, for prefilling sessions that had to wait."""
_LONGEST_IDLE_SECONDS = 10
"""Most tools have returned by then."""
_RECENT_SECONDS = 300
"""A tenant that has sent nothing for longer has left. Most people answer an agent sooner."""
_TICK_SECONDS = 0.1
_RELEARN_SECONDS = 1


@dataclass(slots=True, eq=False)
class Ticket:
    """One prompt, from its arrival until all its replies have ended."""

    tenant: Tenant
    prompt: PromptChecksums
    seen_tokens: int
    """How many of its first tokens any rank has prefilled before."""
    previous: Pause | None
    """The pause that it ends, if it continues a session."""
    is_first_to_continue: bool
    """Or it is a retry, a rewind or a branch, and that pause had ended already."""
    precedence: float
    arrived_at: float
    admitted_at: float | None = None
    expected_cached_tokens: int = 0
    prefill_seconds: float = 0
    is_prefilled: bool = False

    def repeats_previous_prompt(self) -> bool:
        return self.previous is not None and self.seen_tokens >= self.previous.prompt_tokens - REPLY_OPENING_TOKENS


@dataclass(slots=True, eq=False)
class _Waiter:
    ticket: Ticket
    on_wait_over: Callable[[], None]
    deadline: float


class Line:
    def __init__(self, scheduling: Scheduling, longest_wait: float, pauses: Pauses, clock: Clock) -> None:
        """With a `longest_wait` of 0, nobody waits."""
        self.cache = CacheModel(scheduling.cache_tokens)
        self.scheduling = scheduling
        self._longest_wait = longest_wait
        self._pauses = pauses
        self._clock = clock
        self._waiters: list[_Waiter] = []
        self._admitted: set[Ticket] = set()
        self._last_left_at = -math.inf
        self._is_ticking = False
        self._prefilling_turn: Ticket | None = None
        """The first of those that last went in from the line, until it is prefilled."""
        self._next_turn_at = -math.inf
        self._speed = PrefillSpeed(scheduling.batch_tokens)
        self._last_prefill_at = -math.inf
        self._shares = RoomShares(self.cache.capacity)
        self._shares_counted_at = -math.inf
        self._last_admitted_at: OrderedDict[Tenant, float] = OrderedDict()
        """The longest ago comes first."""
        self._holds = Holds()
        self._holds_learned_at = -math.inf

    def __len__(self) -> int:
        return len(self._waiters)

    def running_share(self, tenant: Tenant) -> float:
        """How much of what the tenant has to run may run at once. It is all, unless sessions wait for room."""
        return self._current_shares().running_share(tenant) if self._waiters else 1

    def takes_at_once(self, ticket: Ticket) -> bool:
        cached = self.cache.cached_tokens(ticket.prompt)
        missing = len(ticket.prompt) - cached
        if not self._longest_wait or self._is_short(missing):
            return True
        if ticket.previous and cached > ticket.seen_tokens - BLOCK_TOKENS:
            return True
        if self._is_first(ticket) and (self._has_long_been_idle() or self._has_room_for(missing)):
            return True
        return self._current_shares().is_owed(ticket.tenant, missing)

    def has_spare_room_for(self, tokens: int) -> bool:
        return not self._longest_wait or (not self._waiters and self._has_room_for(tokens))

    def add_to(self, counts: SessionCounts) -> None:
        idle = [tokens for pause, tokens in self.cache.idle_tokens() if self._is_expected_back(pause)]
        counts.at_work += len(self._admitted) + len(idle)
        counts.tokens_at_work += self.cache.running_tokens + sum(idle)
        counts.waiting += len(self._waiters)
        counts.tokens_waiting += sum(self._missing_tokens(waiter.ticket) for waiter in self._waiters)
        counts.capacity += int(self.cache.capacity)

    def _is_first(self, ticket: Ticket) -> bool:
        return all(each.tenant == ticket.tenant and each.precedence < ticket.precedence for each in self._tickets())

    def _tickets(self) -> Iterator[Ticket]:
        return (waiter.ticket for waiter in self._waiters)

    def _first_waiter(self) -> _Waiter:
        firsts = {waiter.ticket.tenant: waiter for waiter in reversed(self._waiters)}
        if len(firsts) == 1:
            return self._waiters[0]
        load = self._current_shares().load
        return min(firsts.values(), key=lambda waiter: (load(waiter.ticket.tenant), waiter.ticket.arrived_at))

    def _current_shares(self) -> RoomShares:
        now = self._clock.time()
        if now - self._shares_counted_at >= _RELEARN_SECONDS:
            self._forget_absent_tenants()
            self._shares, self._shares_counted_at = RoomShares(self.cache.capacity, self._last_admitted_at), now
            for pause, tokens in self.cache.idle_tokens():
                if self._is_expected_back(pause):
                    self._shares.add(pause.tenant, tokens)
            for ticket in self._admitted:
                self._shares.add(ticket.tenant, len(ticket.prompt))
            for ticket in self._tickets():
                self._shares.add(ticket.tenant, 0)
        return self._shares

    def _forget_absent_tenants(self) -> None:
        times = self._last_admitted_at
        while times and next(iter(times.values())) < self._clock.time() - _RECENT_SECONDS:
            times.popitem(last=False)

    def _missing_tokens(self, ticket: Ticket) -> int:
        return len(ticket.prompt) - self.cache.cached_tokens(ticket.prompt)

    def _has_room_for(self, tokens: int) -> bool:
        if not self.cache.fits_beside_running(tokens):
            return False
        return not any(map(self._is_expected_back, self.cache.evicted_by(tokens)))

    def _has_long_been_idle(self) -> bool:
        return not self._admitted and self._clock.time() - self._last_left_at >= _LONGEST_IDLE_SECONDS

    def _is_expected_back(self, pause: Pause) -> bool:
        now = self._clock.time()
        if now - self._holds_learned_at >= _RELEARN_SECONDS:
            self._holds, self._holds_learned_at = self._pauses.best_holds(self._refill_seconds()), now
        return self._holds.cover(pause, now)

    def enter(self, ticket: Ticket, on_wait_over: Callable[[], None]) -> bool:
        """Whether the ticket is admitted at once. If not, it calls back when it is, or has waited as long as it may."""
        if self.takes_at_once(ticket):
            self._admit(ticket)
            return True
        place_in_line = bisect.bisect(self._waiters, -ticket.precedence, key=lambda waiter: -waiter.ticket.precedence)
        ahead = (waiter.ticket for waiter in self._waiters[:place_in_line] if waiter.ticket.tenant == ticket.tenant)
        first_arrived_at = next(ahead, ticket).arrived_at
        # A stream that has waited has sent its status already, so a hopeless wait is better refused before it begins.
        is_hopeless = ticket.arrived_at - first_arrived_at > self._longest_wait * 3 / 4
        deadline = ticket.arrived_at + (0 if is_hopeless else self._longest_wait)
        self._waiters.insert(place_in_line, _Waiter(ticket, on_wait_over, deadline))
        self._keep_ticking()
        return False

    def time_prefill(self, ticket: Ticket, computed_tokens: int, prefilling_since: float) -> None:
        """For a prompt or a slice. The engine prefills in order, so it began when the last one ended, or was sent.

        That may be long after its admission: `prefilling_since` is when the engine last had nothing to prefill.
        """
        assert ticket.admitted_at is not None
        now = self._clock.time()
        seconds = now - max(ticket.admitted_at, prefilling_since, self._last_prefill_at)
        self._last_prefill_at = now
        ticket.prefill_seconds += seconds
        if not self._is_short(computed_tokens):
            self._speed.add(seconds, computed_tokens)

    def note_prefilled(self, ticket: Ticket) -> None:
        ticket.is_prefilled = True
        if ticket is self._prefilling_turn:
            assert ticket.admitted_at is not None
            self._prefilling_turn = None
            self._next_turn_at = max(self._next_turn_at, ticket.admitted_at + ticket.prefill_seconds / _TURNS_SHARE)
            self._advance()

    def leave(self, ticket: Ticket, further_tokens: int, ends_in_call: bool) -> Pause | None:
        if ticket.admitted_at is None:
            self._waiters = [waiter for waiter in self._waiters if waiter.ticket is not ticket]
            return None
        self._admitted.remove(ticket)
        self._last_left_at = self._clock.time()
        if ticket is self._prefilling_turn:
            self._prefilling_turn = None
        pause = self._pauses.begin(ticket.tenant, ticket.prompt, ticket.previous, ends_in_call)
        if not ticket.is_prefilled:
            self.cache.give_up(ticket.prompt, ticket.expected_cached_tokens, pause)
            return pause
        if not self._is_short(len(ticket.prompt)):
            self._pauses.learn_from(pause)
        self.cache.release(ticket.prompt, further_tokens, pause)
        return pause

    def _keep_ticking(self) -> None:
        if self._waiters and not self._is_ticking:
            self._is_ticking = True
            self._clock.call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._is_ticking = False
        self._keep_ticking()
        self._advance()
        now = self._clock.time()
        if overdue := [waiter for waiter in self._waiters if waiter.deadline <= now]:
            self._waiters = [waiter for waiter in self._waiters if waiter.deadline > now]
            for waiter in overdue:
                waiter.on_wait_over()

    def _advance(self) -> None:
        """Those who waited go in one batch at a time, so that others find at most one long prefill before them."""
        if self._prefilling_turn:
            return
        tokens = 0
        while self._waiters and self._is_turn_of((waiter := self._first_waiter()).ticket):
            tokens += self._missing_tokens(waiter.ticket)
            if self._prefilling_turn and tokens > self.scheduling.batch_tokens:
                return
            self._waiters.remove(waiter)
            self._prefilling_turn = self._prefilling_turn or waiter.ticket
            self._admit(waiter.ticket)
            waiter.on_wait_over()

    def _is_turn_of(self, ticket: Ticket) -> bool:
        now = self._clock.time()
        missing = self._missing_tokens(ticket)
        most_patience = self._longest_wait / 4
        patience = min(2 * self._refill_seconds(), most_patience)  # The longest hold that could pay.
        if now < self._next_turn_at or now - ticket.arrived_at < patience:
            return self._has_long_been_idle() or self._has_room_for(missing)
        # Those who pass the line may never leave it enough room. The engine's queue makes room, as nobody passes there.
        is_still_passed = self._last_prefill_at > ticket.arrived_at + most_patience
        return is_still_passed or self.cache.fits_beside_running(missing)

    def _admit(self, ticket: Ticket) -> None:
        self._shares.add(ticket.tenant, self._missing_tokens(ticket))
        self._admitted.add(ticket)
        ticket.admitted_at = self._last_admitted_at[ticket.tenant] = self._clock.time()
        self._last_admitted_at.move_to_end(ticket.tenant)
        self._forget_absent_tenants()
        ticket.expected_cached_tokens = self.cache.cached_tokens(ticket.prompt)
        self.cache.take(ticket.prompt, ticket.previous if ticket.repeats_previous_prompt() else None)

    def _is_short(self, tokens: int) -> bool:
        return tokens <= max(self.cache.capacity * _SHORT_SHARE, 2 * BLOCK_TOKENS)

    def _refill_seconds(self) -> float:
        return self.cache.capacity * self._speed.seconds_per_token()
