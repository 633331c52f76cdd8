"""Several ranks give one rank's greedy tokens. A start takes long, so each server is also ended in its own way."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support import checkpoints, o200k, real_engine, reference, servers, wire
from tests.support.agents import Agent
from tests.support.harmony import final
from tests.support.servers import eventually

pytestmark = pytest.mark.sglang
PROMPTS = ["Münster", "Once upon a time", "比较两个方案", "1, 2, 3"]
LONG_ANSWER = "word " * 300


def greedy(server):
    def complete(prompt):
        asked = {"prompt": prompt, "temperature": 0, "max_tokens": 12}
        return wire.post(server.http, "/v1/completions", **asked).json()["choices"][0]["text"]

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(complete, PROMPTS))


@pytest.fixture(scope="module")
def one_rank():
    """From transformers, to which `test_architecture` holds one rank."""
    model = reference.load(checkpoints.harmony())
    texts = [o200k.decode(reference.greedy(model, o200k.encode(prompt), 12)) for prompt in PROMPTS]
    assert len(set(texts)) == 4 and all(len(set(text)) > 10 for text in texts), "the model is too dull to tell"
    return texts


@contextlib.contextmanager
def open_stream(server, replay):
    """Yields a function that reads the stream's chunks to the end."""
    messages = [{"role": "user", "content": replay.stage(final(LONG_ANSWER), pace=0.01)}]
    with server.http.stream("POST", wire.CHAT, json={"messages": messages, "stream": True}) as response:

        def finish():
            response.read()
            return wire.events(response)

        yield finish


@contextlib.contextmanager
def leaving_no_child(*running):
    children = [child for server in running for child in server.process.children(recursive=True)]
    yield

    def is_gone(child):
        with contextlib.suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    eventually(lambda: all(map(is_gone, children)), 30)


def test_tensor_parallel_then_a_wedged_rank_then_a_dead_one(one_rank, replay):
    flags = "--tp-size", 2, "--engine-stall-seconds", 10
    with real_engine.descant(*flags, env=replay.environment) as server:
        assert greedy(server) == one_rank
        _, second_rank = real_engine.schedulers(server)

        with open_stream(server, replay) as finish:
            second_rank.suspend()
            assert "stopped answering" in finish()[-1]["error"]["message"]
        assert (server.status("/health"), server.status("/ready")) == (503, 503)
        second_rank.resume()
        eventually(lambda: server.status("/health") == server.status("/ready") == 200, 30)

        with leaving_no_child(server), open_stream(server, replay) as finish:
            second_rank.kill()
            assert finish()[-1]["error"]["code"] == "engine_failed"
            assert server.process.wait(60) == 1


def assert_sessions_keep_their_ranks_and_are_prefilled_ahead(server, replay):
    agents = [Agent(server.http, replay, "Be brief.", seed) for seed in range(2)]
    for agent in agents:
        ahead = server.metric("descant_prefilled_ahead_tokens_total")
        agent.turn(calls=2, result_tokens=400)
        eventually(lambda: server.metric("descant_prefilled_ahead_tokens_total") > ahead + 900, 30)  # noqa: B023
    for agent in agents:
        agent.turn(calls=0)
        _, *in_the_loop, next_turn = agent.computed()
        assert max(in_the_loop) < 450 and next_turn < 250, "only a result, or only the user's words"
    assert server.metric("descant_prefilled_again_tokens_total") == 0


def test_data_parallel_ranks_are_all_prepared_then_kill_9(one_rank, replay):
    flags = "--dp-size", 2, "--prefill-ahead", "--log-level", "debug"
    with real_engine.descant(*flags, env=replay.environment) as server:
        eventually(lambda: server.log().count("Freezing GC in Scheduler") == 2)
        assert all(server.metric("sglang:queue_time_seconds_count", dp_rank=rank) == 3 for rank in "01"), "warmed up"
        assert greedy(server) == one_rank
        eventually(lambda: all(server.metric("sglang:queue_time_seconds_count", dp_rank=rank) > 4 for rank in "01"))
        assert_sessions_keep_their_ranks_and_are_prefilled_ahead(server, replay)
        with leaving_no_child(server):
            server.process.kill()


def test_two_nodes_then_sigterm_to_every_process(one_rank, replay):
    cluster = "--nnodes", 2, "--tp-size", 2, "--dist-init-addr", f"127.0.0.1:{servers.free_port()}"
    with (
        real_engine.starting(*cluster, "--node-rank", 1, env=replay.environment) as follower,
        real_engine.descant(*cluster, "--node-rank", 0, env=replay.environment) as leader,
    ):
        follower.wait_until_up()
        assert greedy(leader) == one_rank
        assert (follower.status("/health"), follower.status("/v1/models")) == (200, 503)

        with leaving_no_child(leader, follower), open_stream(leader, replay) as finish:
            for node in leader, follower:
                os.killpg(node.process.pid, signal.SIGTERM)
            eventually(lambda: leader.status("/ready") == 503)
            assert wire.chat_stream(finish()).text == LONG_ANSWER
            assert (leader.process.wait(60), follower.process.wait(60)) == (0, 0)


def test_a_mistyped_flag_fails_before_any_weights_load():
    with real_engine.starting("--mem-fraction-statik", 0.5) as server:
        assert server.process.wait(real_engine.START_SECONDS) == 1
        _playground, _importing, last = server.log().splitlines()
        assert last == "descant: Can't start: unrecognized arguments: --mem-fraction-statik 0.5"
