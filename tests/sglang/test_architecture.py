"""The CPU platform computes gpt-oss's architecture as transformers does."""

import random

import pytest

from tests.support import checkpoints, reference, wire

pytestmark = pytest.mark.sglang


@pytest.fixture(scope="module")
def model():
    return reference.load(checkpoints.harmony())


def test_logprobs_are_those_of_transformers(embedded, model):
    """The lengths lie around the window's 128."""
    reference.check_growing_prompts(embedded, model, lengths=(3, 125, 128, 129, 700))


def test_a_prompts_logprobs_are_those_of_transformers_whatever_is_cached(embedded, model):
    import torch

    chance = random.Random(1)
    prompts = [reference.random_ids(chance, length) for length in (1, 2, 140)]
    wire.post(embedded.http, "/v1/completions", prompt=prompts, max_tokens=1)
    reply = wire.post(embedded.http, "/v1/completions", prompt=prompts, max_tokens=0, echo=True, logprobs=1)
    for prompt, choice in zip(prompts, reply.json()["choices"], strict=True):
        with torch.no_grad():
            expected = model(torch.tensor([prompt])).logits[0, :-1].log_softmax(-1)
        _, *own = choice["logprobs"]["token_logprobs"]
        _, *alternatives = choice["logprobs"]["top_logprobs"]
        assert own == pytest.approx(
            [row[token].item() for row, token in zip(expected, prompt[1:], strict=True)], abs=0.001
        )
        assert [max(each.values()) for each in alternatives] == pytest.approx(expected.amax(-1).tolist(), abs=0.001)
