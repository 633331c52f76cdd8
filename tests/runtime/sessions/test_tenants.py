"""Tenants' shares of the cache and of the engine, in simulated time."""

import statistics

import pytest

from runtime.engine.scheduling import Scheduling
from runtime.sessions.dispatch import Dispatcher, Submission
from runtime.tenants.tenant import Tenant
from tests.support.simulated_pod import Piece, Pod, SimulatedClock

FLOOD, SMALL, HEAVY = Tenant("flood"), Tenant("small"), Tenant("heavy", weight=3)


class Engine:
    def __init__(self, is_overloaded=False, **limits):
        self.clock, self.running = SimulatedClock(), []
        self.dispatcher = Dispatcher(Scheduling(10**6, **limits), lambda: is_overloaded, self.clock)

    def add(self, tenant, count=1, prefill_tokens=0, precedence=0):
        for _ in range(count):
            submission = Submission(tenant, prefill_tokens, None)
            submission.submit = lambda submission=submission: self.running.append(submission)
            self.dispatcher.add(submission, precedence)
        return submission

    def end_oldest(self):
        self.dispatcher.remove(self.running.pop(0))
        self.clock.run_for(0)

    def count(self, tenant):
        return sum(submission.tenant == tenant for submission in self.running)


def test_the_batch_is_lent_out_and_then_goes_by_weight():
    engine = Engine(most_running=8)
    engine.add(FLOOD, 100, precedence=1000)
    assert engine.count(FLOOD) == 8
    engine.add(HEAVY, 100)
    for _ in range(30):
        engine.end_oldest()
    assert (engine.count(FLOOD), engine.count(HEAVY)) == (2, 6)


def test_a_flood_of_prompts_puts_two_batches_at_most_before_another_tenants():
    engine = Engine(batch_tokens=1000)
    engine.add(FLOOD, 100, prefill_tokens=500)
    small = engine.add(SMALL, prefill_tokens=500)
    engine.dispatcher.note_prefill(engine.running[0])
    assert engine.running[4:] == [small]


def test_priority_orders_a_tenants_own_choices_and_one_that_left_is_not_sent():
    engine = Engine(most_running=1)
    _, low, high, gone = (engine.add(FLOOD, precedence=precedence) for precedence in (0, 0, 5, 9))
    engine.dispatcher.remove(gone)
    for expected in high, low:
        engine.end_oldest()
        assert engine.running == [expected]


@pytest.mark.parametrize(("is_overloaded", "waits"), [(True, True), (False, False)])
def test_a_tenant_that_runs_far_more_gives_way_only_under_overload_and_not_for_long(is_overloaded, waits):
    engine = Engine(is_overloaded)
    engine.add(FLOOD, 8)
    engine.add(SMALL)
    later = engine.add(FLOOD)
    engine.clock.run_for(5)
    assert (later not in engine.running) == waits
    engine.clock.run_for(15)
    assert later in engine.running


def test_a_tenants_priority_is_capped():
    pod = Pod(is_shared=True)
    calls = [pod.send([Piece(10)], priority=1000, tenant=tenant) for tenant in (FLOOD, Tenant("a", max_priority=3))]
    assert [call.place.ticket.precedence for call in calls] == [1000, 3]


@pytest.mark.slow
def test_a_small_team_never_waits_for_room_and_is_quicker_than_the_large_one():
    pod = Pod(is_shared=True)
    pod.add_users(4, "small", SMALL)
    pod.add_users(96, "flood", FLOOD)
    pod.figures(600)
    ended = [call for call in pod.calls if call.ended_at and call.sent_at > 400 and not call.refusal]
    small, flood = ([call for call in ended if call.submission.tenant == tenant] for tenant in (SMALL, FLOOD))
    assert {call.wait for call in small} == {0} and max(call.wait for call in flood) > 100
    medians = [statistics.median(call.ended_at - call.sent_at for call in calls) for calls in (small, flood)]
    assert medians[0] < 0.7 * medians[1]


@pytest.mark.slow
def test_two_large_teams_share_the_cache_by_weight():
    pod = Pod(is_shared=True)
    pod.add_users(60, "heavy", HEAVY)
    pod.add_users(60, "flood", FLOOD)
    steps, *_ = pod.figures(600)
    served = [call.submission.tenant for call in pod.calls if call.ended_at and call.ended_at > 480 and call.decoded]
    assert steps > 55 and served.count(HEAVY) > 1.5 * served.count(FLOOD) > 0
