"""The CPU platform computes gpt-oss's architecture as transformers does."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import checkpoints, o200k, wire

pytestmark = pytest.mark.sglang
STEPS = 6


@pytest.fixture(scope="module")
def reference():
    from transformers import GptOssForCausalLM

    return GptOssForCausalLM.from_pretrained(checkpoints.harmony(), attn_implementation="eager")


def greedy_by_transformers(model, prompt):
    import torch

    tokens, logprobs = [], []
    for _ in range(STEPS):
        with torch.no_grad():
            best = model(torch.tensor([prompt + tokens]), logits_to_keep=1).logits[0, -1].log_softmax(-1).max(-1)
        tokens.append(best.indices.item())
        logprobs.append(best.values.item())
    return tokens, logprobs


def test_logprobs_are_those_of_transformers(embedded, reference):
    """The lengths lie around the window's 128. Later rounds extend cached prefixes, and reuse the window's slots."""
    chance = random.Random(0)
    prompts = [[chance.randrange(1000, 30_000) for _ in range(length)] for length in (3, 125, 128, 129, 700)]

    def complete(prompt):
        reply = wire.post(embedded.http, "/v1/completions", prompt=prompt, temperature=0, max_tokens=STEPS, logprobs=0)
        return reply.json()["choices"][0]

    for _ in range(3):
        with ThreadPoolExecutor(len(prompts)) as pool:
            choices = list(pool.map(complete, prompts))
        for prompt, choice in zip(prompts, choices, strict=True):
            tokens, logprobs = greedy_by_transformers(reference, prompt)
            assert choice["text"] == o200k.decode(tokens)
            assert choice["logprobs"]["token_logprobs"] == pytest.approx(logprobs, abs=0.001)
            prompt += [*tokens, *(chance.randrange(1000, 30_000) for _ in range(150))]


def test_a_prompts_logprobs_are_those_of_transformers_whatever_is_cached(embedded, reference):
    import torch

    chance = random.Random(1)
    prompts = [[chance.randrange(1000, 30_000) for _ in range(length)] for length in (1, 2, 140)]
    wire.post(embedded.http, "/v1/completions", prompt=prompts, max_tokens=1)
    reply = wire.post(embedded.http, "/v1/completions", prompt=prompts, max_tokens=0, echo=True, logprobs=1)
    for prompt, choice in zip(prompts, reply.json()["choices"], strict=True):
        with torch.no_grad():
            expected = reference(torch.tensor([prompt])).logits[0, :-1].log_softmax(-1)
        _, *own = choice["logprobs"]["token_logprobs"]
        _, *alternatives = choice["logprobs"]["top_logprobs"]
        assert own == pytest.approx(
            [row[token].item() for row, token in zip(expected, prompt[1:], strict=True)], abs=0.001
        )
        assert [max(each.values()) for each in alternatives] == pytest.approx(expected.amax(-1).tolist(), abs=0.001)
