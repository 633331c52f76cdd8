"""Speculative decoding draws what plain decoding would, with overlap, on a scheduler that keeps retracting requests.

EAGLE3 runs on gpt-oss's architecture, and NGRAM on DeepSeek's and Kimi's. Both make trees of drafts.
EAGLE3's engine has the smallest window pool that Descant accepts.
"""

import random
import secrets

import pytest

from tests.support import architectures, checkpoints, model_checks, real_engine, reference, wire
from tests.support.servers import eventually

pytestmark = pytest.mark.sglang
FEW_TOKENS = dict.fromkeys(checkpoints.DRAFTED, 30)
"""A `logit_bias` under which random weights write what can be drafted."""
PROMPT = reference.random_ids(random.Random(0), 20)
RETRACTING = {"SGLANG_TEST_RETRACT": "1", "SGLANG_TEST_RETRACT_INTERVAL": "7"}
TOKENS, CHUNK, WINDOW = 16_384, 512, 127
STEPS, BRANCHES, DRAFTS = 3, 4, 8
FLOOR = 2 * CHUNK + 2 * (2 * WINDOW + 2 + 128 * DRAFTS + 2 * STEPS * BRANCHES)


def eagle3():
    flags = "--speculative-draft-model-path", checkpoints.eagle3_head(), "--speculative-num-steps", STEPS
    flags += "--speculative-eagle-topk", BRANCHES, "--speculative-num-draft-tokens", DRAFTS
    flags += "--max-total-tokens", TOKENS, "--chunked-prefill-size", CHUNK, "--swa-full-tokens-ratio", FLOOR / TOKENS
    return real_engine.serving(checkpoints.harmony(), "--speculative-algorithm", "EAGLE3", *flags, env=RETRACTING)


def ngram():
    flags = "--speculative-ngram-capacity", 100_000, "--speculative-num-draft-tokens", 6
    flags += "--speculative-ngram-max-bfs-breadth", 2
    environment = RETRACTING | {"CXX": "c++"}  # SGLang builds the corpus's code on first use.
    return real_engine.serving(architectures.kimi(), "--speculative-algorithm", "NGRAM", *flags, env=environment)


ENGINES = {"eagle3": (eagle3, checkpoints.harmony), "ngram": (ngram, architectures.kimi)}


@pytest.fixture(scope="module", params=ENGINES)
def algorithm(request):
    return request.param


@pytest.fixture(scope="module")
def server(algorithm):
    start, _ = ENGINES[algorithm]
    with start() as started:
        yield started


@pytest.fixture(scope="module")
def model(algorithm):
    _, checkpoint = ENGINES[algorithm]
    return reference.load(checkpoint())


def drawn_and_passes(server, **fields):
    """How many verifying passes a request took, as SGLang counts them when the request has ended."""
    passes = server.metric("sglang:spec_verify_calls_total")
    drawn, _, _ = reference.complete(server, PROMPT, logit_bias=FEW_TOKENS, **fields)
    return drawn, eventually(lambda: server.metric("sglang:spec_verify_calls_total") - passes)


def test_drafts_are_accepted_while_passes_overlap(server):
    drawn, passes = drawn_and_passes(server, max_tokens=60)
    assert len(drawn) == 60 and passes < 50
    assert server.http.get("/server_info").json()["disable_overlap_schedule"] is False


def test_greedy_output_and_logprobs_are_those_of_transformers_through_retractions(server, model):
    """The shorter prompts' output crosses the end of gpt-oss's window."""
    reference.check_growing_prompts(server, model, lengths=(3, 120, 300), max_tokens=16, logit_bias=FEW_TOKENS)
    assert server.metric("sglang:num_retracted_requests_total") > 0


def test_output_ends_inside_a_step(server):
    def complete(**fields):
        body = {"prompt": PROMPT, "temperature": 0, "max_tokens": 12, "logit_bias": FEW_TOKENS} | fields
        reply = wire.post(server.http, "/v1/completions", return_token_ids=True, **body).json()
        [choice] = reply["choices"]
        assert reply["usage"]["completion_tokens"] == len(choice["token_ids"])
        return choice

    whole = complete()
    ids, text = whole["token_ids"], whole["text"]
    for count in range(2, 6):
        assert complete(max_tokens=count)["token_ids"] == ids[:count]
    for token in set(ids):
        assert complete(stop_token_ids=[token])["token_ids"] == ids[: ids.index(token) + 1]
    for start in range(6, 14, 3):
        stop = text[start : start + 6]
        assert complete(stop=[stop])["text"] == text.partition(stop)[0]


def test_tool_loops_of_forced_strict_calls_keep_the_exact_prefix(server, algorithm):
    """EAGLE's cache is of pairs of tokens, so it has one fewer."""

    def loop(question):
        bias = dict.fromkeys(checkpoints.DRAFTED, 8)
        model_checks.check_tool_loop(server, question, slack=int(algorithm == "eagle3"), logit_bias=bias, temperature=0)

    reference.together(loop, ["Book two trips.", "Book more."])


def test_min_p_holds(server):
    greedy, _ = drawn_and_passes(server, max_tokens=12)
    assert drawn_and_passes(server, max_tokens=12, temperature=2, min_p=1)[0] == greedy
    assert drawn_and_passes(server, max_tokens=12, temperature=2, top_k=4, top_p=0.9)[0] != greedy


@pytest.mark.parametrize(
    "penalties",
    [{"frequency_penalty": 0.3}, {"presence_penalty": 1.5, "repetition_penalty": 1.05}],
    ids="+".join,
)
def test_penalties_count_every_token(server, model, penalties):
    """Of the two that run together, one keeps being retracted. NGRAM drafts all of the third."""
    import torch

    def complete(_):
        return reference.complete(server, PROMPT, max_tokens=24, logit_bias=FEW_TOKENS, **penalties)

    for drawn, logprobs, _ in [*reference.together(complete, range(2)), complete(2)]:
        rows = reference.logits(model, PROMPT, drawn)
        counts = torch.zeros(rows.shape[1])
        for row, token in zip(rows, drawn, strict=True):
            row -= counts * penalties.get("frequency_penalty", 0) + (counts > 0) * penalties.get("presence_penalty", 0)
            row *= penalties.get("repetition_penalty", 1) ** (-row.sign() * (counts > 0))
            row[list(FEW_TOKENS)] += 30
            counts[token] += 1
        reference.assert_greedy(rows, drawn, logprobs)


def test_min_tokens_counts_tokens(server):
    stop = 2000
    fields = {"logit_bias": FEW_TOKENS | {stop: 100}, "stop_token_ids": [stop], "max_tokens": 60}
    counts = 20, 20, 13
    lengths = [len(reference.complete(server, PROMPT, min_tokens=count, **fields)[0]) for count in counts]
    assert lengths == [count + 1 for count in counts]


def test_a_request_is_no_faster_for_repeating_one_of_another_salt(server, algorithm):
    one, other = secrets.token_hex(), secrets.token_hex()
    first, again, apart = (drawn_and_passes(server, max_tokens=30, cache_salt=salt)[1] for salt in (one, one, other))
    assert apart == first
    assert again < first or algorithm != "ngram", "within a salt, the corpus still helps"


def test_at_the_window_pools_floor_long_prompts_and_a_full_batch_finish(server, algorithm):
    """The first runs alone, so that nothing retracts it, and for more passes than SGLang lets old slots lie."""
    if algorithm != "eagle3":
        pytest.skip("Kimi's architecture has no windows")
    assert server.http.get("/server_info").json()["internal_states"][0]["memory_usage"]["token_capacity_swa"] == FLOOR

    def run(size):
        prompt_tokens, output_tokens = size
        prompt = reference.random_ids(random.Random(prompt_tokens), prompt_tokens)
        body = {"prompt": prompt, "temperature": 0, "max_tokens": output_tokens, "logit_bias": FEW_TOKENS}
        assert wire.post(server.http, "/v1/completions", **body).json()["usage"]["completion_tokens"] == output_tokens

    run((FLOOR + 2 * CHUNK, 300))
    reference.together(run, [(FLOOR + CHUNK, 20), *((length, 20) for length in range(10, 760, 50))])
