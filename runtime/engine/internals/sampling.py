"""Mends for SGLang's seeded sampling. They run in each scheduler."""

from collections.abc import Callable
from typing import Any

import torch

from runtime.engine.internals.hooks import wrap


def allow_min_p_with_seeds() -> None:
    """SGLang asserts that no request in a batch has a seed when one has `min_p`, which ends the scheduler."""
    wrap("layers.sampler.top_k_top_p_min_p_sampling_from_probs_torch", _with_min_p_applied)


def read_seeds_on_plain_torch() -> None:
    """SGLang reads seeds only in its deterministic mode, whose kernels don't run on plain PyTorch."""
    wrap("sampling.sampling_batch_info.SamplingBatchInfo.from_schedule_batch", _with_seeds)
    wrap("layers.sampler.multinomial_with_seed", _draw_with_seeds)


def seeded_draw(seed: int, position: int) -> float:
    """From 0 up to 1."""
    generator = torch.Generator().manual_seed(hash((seed, position)))
    return float(torch.rand((), generator=generator, dtype=torch.float64))


def _with_min_p_applied(
    sample: Callable[..., Any],
    probabilities: Any,
    top_ks: Any,
    top_ps: Any,
    min_ps: Any,
    has_min_p: bool,
    seeds: Any,
    *more: Any,
    **options: Any,
) -> Any:
    """`min_p` cuts only the tail, so cutting it first changes nothing for `top_k` and `top_p`."""
    if has_min_p and seeds is not None:
        least = probabilities.amax(dim=-1, keepdim=True) * min_ps.view(-1, 1)
        probabilities = probabilities.masked_fill(probabilities < least, 0)
        has_min_p = False
    return sample(probabilities, top_ks, top_ps, min_ps, has_min_p, seeds, *more, **options)


def _with_seeds(from_batch: Callable[..., Any], info_class: type, batch: Any, vocab_size: int) -> Any:
    info = from_batch(info_class, batch, vocab_size)
    info.sampling_seed = torch.tensor([request.sampling_params.sampling_seed or 0 for request in batch.reqs])
    return info


def _draw_with_seeds(_: object, logprobs: Any, seeds: Any, positions: Any) -> Any:
    """One index for each row, which depends only on that row, its seed and its position."""
    draws = [[seeded_draw(*row)] for row in zip(seeds.tolist(), positions.tolist(), strict=True)]
    cumulative = logprobs.double().softmax(dim=-1).cumsum(dim=-1)
    return torch.searchsorted(cumulative, torch.tensor(draws, dtype=torch.float64) * cumulative[:, -1:], right=True)
