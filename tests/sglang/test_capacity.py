"""The window pool's size and the host tier, on the real scheduler."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import real_engine, release_marker, wire
from tests.support.agents import Agent, numbers
from tests.support.dialogue import logged
from tests.support.harmony import final
from tests.support.plugins import install_plugin
from tests.support.replay import Replay

pytestmark = pytest.mark.sglang
TOKENS, CHUNK, PAGE = 16_384, 512, 16
WINDOW = 127
"""SGLang leaves out the token that attends."""
SMALL = "--max-total-tokens", TOKENS, "--chunked-prefill-size", CHUNK, "--page-size", PAGE
FLOOR = 2 * CHUNK + 2 * (2 * WINDOW + 2 * PAGE + 128)


@pytest.fixture(scope="module")
def staging(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capacity")
    install_plugin(folder, release_marker.__name__)
    return Replay(folder)


@pytest.fixture(scope="module")
def at_floor(staging):
    host_tier = "--enable-hierarchical-cache", "--hicache-ratio", 4
    flags = *SMALL, "--swa-full-tokens-ratio", FLOOR / TOKENS, *host_tier, "--enable-priority-scheduling"
    with real_engine.descant(*flags, env=staging.environment) as server:
        yield server


def pools(server):
    memory = server.http.get("/server_info").json()["internal_states"][0]["memory_usage"]
    return memory["token_capacity"], memory["token_capacity_swa"]


def play(server, staging, seed, prompt_tokens, output_tokens=2):
    rng = random.Random(seed)
    text = numbers(rng, output_tokens)
    reply = wire.ask(server.http, "chat", numbers(rng, prompt_tokens) + staging.stage(final(text)))
    assert reply.text == text


def evict_from_device(server, staging):
    for _ in range(2):
        play(server, staging, random.random(), TOKENS * 6 // 10)


def test_by_default_the_windows_get_what_they_need(embedded):
    full, windows = pools(embedded)
    chunk = embedded.http.get("/server_info").json()["chunked_prefill_size"]
    running = 128 * (2 * WINDOW + 2 + 128)
    assert 2 * chunk + running < windows < 1.2 * (2 * chunk + running) < 0.8 * full
    assert f"The cache holds {full:,} tokens" in embedded.log()


def test_a_pool_below_the_floor_is_refused():
    with real_engine.starting(*SMALL, "--swa-full-tokens-ratio", 0.05) as server:
        assert server.process.wait(real_engine.START_SECONDS) == 1
        assert f"with fewer than {FLOOR} the engine can hang" in server.log()


def test_at_the_floor_long_prompts_and_full_batches_finish(at_floor, staging):
    assert pools(at_floor) == (TOKENS, FLOOR // PAGE * PAGE)
    sizes = [(15_000, 600), *((prompt, 500) for prompt in (10, 127, 130, 600, 1500, 4000) * 4), (15_000, 600)]
    with ThreadPoolExecutor(len(sizes)) as pool:
        list(pool.map(lambda seed: play(at_floor, staging, seed, *sizes[seed]), range(len(sizes))))


def test_the_log_counts_the_wait_in_the_engines_queue(at_floor, staging):
    """Together these would not fit in the window pool, though Descant lets them all in."""

    def waited(_):
        response = wire.send(at_floor.http, "chat", staging.stage(final(numbers(random.Random(0), 200))))
        line = logged(at_floor, response.headers["x-request-id"])
        return line["queue_ms"] / line["first_token_ms"]

    with ThreadPoolExecutor(24) as pool:
        assert 0.5 < max(pool.map(waited, range(24))) <= 1


def test_the_host_tier_counts_as_cache(at_floor):
    assert f"The cache holds {TOKENS:,} tokens, and {4 * TOKENS:,} with the host tier" in at_floor.log()
    assert at_floor.metric("descant_cache_capacity_tokens") > 2 * TOKENS


def test_an_evicted_session_comes_back_from_the_host_with_the_same_logprobs(at_floor, staging):
    prompt = random.Random(0).choices(range(1000, 9000), k=1500)

    def ask():
        asked = {"prompt": prompt, "max_tokens": 4, "temperature": 0, "logprobs": 0}
        reply = wire.post(at_floor.http, "/v1/completions", **asked).json()
        cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        return reply["choices"][0]["logprobs"]["token_logprobs"], cached

    computed, _ = ask()
    evict_from_device(at_floor, staging)
    before = at_floor.metric("descant_host_cached_tokens_total")
    loaded, cached = ask()
    assert at_floor.metric("descant_host_cached_tokens_total") - before == cached > len(prompt) - 2 * PAGE
    assert loaded == pytest.approx(computed, abs=1e-3)


def test_the_windows_at_a_turns_start_and_a_system_prompts_end_reach_the_host(at_floor, staging):
    system_prompt = numbers(random.Random(1), 2000)
    first, second = (Agent(at_floor.http, staging, system_prompt, seed) for seed in range(2))
    first.turn(calls=0)
    for _ in range(2):
        evict_from_device(at_floor, staging)
        second.turn(calls=2, result_tokens=400)
    least = second.least(known=first.prompt(first.requests[0][0]))
    assert all(computed <= fewest + 2 * PAGE for computed, fewest in zip(second.computed(), least, strict=True)), least


def test_a_new_priority_adds_no_series(at_floor):
    for priority in range(3):
        wire.post(at_floor.http, "/v1/completions", prompt="Hi", max_tokens=2, priority=priority)
    assert set(re.findall(r'priority="(.*?)"', at_floor.http.get("/metrics").text)) == {""}


def test_a_stop_releases_the_host_tier(at_floor):
    at_floor.process.terminate()
    assert at_floor.process.wait(60) == 0
    assert release_marker.MARKER in at_floor.log()
