"""Every sampling field on the real sampler, alone and together. The engine has no C++ compiler."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import o200k, wire

pytestmark = pytest.mark.sglang
# Each field's ends, and an ordinary value.
VALUES = {
    "temperature": [0, 1e-6, 2e-6, 0.7, 2],
    "top_p": [0, 1e-6, 0.9, 1],
    "top_k": [-1, 0, 1, 40, 2**30],
    "min_p": [0, 0.05, 1],
    "frequency_penalty": [-2, 2],
    "presence_penalty": [-2, 2],
    "repetition_penalty": [0.01, 1.1, 2],
    "logit_bias": [{"0": -100}, {"1000": 100, "01000": -100}, {str(token): 100 for token in range(4096)}],
    "seed": [-(2**63), 0, 2**64 - 1],
    "ignore_eos": [True],
    "stop": ["e", ["a", "the"]],
    "n": [2],
    "top_logprobs": [0, 1, 20],
    "response_format": [{"type": "json_object"}],
}


def run_together(server, cases):
    def run(fields):
        asked = {"reasoning_effort": "none", "max_tokens": 4, "logprobs": "top_logprobs" in fields} | fields
        response = wire.send(server.http, "chat", "Hello", **asked)
        assert response.status_code == 200, f"{str(fields)[:400]}: {response.text}"
        assert {choice["finish_reason"] for choice in response.json()["choices"]} <= {"stop", "length"}

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, cases))


def test_each_field_alone(embedded):
    run_together(embedded, [{name: value} for name, values in VALUES.items() for value in values])


def test_fields_together(embedded):
    chance = random.Random(0)
    subsets = (chance.sample(list(VALUES), chance.randint(2, len(VALUES))) for _ in range(40))
    run_together(embedded, [{name: chance.choice(VALUES[name]) for name in names} for names in subsets])


def complete(server, **fields):
    reply = wire.post(server.http, "/v1/completions", prompt="Once upon a time", max_tokens=6, **fields)
    return reply.json()["choices"][0]["text"]


def test_min_p_cuts_the_tail_under_a_seed(embedded):
    assert complete(embedded, min_p=1, seed=1) == complete(embedded, temperature=0) != complete(embedded, seed=1)
    assert complete(embedded, min_p=0.05, seed=1) == complete(embedded, min_p=0.05, seed=1)


def test_a_repetition_penalty_takes_effect(embedded):
    greedy = complete(embedded, temperature=0)
    first = o200k.decode(o200k.encode(greedy)[:1])
    assert complete(embedded, temperature=0, repetition_penalty=0.01).count(first) > greedy.count(first)


def test_a_stop_token_ends_the_output_but_not_before_min_tokens(embedded):
    def tokens_written(**fields):
        body = {"prompt": "Hi", "max_tokens": 6, "logit_bias": {"1000": 100}, "stop_token_ids": [1000]} | fields
        return wire.post(embedded.http, "/v1/completions", **body).json()["usage"]["completion_tokens"]

    assert tokens_written() == 1
    assert 3 < tokens_written(min_tokens=3) < 6


def test_a_regex_holds_a_completion_and_an_answer(embedded):
    assert complete(embedded, regex="[ab]{2}") in ("aa", "ab", "ba", "bb")
    choices = ["1.5 (é)", "x\ny"]
    assert wire.ask(embedded.http, "chat", "Hello", guided_choice=choices, reasoning_effort="none").text in choices
