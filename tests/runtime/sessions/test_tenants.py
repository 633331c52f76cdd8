"""Tenants' shares of the cache and of the engine, in simulated time."""

import statistics
from dataclasses import replace

import pytest

from runtime.engine.scheduling import Scheduling
from runtime.sessions.dispatch import Dispatcher, Submission
from runtime.sessions.room_shares import RoomShares
from runtime.tenants.tenant import Tenant
from tests.support.simulated_pod import Piece, Pod, SimulatedClock

FLOOD, SMALL, HEAVY = Tenant("flood"), Tenant("small"), Tenant("heavy", weight=3)


class Engine:
    def __init__(self, floods_share=1, device_tokens=10**6, **limits):
        self.clock, self.running = SimulatedClock(), []
        self.dispatcher = Dispatcher(
            Scheduling(device_tokens, **limits), lambda tenant: floods_share if tenant == FLOOD else 1, self.clock
        )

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


@pytest.mark.parametrize("device_tokens", [10**6, 0], ids=["with a prefix cache", "without one"])
def test_the_batch_is_lent_out_and_then_goes_by_weight(device_tokens):
    engine = Engine(device_tokens=device_tokens, most_running=9)
    engine.add(FLOOD, 100, precedence=1000)
    assert engine.count(FLOOD) == 8
    engine.add(HEAVY, 100)
    for _ in range(30):
        engine.end_oldest()
    assert (engine.count(FLOOD), engine.count(HEAVY)) == (2, 6)


def test_a_flood_that_fills_the_batch_keeps_no_newcomer_waiting():
    engine = Engine(most_running=8)
    engine.add(FLOOD, 8, precedence=1000)
    assert engine.add(SMALL) in engine.running


def test_a_tenant_whose_settings_change_is_still_one_tenant():
    engine = Engine(most_running=9)
    engine.add(FLOOD, 100)
    engine.add(HEAVY, 100)
    engine.add(replace(HEAVY, weight=1, label="new"), 100)
    for _ in range(30):
        engine.end_oldest()
    assert (engine.count(FLOOD), engine.count(HEAVY)) == (4, 4)
    shares = RoomShares(1000)
    shares.add(HEAVY, 1000)
    assert not shares.is_owed(replace(HEAVY, max_priority=0), 10)


def test_limits_that_are_learned_after_the_first_scrape_hold():
    pod = Pod(cache_tokens=0, is_shared=True)
    pod.placement.count_sessions()
    pod.scheduling = Scheduling(most_running=1)
    assert [pod.send([Piece(10)]).submission.state for _ in range(2)] == ["prefilling", "waiting"]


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


def test_a_tenant_that_overloads_the_rank_runs_its_share_and_gives_way_but_not_for_long():
    engine = Engine(floods_share=1 / 2)
    engine.add(FLOOD, 8)
    engine.add(SMALL)
    engine.add(FLOOD, 8)
    engine.clock.run_for(5)
    assert engine.count(FLOOD) == 4
    engine.clock.run_for(15)
    assert engine.count(FLOOD) == 8
    engine.add(HEAVY, 50)
    assert engine.count(HEAVY) == 50


@pytest.mark.parametrize(
    ("used", "shares"),
    [
        ({FLOOD: 900, SMALL: 100}, [1 / 2, 1]),
        ({HEAVY: 900, SMALL: 100}, [3 / 4, 1]),
        ({HEAVY: 750, SMALL: 250}, [1, 1]),
        ({FLOOD: 900, SMALL: 0}, [1, 1]),
        ({FLOOD: 900, SMALL: 90, HEAVY: 3}, [1 / 2, 1, 1]),
    ],
)
def test_only_a_tenant_with_far_more_of_the_cache_is_held_back_and_by_half_at_most(used, shares):
    room = RoomShares(1000)
    for tenant, tokens in used.items():
        room.add(tenant, tokens)
    assert list(map(room.running_share, used)) == shares


def test_a_flood_is_held_back_while_another_tenant_pauses_and_not_once_it_has_left():
    pod = Pod(cache_tokens=100_000, is_shared=True)
    line = pod.send([Piece(10)], tenant=SMALL).place.rank.line
    pod.clock.run_for(200)
    for _ in range(3):
        pod.send([Piece(60_000)], output=50_000, tenant=FLOOD)
    pod.clock.run_for(2)
    assert len(line) and line.running_share(FLOOD) == 1 / 2
    pod.clock.run_for(100)
    assert len(line) and line.running_share(FLOOD) == 1


def test_the_time_that_a_turn_is_held_back_does_not_count_as_its_prefill():
    pod = Pod(cache_tokens=100_000, is_shared=True)
    pod.scheduling = Scheduling(100_000, most_running=1)
    pod.send([Piece(10)], output=5000, tenant=SMALL)
    held = pod.send([Piece(20_000)], tenant=FLOOD)
    pod.clock.run_for(60)
    assert held.ended_at > 15 and held.place.rank.line._refill_seconds() < 5


def test_a_tenants_priority_is_capped():
    pod = Pod(is_shared=True)
    calls = [pod.send([Piece(10)], priority=1000, tenant=tenant) for tenant in (FLOOD, Tenant("a", max_priority=3))]
    assert [call.place.ticket.precedence for call in calls] == [1000, 3]


@pytest.mark.slow
def test_a_small_team_never_waits_for_room_and_is_far_quicker_than_the_large_one():
    pod = Pod(is_shared=True)
    pod.add_users(4, "small", SMALL)
    pod.add_users(96, "flood", FLOOD)
    pod.figures(600)
    ended = [call for call in pod.calls if call.ended_at and call.sent_at > 400 and not call.refusal]
    small, flood = ([call for call in ended if call.submission.tenant == tenant] for tenant in (SMALL, FLOOD))
    assert {call.wait for call in small} == {0} and max(call.wait for call in flood) > 100
    medians = [statistics.median(call.ended_at - call.sent_at for call in calls) for calls in (small, flood)]
    assert medians[0] < 0.4 * medians[1]


@pytest.mark.slow
def test_two_large_teams_share_the_cache_by_weight():
    pod = Pod(is_shared=True)
    pod.add_users(60, "heavy", HEAVY)
    pod.add_users(60, "flood", FLOOD)
    steps, *_ = pod.figures(600)
    served = [call.submission.tenant for call in pod.calls if call.ended_at and call.ended_at > 480 and call.decoded]
    assert steps > 55 and served.count(HEAVY) > 1.5 * served.count(FLOOD) > 0
