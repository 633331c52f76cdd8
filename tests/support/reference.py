"""Holds what the real engine draws to what transformers computes from the same checkpoint."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wire

TOLERANCE = 0.002


def load(folder, kind="AutoModelForCausalLM"):
    import torch
    import transformers

    return getattr(transformers, kind).from_pretrained(folder, attn_implementation="eager", dtype=torch.float32)


def load_with_vision(folder):
    """The model, and its processor."""
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(folder, mistral_format=False)
    return load(folder, "AutoModelForImageTextToText"), processor


def random_ids(chance, count):
    """Ordinary tokens in every vocabulary here."""
    return [chance.randrange(1000, 30_000) for _ in range(count)]


def together(function, cases):
    """At once, so that they share the engine's batches."""
    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(function, cases))


def complete(server, prompt, **fields):
    """The ids drawn, their logprobs, and how much of the prompt was cached."""
    body = {"prompt": prompt, "temperature": 0, "max_tokens": 6, "logprobs": 0, "return_token_ids": True} | fields
    reply = wire.post(server.http, "/v1/completions", **body).json()
    [choice] = reply["choices"]
    cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    return choice["token_ids"], choice["logprobs"]["token_logprobs"], cached


def logits(model, prompt, drawn, logit_bias=None, **inputs):
    """Those from which each of `drawn` came."""
    import torch

    with torch.no_grad():
        rows = model(torch.tensor([[*prompt, *drawn[:-1]]]), logits_to_keep=len(drawn), **inputs).logits[0]
    for token, bias in (logit_bias or {}).items():
        rows[:, token] += bias
    return rows


def greedy(model, prompt, count):
    import torch

    return model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=count)[0, len(prompt) :].tolist()


def assert_greedy(rows, drawn, logprobs):
    best = rows.log_softmax(-1).max(-1)
    assert drawn == best.indices.tolist(), f"{drawn} were drawn, not {best.indices}"
    assert logprobs == pytest.approx(best.values.tolist(), abs=TOLERANCE), f"{logprobs} are not {best.values}"


def check_growing_prompts(server, model, lengths, **fields):
    """Three rounds. The later ones extend cached prefixes, in slots that other tokens have had."""
    chance = random.Random(0)
    prompts = [random_ids(chance, length) for length in lengths]
    for round_number in range(3):
        replies = together(lambda prompt: complete(server, prompt, **fields), prompts)
        for prompt, (drawn, logprobs, cached) in zip(prompts, replies, strict=True):
            assert_greedy(logits(model, prompt, drawn, fields.get("logit_bias")), drawn, logprobs)
            assert cached or round_number < 2
            prompt += [*drawn, *random_ids(chance, 150)]
