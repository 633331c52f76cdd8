"""The waiting line, in simulated time."""

import dataclasses

import pytest

from runtime.engine.base import Prefill
from runtime.engine.scheduling import Scheduling
from tests.support.paper_gpu import GPT_OSS_120B
from tests.support.simulated_pod import Piece, Pod

SLOW_GPU = dataclasses.replace(GPT_OSS_120B, matmul_seconds=200e-6)
"""It prefills a session of 50,000 tokens in 10 s."""


class Session:
    """Comes back so many seconds after each reply, until it is told to stop."""

    def __init__(self, pod, tokens=50_000, pause=5, ends_in_call=True, system=(), **options):
        self.pod, self.pause, self.options = pod, pause, options | {"ends_in_call": ends_in_call}
        self.pieces, self.calls, self.goes_on = [*system, Piece(tokens)], [], True
        self._send(0)

    def _send(self, history_tokens):
        if self.goes_on:
            call = self.pod.send(self.pieces, history_tokens=history_tokens, on_end=self._on_end, **self.options)
            self.calls.append(call)

    def _on_end(self, call):
        self.goes_on &= not call.refusal
        self.pieces += [call.reply, Piece(20)]
        self.pod.clock.call_later(self.pause, lambda: self._send(call.prompt_tokens))


def full_pod(**options):
    """Four sessions are at work, and a fifth doesn't fit."""
    pod = Pod(240_000, gpu=SLOW_GPU, **options)
    sessions = [Session(pod) for _ in range(4)]
    pod.clock.run_for(90)
    return pod, sessions


def counts(pod):
    return pod.placement.count_sessions()


def test_below_the_size_of_the_cache_nobody_waits():
    pod = Pod()
    pod.add_users(16)
    pod.figures(900)
    assert len(pod.calls) > 400
    assert {call.wait for call in pod.calls} == {0}


@pytest.mark.slow
def test_past_it_throughput_holds_and_nobody_starves():
    def figures(users, **options):
        pod = Pod(850_000, **options)
        pod.add_users(users)
        figures = pod.figures(900)
        assert not any(call.refusal for call in pod.calls)
        return figures

    at_size, *_ = figures(22)
    steps, median, longest = figures(66)
    without_line, *_ = figures(66, longest_wait=0)
    assert steps > max(at_size, 1.5 * without_line)
    assert median < 10 and longest < 400


def test_a_newcomer_waits_and_those_at_work_keep_their_cache():
    pod, sessions = full_pod()
    newcomer = pod.send([Piece(50_000)])
    pod.clock.run_for(30)
    assert newcomer.admitted_at is None
    assert (counts(pod).at_work, counts(pod).waiting) == (4, 1)
    assert counts(pod).tokens_waiting == 50_000
    assert all(call.wait == 0 and call.computed < 200 for session in sessions for call in session.calls[1:])


def test_a_session_that_never_returns_gives_up_its_room():
    pod, sessions = full_pod()
    newcomer = pod.send([Piece(50_000)])
    sessions[0].goes_on = False
    pod.clock.run_for(60)
    assert 0 < newcomer.wait < 30
    assert all(call.computed < 200 for session in sessions[1:] for call in session.calls[1:])


def test_sessions_that_never_pause_for_long_take_turns():
    pod, sessions = full_pod()
    sessions += [Session(pod) for _ in range(4)]
    pod.clock.run_for(900)
    assert not any(call.refusal for call in pod.calls)
    assert all(session.calls[-1].sent_at > 600 for session in sessions)
    assert sum(call.computed for call in pod.calls) * SLOW_GPU.matmul_seconds < 900 / 2


def test_a_prompt_gets_its_turn_though_those_at_work_never_leave_it_room():
    pod = Pod(240_000, gpu=SLOW_GPU)
    for _ in range(4):
        Session(pod, pause=0)
    pod.clock.run_for(60)
    large = pod.send([Piece(100_000)])
    pod.clock.run_for(200)
    assert large.decoded


def test_rollouts_of_one_prompt_take_no_more_turns_than_one_would():
    def prompts_served(rollouts):
        pod, _ = full_pod()
        prompts = [Piece(50_000) for _ in range(12)]
        calls = [pod.send([prompt]) for prompt in prompts for _ in range(rollouts)]
        pod.clock.run_for(130)
        return len({call.pieces[0] for call in calls if call.admitted_at})

    assert 0 < prompts_served(4) <= prompts_served(1)


def test_an_idle_engine_does_not_wait_long_for_a_session_that_waits_for_its_sub_agent():
    pod = Pod(80_000, gpu=SLOW_GPU)
    parent = Session(pod, pause=25)
    pod.clock.run_for(200)
    while parent.calls[-1].ended_at is None or parent.calls[-1].sent_at < 200:
        pod.clock.run_for(0.1)
    parent.goes_on = False
    sub_agent = pod.send([Piece(50_000)])
    pod.clock.run_for(60)
    assert 0 < sub_agent.wait < 11


def prefill_in_batches(pod, calls):
    """Stands in for the engine, which here takes 0.2 s for up to eight prompts. Returns how many batches that took."""
    batches = 0
    while left := [call for call in calls if call.ended_at is None]:
        batch = [call for call in left if call.admitted_at is not None][:8]
        pod.clock.run_for(0.2)
        for call in batch:
            pod.placement.note_prefill(call.place, Prefill(call.prompt_tokens, 0))
            pod.end(call)
        batches += 1
    return batches


def test_small_prompts_leave_the_line_in_whole_batches():
    pod = Pod(50_000)
    pod.ranks[0].submit = lambda call: None
    calls = [pod.send([Piece(1000)], ends_in_call=False) for _ in range(400)]
    assert counts(pod).waiting > 300
    assert prefill_in_batches(pod, calls) < 1.1 * 400 / 8


def test_prompts_that_are_prefilled_together_do_not_make_the_cache_seem_cheap_to_refill():
    pod = Pod(240_000)
    session = Session(pod, pause=2)
    pod.clock.run_for(60)
    session.goes_on = False
    pod.ranks[0].submit = lambda call: None
    prefill_in_batches(pod, [pod.send([Piece(1000)], ends_in_call=False) for _ in range(16)])
    del pod.ranks[0].submit
    Session(pod, 500, pause=60)
    pod.clock.run_for(1.5)
    assert counts(pod).at_work == 1


def test_a_short_request_passes_the_line():
    pod, _ = full_pod()
    waiting = [pod.send([Piece(50_000)]) for _ in range(5)]
    short = pod.send([Piece(500)])
    pod.clock.run_for(5)
    assert short.wait == 0 and short.ended_at and not any(call.admitted_at for call in waiting)


def test_a_sub_agent_that_branches_off_a_session_at_work_goes_straight_in():
    pod, sessions = full_pod()
    pod.send([Piece(50_000)])
    parent = sessions[0].calls[-2]
    branches = [pod.send([*parent.pieces, Piece(5000)], history_tokens=parent.prompt_tokens) for _ in range(3)]
    assert [branch.wait for branch in branches] == [0, 0, 0]


def test_a_new_turn_that_drops_the_last_ones_reasoning_is_still_at_work():
    pod, sessions = full_pod()
    pod.send([Piece(50_000)])
    session = sessions[0]
    session.options["ends_in_call"] = False
    pod.clock.run_for(8)
    session.goes_on = False
    pod.clock.run_for(3)
    next_turn = pod.send([session.pieces[0], Piece(9000)], history_tokens=58_000)
    assert next_turn.place.ticket.previous is session.calls[-1].place.pause
    assert next_turn.wait == 0


def test_what_branches_and_compactions_leave_behind_takes_no_room():
    pod = Pod(240_000, gpu=SLOW_GPU)
    session = Session(pod)
    for _ in range(12):
        pod.clock.run_for(60)
        session.pieces = [Piece(50_000)]
    assert {call.wait for call in pod.calls} == {0}
    assert counts(pod).at_work == 1 and counts(pod).tokens_at_work < 55_000


def test_a_shared_system_prompt_counts_once():
    pod = Pod(240_000, gpu=SLOW_GPU)
    system = Piece(100_000)
    for _ in range(10):
        Session(pod, 5000, system=[system])
    pod.clock.run_for(90)
    assert {call.wait for call in pod.calls} == {0}
    assert counts(pod).at_work == 10 and 150_000 < counts(pod).tokens_at_work < 170_000


def test_requests_that_never_come_back_are_not_waited_for():
    pod = Pod(240_000, gpu=SLOW_GPU)
    for _ in range(20):
        pod.send([Piece(50_000)], ends_in_call=False)
        pod.clock.run_for(12)
    assert {call.wait for call in pod.calls} == {0}


@pytest.mark.parametrize(("pause", "is_kept"), [(5, True), (40, True), (200, False)])
def test_the_hold_follows_the_pauses_as_far_as_it_pays(pause, is_kept):
    pod = Pod(240_000, gpu=SLOW_GPU)
    session = Session(pod, pause=pause)
    pod.clock.run_for(1000)
    session.goes_on = False
    pod.clock.run_for(2)
    while pod.clock.time() < session.calls[-1].ended_at + pause * 0.9:
        pod.clock.run_for(0.1)
    assert counts(pod).at_work == is_kept
    pod.clock.run_for(pause)
    assert counts(pod).at_work == 0


def test_a_prompt_that_leaves_the_line_is_never_admitted():
    pod, sessions = full_pod()
    gone, next_in_line = pod.send([Piece(50_000)]), pod.send([Piece(50_000)])
    pod.end(gone)
    sessions[0].goes_on = False
    pod.clock.run_for(60)
    assert gone.admitted_at is None and next_in_line.admitted_at


def test_prompts_that_are_given_up_before_their_prefill_evict_nothing():
    pod, _ = full_pod()
    pod.ranks[0].submit = lambda call: None
    for _ in range(500):
        pod.end(pod.send([Piece(900)]))
    assert counts(pod).at_work == 4 and counts(pod).tokens_at_work > 200_000


def test_past_the_bound_a_wait_is_refused_and_a_hopeless_one_at_once():
    pod, _ = full_pod(longest_wait=100)
    crowd = [pod.send([Piece(50_000)]) for _ in range(40)]
    pod.clock.run_for(80)
    late = pod.send([Piece(50_000)])
    pod.clock.run_for(21)
    assert late.ended_at - late.sent_at < 1 and (late.refusal.status, late.refusal.retry_after) == (429, 30)
    assert crowd[0].admitted_at and crowd[-1].refusal
    assert all(call.admitted_at or call.refusal for call in crowd)


def test_a_drain_holds_no_room_for_idle_sessions():
    pod, _ = full_pod()
    newcomer = pod.send([Piece(50_000)])
    pod.placement.stop_holding()
    pod.clock.run_for(3)
    assert newcomer.admitted_at


def test_a_prompt_whose_turn_comes_while_the_engine_is_down_is_told_so():
    pod, _ = full_pod()
    newcomer = pod.send([Piece(50_000)])
    pod.ready = False
    pod.clock.run_for(200)
    assert newcomer.refusal.status == 503


@pytest.mark.parametrize(("sign", "order"), [(0, [1, None, 5]), (1, [5, 1, None]), (-1, [1, 5, None])])
def test_the_line_is_in_the_order_of_the_engines_priorities(sign, order):
    pod, _ = full_pod()
    pod.scheduling = Scheduling(240_000, priority_sign=sign)
    calls = {priority: pod.send([Piece(50_000)], priority=priority) for priority in (1, None, 5)}
    pod.clock.run_for(400)
    assert sorted(calls, key=lambda priority: calls[priority].admitted_at) == order


def test_a_prompt_that_would_wait_goes_to_a_rank_with_room():
    pod = Pod(240_000, dp_ranks=2, gpu=SLOW_GPU)
    Session(pod, 220_000)
    small = [Session(pod, 1000, pause=0) for _ in range(3)]
    for session in small:
        session.goes_on = session.calls[0].place.rank.number == 1
    pod.clock.run_for(200)
    newcomer = pod.send([Piece(50_000)])
    assert (newcomer.place.rank.number, newcomer.wait) == (1, 0)


@pytest.mark.parametrize("real_share", [0.5, 2])
def test_the_capacity_is_corrected_by_what_the_engine_reports(real_share):
    pod = Pod(400_000)
    pod.ranks[0].capacity = 400_000 * real_share
    pod.add_users(24)
    pod.figures(900)
    assert counts(pod).capacity == pytest.approx(400_000 * real_share, rel=0.25)


def test_rewinds_that_miss_say_nothing_of_the_capacity():
    pod, sessions = full_pod()
    pod.ranks[0].submit = lambda call: None
    for earlier in sessions[0].calls[:5]:
        rewind = pod.send([*earlier.pieces, Piece(20)], history_tokens=earlier.prompt_tokens)
        pod.placement.note_prefill(rewind.place, Prefill(rewind.prompt_tokens, 0))
        pod.end(rewind)
    assert counts(pod).capacity == 240_000


def test_an_engine_that_lost_its_cache_unannounced_is_not_taken_for_a_small_one():
    pod = Pod()
    pod.add_users(24)
    pod.clock.run_for(600)
    pod.ranks[0].flush()
    pod.clock.run_for(300)
    assert counts(pod).capacity > 0.6 * pod.scheduling.cache_tokens
    assert max(call.wait for call in pod.calls if call.admitted_at) < 10


def test_nobody_waits_for_an_engine_whose_cache_is_unknown():
    pod, _ = full_pod()
    pod.scheduling = Scheduling()
    assert {pod.send([Piece(50_000)]).wait for _ in range(10)} == {0}
