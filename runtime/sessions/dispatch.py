"""Shares one rank's batch and prefill between tenants.

The engine serves in order, so a flood in its queue would stand before everyone. On a server with several tenants its
queue is therefore kept short, and choices wait here instead. The next to go is that of the tenant which has the fewest
running for its weight. A client's `priority` orders only its own tenant's.

The more choices run, the slower each is. So when the rank is overloaded, a tenant that runs far more than another also
starts nothing new while that other's choices run. That is limited to a part of the time, or one long reply would idle
the whole engine.
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from runtime.engine.scheduling import Scheduling
from runtime.sessions.clock import Clock
from runtime.tenants.tenant import Tenant

_FAR_MORE = 2
"""Times as many running choices, for its weight."""
_GIVING_WAY_SHARE = 1 / 3
_LONGEST_GIVING_WAY_SECONDS = 10
_TICK_SECONDS = 0.1


@dataclass(slots=True, eq=False)
class Submission:
    """One choice, from its admission until it ends."""

    tenant: Tenant
    prefill_tokens: int
    submit: Callable[[], None] | None
    """None once it has been submitted, or has left."""
    state: Literal["waiting", "prefilling", "decoding", "gone"] = "waiting"


class Dispatcher:
    def __init__(self, scheduling: Scheduling, is_overloaded: Callable[[], bool], clock: Clock) -> None:
        self._scheduling = scheduling
        self._is_overloaded = is_overloaded
        self._clock = clock
        self._waiting: dict[Tenant, list[tuple[float, int, Submission]]] = {}
        """A heap for each tenant."""
        self._arrivals = itertools.count()
        self._running = Counter[Tenant]()
        self._tokens_to_prefill = 0
        self._seconds_to_give: float = _LONGEST_GIVING_WAY_SECONDS
        self._gave_way_at = clock.time()
        self._is_giving_way = False

    def add(self, submission: Submission, precedence: float) -> None:
        queue = self._waiting.setdefault(submission.tenant, [])
        heapq.heappush(queue, (-precedence, next(self._arrivals), submission))
        self._advance()

    def note_prefill(self, submission: Submission) -> None:
        if submission.state == "prefilling":
            submission.state = "decoding"
            self._tokens_to_prefill -= submission.prefill_tokens
            self._advance()

    def remove(self, submission: Submission) -> None:
        """Others go in its place only afterwards, since the rest of its request's choices may be about to leave too."""
        if submission.state == "prefilling":
            self._tokens_to_prefill -= submission.prefill_tokens
        if submission.state in ("prefilling", "decoding"):
            self._running -= Counter([submission.tenant])
        submission.state, submission.submit = "gone", None
        if self._waiting:
            self._clock.call_later(0, self._advance)

    def _advance(self) -> None:
        while self._waiting and self._engine_has_room():
            tenant = min(self._waiting, key=lambda tenant: (self._load(tenant), self._waiting[tenant][0][1]))
            if self._gives_way(tenant):
                return
            queue = self._waiting[tenant]
            *_, submission = heapq.heappop(queue)
            if not queue:
                del self._waiting[tenant]
            if submit := submission.submit:
                submission.state, submission.submit = "prefilling", None
                self._running[tenant] += 1
                self._tokens_to_prefill += submission.prefill_tokens
                submit()

    def _engine_has_room(self) -> bool:
        scheduling = self._scheduling
        if not scheduling.device_tokens:  # It may be a router, with any number of engines behind it.
            return True
        return self._running.total() < scheduling.most_running and self._tokens_to_prefill < 2 * scheduling.batch_tokens

    def _load(self, tenant: Tenant) -> float:
        return self._running[tenant] / tenant.weight

    def _gives_way(self, tenant: Tenant) -> bool:
        least_load = min(map(self._load, self._running), default=0)
        if not least_load or self._load(tenant) < _FAR_MORE * least_load or not self._is_overloaded():
            return False
        if not self._is_giving_way:
            now = self._clock.time()
            earned = (now - self._gave_way_at) * _GIVING_WAY_SHARE
            self._seconds_to_give = min(self._seconds_to_give + earned, _LONGEST_GIVING_WAY_SECONDS)
            self._gave_way_at = now
            if self._seconds_to_give >= _TICK_SECONDS:
                self._seconds_to_give -= _TICK_SECONDS
                self._is_giving_way = True
                self._clock.call_later(_TICK_SECONDS, self._stop_giving_way)
        return self._is_giving_way

    def _stop_giving_way(self) -> None:
        self._is_giving_way = False
        self._advance()
