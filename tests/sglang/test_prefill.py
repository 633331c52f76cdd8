"""gpt-oss's sliding-window cache, on the real scheduler."""

import random

import pytest

from tests.support.agents import Agent, numbers

pytestmark = pytest.mark.sglang
CAUSES = "evicted", "other_rank", "history_changed"
SLACK = 8
"""A prompt may go back to the window at the end of a message, which is a header short of where it branches."""


def test_later_turns_and_later_users_prefill_only_what_is_new(embedded, replay):
    system_prompt = numbers(random.Random(1), 2000)
    first, second = (Agent(embedded.http, replay, system_prompt, seed) for seed in range(2))
    again = {cause: embedded.metric("descant_prefilled_again_tokens_total", cause=cause) for cause in CAUSES}
    first.turn(calls=0)
    for _ in range(3):
        second.turn(calls=2, result_tokens=400)
    least = second.least(known=first.prompt(first.requests[0][0]))
    assert all(computed <= fewest + SLACK for computed, fewest in zip(second.computed(), least, strict=True)), least
    grown = {
        cause: embedded.metric("descant_prefilled_again_tokens_total", cause=cause) - again[cause] for cause in CAUSES
    }
    # Twice, two results and an answer came after reasoning that was then dropped.
    assert grown["evicted"] == grown["other_rank"] == 0 and 1800 < grown["history_changed"] < 2100
