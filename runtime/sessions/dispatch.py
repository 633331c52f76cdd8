"""Shares one rank's batch and prefill between tenants.

The engine serves in order, so a flood in its queue would stand before everyone. On a server with several tenants its
queue is therefore kept short, and choices wait here instead. The next to go is that of the tenant which has the fewest
running for its weight. A client's `priority` orders only its own tenant's. A choice is never stopped once it runs, so
the batch's last place is kept for a tenant that runs nothing.

The more choices run, the slower each is. So a tenant that overloads the rank beside a far smaller one:

- runs only a share of its choices at once. That holds while the smaller one's tools run too, since a batch can't be
  made small at the moment when it comes back.
- starts nothing new while the smaller one's choices run. That is limited to a part of the time, or one long reply
  would idle the whole engine.

Its long prompts come in slices, as `slices.py` explains. A slice doesn't join the batch, so only the second rule holds
it back.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from runtime.engine.scheduling import Scheduling
from runtime.sessions.clock import Clock
from runtime.sessions.room_shares import FAR_MORE
from runtime.tenants.tenant import Tenant

_GIVING_WAY_SHARE = 1 / 3
_LONGEST_GIVING_WAY_SECONDS = 10
_TICK_SECONDS = 0.1


@dataclass(slots=True, eq=False)
class Submission:
    """One choice, from its admission until it ends, or one slice of a prompt."""

    tenant: Tenant
    prefill_tokens: int
    submit: Callable[[], None] | None
    """None once it has been submitted, or has left."""
    is_slice: bool = False
    state: Literal["new", "waiting", "prefilling", "decoding", "gone"] = "new"


@dataclass(slots=True, eq=False)
class _Backlog:
    """One tenant's choices that run or wait."""

    tenant: Tenant
    """With the settings of its latest request."""
    running: int = 0
    waiting: int = 0
    heap: list[tuple[float, int, Submission]] = field(default_factory=list)
    """Those that wait, and some that have left."""

    @property
    def load(self) -> float:
        return self.running / self.tenant.weight

    @property
    def demand(self) -> float:
        return (self.running + self.waiting) / self.tenant.weight

    def first_waiting(self) -> Submission:
        while self.heap[0][-1].state != "waiting":
            heapq.heappop(self.heap)
        return self.heap[0][-1]


class Dispatcher:
    def __init__(self, scheduling: Scheduling, running_share: Callable[[Tenant], float], clock: Clock) -> None:
        """`running_share` is below 1 for a tenant that overloads the rank."""
        self.prefilling_since = -math.inf
        """When the engine last had nothing to prefill."""
        self._scheduling = scheduling
        self._running_share = running_share
        self._clock = clock
        self._backlogs: dict[Tenant, _Backlog] = {}
        self._arrivals = itertools.count()
        self._running = self._waiting = self._tokens_to_prefill = 0
        self._seconds_to_give: float = _LONGEST_GIVING_WAY_SECONDS
        self._gave_way_at = clock.time()
        self._is_giving_way = False

    def add(self, submission: Submission, precedence: float) -> None:
        submission.state = "waiting"
        backlog = self._backlogs.setdefault(submission.tenant, _Backlog(submission.tenant))
        backlog.tenant = submission.tenant
        backlog.waiting += 1
        self._waiting += 1
        heapq.heappush(backlog.heap, (-precedence, next(self._arrivals), submission))
        self._advance()

    def note_prefill(self, submission: Submission) -> None:
        if submission.state == "prefilling":
            submission.state = "decoding"
            self._tokens_to_prefill -= submission.prefill_tokens
            self._advance()

    def remove(self, submission: Submission) -> None:
        """Others go in its place only afterwards, since the rest of its request's choices may be about to leave too."""
        if submission.state in ("new", "gone"):
            return
        backlog = self._backlogs[submission.tenant]
        if submission.state == "prefilling":
            self._tokens_to_prefill -= submission.prefill_tokens
        if submission.state == "waiting":
            backlog.waiting -= 1
            self._waiting -= 1
        else:
            backlog.running -= 1
            self._running -= 1
        submission.state, submission.submit = "gone", None
        if not (backlog.running or backlog.waiting):
            del self._backlogs[submission.tenant]
        if self._waiting:
            self._clock.call_later(0, self._advance)

    def _advance(self) -> None:
        while self._waiting and self._engine_has_room():
            backlogs = [backlog for backlog in self._backlogs.values() if backlog.waiting]
            backlogs.sort(key=lambda backlog: (backlog.load, backlog.heap[0][1]))
            backlog = next(filter(self._may_start_one, backlogs), None)
            if backlog is None:
                return
            self._start_one(backlog)

    def _start_one(self, backlog: _Backlog) -> None:
        submission = backlog.first_waiting()
        heapq.heappop(backlog.heap)
        submit = submission.submit
        assert submit
        submission.state, submission.submit = "prefilling", None
        backlog.waiting -= 1
        backlog.running += 1
        self._waiting -= 1
        self._running += 1
        if not self._tokens_to_prefill:
            self.prefilling_since = self._clock.time()
        self._tokens_to_prefill += submission.prefill_tokens
        submit()

    def _engine_has_room(self) -> bool:
        scheduling = self._scheduling
        if not scheduling.device_tokens and scheduling.most_running == math.inf:
            return True  # It may be a router, with any number of engines behind it.
        return self._running < scheduling.most_running and self._tokens_to_prefill < 2 * scheduling.batch_tokens

    def _may_start_one(self, backlog: _Backlog) -> bool:
        if backlog.running and self._running + 1 == self._scheduling.most_running:
            return False
        if backlog.first_waiting().is_slice:
            return not self._gives_way(backlog)
        if not backlog.running:
            return True
        share = self._running_share(backlog.tenant)
        if share == 1:
            return True
        return backlog.running < share * (backlog.running + backlog.waiting) and not self._gives_way(backlog)

    def _gives_way(self, backlog: _Backlog) -> bool:
        others = (other for other in self._backlogs.values() if other is not backlog and other.running)
        if not any(FAR_MORE * other.demand <= backlog.demand for other in others):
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
