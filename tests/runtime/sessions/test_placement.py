import random
from collections import Counter
from types import SimpleNamespace

import pytest

from parsers.tokens.vocabulary import token_ids
from runtime.engine.base import EngineRequest, Prefill
from runtime.engine.parameters import SamplingParameters
from runtime.engine.scheduling import Scheduling
from runtime.sessions import prefixes
from runtime.sessions.placement import Placement
from runtime.sessions.prefixes import BLOCK_TOKENS, PromptChecksums, SeenPrefixes
from runtime.telemetry.metrics import Metrics
from runtime.tenants.tenant import Tenant
from tests.support.simulated_pod import SimulatedClock


def tokens(seed, count):
    return random.Random(seed).choices(range(200_000), k=count)


SYSTEM = tokens("system", 4000)


class Ranks:
    def __init__(self, count=2):
        metrics, engine = Metrics(), SimpleNamespace(dp_ranks=count, scheduling=Scheduling(10**6))
        self.again = metrics.prefilled_again = Counter()
        self.placement = Placement(engine, metrics, SimulatedClock(), longest_wait=60, is_shared=False)

    def send(self, prompt, history=0, cached=None, salt=None):
        request = EngineRequest(token_ids(prompt), SamplingParameters(), cache_salt=salt)
        place = self.placement.place(Tenant(), request, history)
        self.placement.enter(place, lambda: None, pytest.fail)
        self.placement.note_prefill(place, Prefill(len(prompt), len(prompt) if cached is None else cached))
        self.placement.leave(place, output_tokens=0, ends_in_call=True)
        return place


@pytest.mark.parametrize("question_tokens", [10, 500])
def test_sessions_with_one_system_prompt_are_spread_and_then_stay(question_tokens):
    ranks = Ranks(4)
    sessions = [SYSTEM + tokens(number, question_tokens) for number in range(12)]
    homes = [ranks.send(prompt).dp_rank for prompt in sessions]
    assert Counter(homes) == dict.fromkeys(range(4), 3)
    for number in random.Random(0).choices(range(12), k=100):
        history = len(sessions[number])
        sessions[number] += tokens(history, 300)
        assert ranks.send(sessions[number], history).dp_rank == homes[number]


def test_a_session_moves_only_when_its_rank_is_far_busier_and_then_stays_there():
    ranks = Ranks()
    home = ranks.send(SYSTEM).rank
    home.running = 8
    assert ranks.send(SYSTEM + tokens(1, 300), history=4000).rank is home
    home.running = 9
    moved = ranks.send(SYSTEM + tokens(1, 600), history=4300, cached=0)
    assert moved.rank is not home and ranks.again == {"other_rank": 4300}
    home.running = 0
    assert ranks.send(SYSTEM + tokens(1, 900), history=4600).rank is moved.rank


def test_a_bare_prompt_follows_its_prefix_if_that_is_most_of_it():
    ranks = Ranks()
    home = ranks.send(SYSTEM, history=None).rank
    assert ranks.send(SYSTEM + tokens(1, 100), history=None).rank is home
    assert ranks.send(SYSTEM + tokens(2, 9000), history=None).rank is not home


def test_one_rank_is_left_to_the_engine():
    assert Ranks(1).send(SYSTEM).dp_rank is None


@pytest.mark.parametrize(
    ("history", "cached", "salt", "again"),
    [
        (4300, 4299, None, {}),
        (4300, 1000, None, {"evicted": 3300}),
        (4300, 4000, None, {"history_changed": 300}),
        (0, 0, "another tenant", {}),
    ],
)
def test_what_is_prefilled_again_is_counted_by_its_cause(history, cached, salt, again):
    ranks = Ranks(1)
    ranks.send(SYSTEM, cached=0)
    ranks.send(SYSTEM + tokens(1, 500), history, cached, salt)
    assert ranks.again == again


def test_a_common_prefix_is_found_to_the_block():
    rng = random.Random(0)
    for seed in range(50):
        first, common = tokens(seed, rng.randrange(1, 1000)), rng.randrange(1000)
        seen = SeenPrefixes()
        seen.add(PromptChecksums(token_ids(first), ""))
        common = min(common, len(first))
        found = seen.longest(PromptChecksums(token_ids(first[:common] + tokens("other", 200)), ""))
        assert common - BLOCK_TOKENS < found <= common


def test_old_prefixes_are_forgotten(monkeypatch):
    monkeypatch.setattr(prefixes, "_CHECKSUMS_PER_HALF", 50)
    seen, prompts = SeenPrefixes(), [PromptChecksums(token_ids(tokens(seed, 4000)), "") for seed in range(6)]
    for prompt in prompts:
        seen.add(prompt)
    assert [seen.longest(prompt) > 0 for prompt in prompts] == [False, False, True, True, True, True]
