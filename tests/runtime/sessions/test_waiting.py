"""What a client sees of the line. A request that the engine holds open fills its cache, so the next has to wait."""

import asyncio
import contextlib
import json
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from runtime.generation.caller import Caller
from runtime.responses.events import EventLog, Events
from runtime.responses.run import Run, RunInput
from tests.support import servers, wire
from tests.support.agents import numbers
from tests.support.harmony import final
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow
CACHE_TOKENS = 3000
STREAMS = {
    "/v1/chat/completions": lambda text: {"messages": [{"role": "user", "content": text}]},
    "/v1/completions": lambda text: {"prompt": text, "max_tokens": 50},
    "/v1/responses": lambda text: {"input": text},
    "/v1/messages": lambda text: {"messages": [{"role": "user", "content": text}], "max_tokens": 50},
}


@pytest.fixture(scope="module")
def engine():
    with ScriptedEngine(max_total_num_tokens=CACHE_TOKENS) as scripted:
        yield scripted


@pytest.fixture(scope="module")
def server(engine):
    with servers.attached(engine, "--keep-alive-seconds", 0.1) as running:
        yield running


def long_question(play):
    return numbers(random.Random(play.marker), CACHE_TOKENS * 2 // 3) + play.marker


def waiting(server):
    return server.metric("descant_sessions", state="waiting")


@contextlib.contextmanager
def cache_filled(engine, server):
    play = engine.stage(final("First."), hold_after=1)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(wire.ask, server.http, "chat", long_question(play))
        servers.eventually(lambda: play.requests)
        try:
            yield play
        finally:
            play.release()
        assert reply.result().text == "First."


def stream(server, path, play):
    return server.http.stream(
        "POST", path, json={"model": "gpt-oss", "stream": True} | STREAMS[path](long_question(play))
    )


@pytest.mark.parametrize("path", STREAMS)
def test_a_stream_is_sent_events_while_it_waits_and_then_its_reply(engine, server, path):
    play = engine.stage(final("Second."))
    with cache_filled(engine, server) as first, stream(server, path, play) as response:
        events = (line for line in response.iter_lines() if line.startswith("data:"))
        for _ in range(4):
            next(events)
        assert waiting(server) == 1 and not play.requests
        assert wire.ask(server.http, "chat", "A short one.").text == "Hello."
        first.release()
        assert "Second" in "".join(events)
    assert waiting(server) == 0 and server.metric("descant_session_wait_seconds_sum") > 0


@pytest.mark.parametrize("path", STREAMS)
def test_a_client_that_leaves_is_taken_out_of_the_line(engine, server, path):
    play = engine.stage(final("Never."))
    with cache_filled(engine, server):
        with stream(server, path, play):
            assert waiting(server) == 1
        servers.eventually(lambda: waiting(server) == 0)
    assert wire.ask(server.http, "chat", long_question(engine.stage(final("Next.")))).text == "Next."
    assert not play.requests


async def test_a_response_that_waits_again_after_an_item_is_sent_events_again():
    item, log = {"type": "web_search_call", "status": "in_progress"}, EventLog()
    loop = SimpleNamespace(is_active=True, start=lambda: None)
    run = Run(Caller(), {}, loop, Events(log), SimpleNamespace(items=[item]), store=None)
    await run.start(RunInput([], None, 0), keep_alive_seconds=0.001)
    opening = len(log.events)
    await asyncio.sleep(0.05)
    assert len(log.events) == opening
    item["status"] = "completed"
    await asyncio.sleep(0.05)
    loop.is_active = False
    name, data = log.events[opening]
    assert (name, json.loads(data)["response"]["output"]) == ("response.in_progress", [item])


def test_each_prompt_of_a_batch_waits_for_itself_with_all_its_choices(engine, server):
    plays = [engine.stage(f"Number {number}.<|return|>", pause=0.02) for number in range(3)]
    reply = wire.post(server.http, "/v1/completions", prompt=list(map(long_question, plays)), n=2).json()
    assert [choice["text"] for choice in reply["choices"]] == [f"Number {index // 2}." for index in range(6)]
    assert server.metric("descant_sessions") == 0


def test_past_the_bound_it_is_a_429(engine):
    flags = "--max-session-wait-seconds", 0.5, "--keep-alive-seconds", 0.1
    with servers.attached(engine, *flags) as server, cache_filled(engine, server):
        with stream(server, "/v1/responses", engine.stage(final("Never."))) as opened:
            *_, last = (line for line in opened.iter_lines() if line.startswith("data:"))
        assert json.loads(last.removeprefix("data:"))["response"]["error"]["code"] == "rate_limit_exceeded"
        response = wire.send(server.http, "chat", long_question(engine.stage(final("Never."))))
        assert wire.error_of(response, 429)["code"] == "rate_limit_exceeded"
        assert response.headers["Retry-After"] == "30"


def test_the_flag_turns_the_line_off(engine):
    with servers.attached(engine, "--no-session-admission") as server, cache_filled(engine, server):
        assert wire.ask(server.http, "chat", long_question(engine.stage(final("Second.")))).text == "Second."


def test_one_keys_choices_and_priority_do_not_come_before_anothers_request():
    limits = {"max_total_num_tokens": 10**6, "internal_states": [{"effective_max_running_requests_per_dp": 2}]}
    with ScriptedEngine(**limits) as engine, servers.attached(engine, "--api-key", "a", "b") as server:
        flood, other = engine.stage(final("word " * 20), pause=0.01), engine.stage(final("Yes."))

        def ask(key, play, **body):
            body["messages"] = [{"role": "user", "content": play.marker}]
            return server.http.post(wire.CHAT, json=body, headers={"Authorization": f"Bearer {key}"}).json()

        with ThreadPoolExecutor(1) as pool:
            flooding = pool.submit(ask, "a", flood, n=16, priority=1000)
            servers.eventually(lambda: len(flood.requests) >= 2)
            assert ask("b", other)["choices"][0]["message"]["content"] == "Yes."
            assert len(flood.requests) < 16
            assert len(flooding.result()["choices"]) == 16
    assert not any("priority" in request for request in flood.requests)


def test_a_drain_serves_those_who_wait(engine):
    with servers.attached(engine) as server, ThreadPoolExecutor(1) as pool:
        with cache_filled(engine, server):
            reply = pool.submit(wire.ask, server.http, "chat", long_question(engine.stage(final("Second."))))
            servers.eventually(lambda: waiting(server))
            server.process.terminate()
            servers.eventually(lambda: server.status("/ready") == 503)
        assert reply.result().text == "Second."
        assert server.process.wait(20) == 0
