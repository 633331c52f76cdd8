"""A checkpoint of gpt-oss as published, with no flag but its path, on a scheduler that keeps retracting requests."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scripts.soak import Soak
from tests.support import checkpoints, o200k, real_engine, servers, wire
from tests.support.harmony import final

pytestmark = pytest.mark.sglang
HI = [{"role": "user", "content": "Hi."}]


@pytest.fixture(scope="module")
def retracting(replay):
    environment = (
        replay.environment | real_engine.ENVIRONMENT | {"SGLANG_TEST_RETRACT": "1", "CUDA_VISIBLE_DEVICES": ""}
    )
    with servers.started("--model-path", checkpoints.harmony_as_published(), env=environment) as server:
        server.wait_until_up(seconds=real_engine.START_SECONDS)
        yield server
        assert server.metric("sglang:num_retracted_requests_total") > 100


def test_each_choice_is_whole_and_counted_once(retracting, replay):
    def ask(number):
        text = f"Answer {number}: " + "word " * (number % 7)
        turns = [{"role": "user", "content": replay.stage(final(text), pace=0.002)}]
        prompt = wire.post(retracting.http, "/v1/render", messages=turns).json()["count"]
        reply = wire.post(retracting.http, wire.CHAT, messages=turns, n=2, logprobs=True, max_tokens=50).json()
        for choice in reply["choices"]:
            assert choice["message"]["content"] == text
            assert "".join(entry["token"] for entry in choice["logprobs"]["content"]) == text
        usage = reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]
        assert usage == (prompt, 2 * len(o200k.encode(final(text))))

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(ask, range(120)))


def test_a_short_soak(retracting, replay):
    soak = Soak(retracting, replay, streams=20, allowed_growth=100 << 20)
    soak.run(requests=100)
    assert soak.outcomes.total() == 100


def test_a_grammar_can_end_on_a_stop_token_that_the_config_omits(retracting):
    """The model is random, and all but forbidden to stop in any other way."""
    listed_stops = {str(token): -100 for token in o200k.EOS[:2]}
    nothing = {"type": "object", "properties": {}, "additionalProperties": False}
    tools = wire.tools("chat", "ping", parameters=nothing, strict=True)
    asked = {"tools": tools, "tool_choice": "required", "reasoning_effort": "none", "max_tokens": 40}
    bias = listed_stops | {str(o200k.CONTROLS["<|call|>"]): 100, str(o200k.encode("}")[0]): 50}
    reply = wire.ask(retracting.http, "chat", "Hi.", logit_bias=bias, **asked)
    assert (reply.finish, [(name, json.loads(text)) for name, text in reply.calls]) == ("tool_calls", [("ping", {})])


def test_the_model_itself_gives_logprobs_and_follows_grammars_through_retractions(retracting):
    def ask(seed):
        asked = {"reasoning_effort": "none", "response_format": {"type": "json_object"}, "logprobs": True, "n": 2}
        choices = wire.post(retracting.http, wire.CHAT, messages=HI, seed=seed, max_tokens=6, **asked).json()["choices"]
        return [choice["message"]["content"][0] + choice["logprobs"]["content"][0]["token"][0] for choice in choices]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(8))) == [["{{", "{{"]] * 8
