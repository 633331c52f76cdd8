"""Makes `min_p`, the penalties and `min_tokens` hold under speculative decoding. Only a scheduler imports this module.

Each pass, a request has a tree of tokens: the last one drawn, and drafts below it. The model draws a token at every
node, and the request follows the drafts that match. Stock SGLang leaves `min_p` out of that draw. It also gives all
nodes the same penalties, and counts only one token for each pass, however many were accepted.

Here each node is penalised for exactly the output that leads to it. The counts stay on the device, because the
scheduler hears of a pass's tokens only after it has started the next. A batch with none of these fields is left alone.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from sglang.srt.speculative import eagle_utils

from runtime.engine.internals.hooks import wrap


@dataclasses.dataclass
class _Counts:
    """How often each token of the vocabulary is in a request's output, before its next tree."""

    by_token: Any
    retractions: int
    """A retraction drops the pass that is under way, so the counts are made anew after one."""


def sample_trees_exactly() -> None:
    wrap("speculative.eagle_utils.eagle_sample", _sample)


def _sample(sample: Callable[..., Any], trees: Any, batch: Any, output: Any, *more: Any, **options: Any) -> Any:
    info = batch.sampling_info
    if batch.forward_mode.is_idle() or (info.acc_additive_penalties is None and not info.need_min_p_sampling):
        return sample(trees, batch, output, *more, **options)

    width = trees.draft_token_num
    counts_by_row = {}
    if info.acc_additive_penalties is not None:
        tokens, ancestry = trees.draft_token.view(-1, width).long(), _ancestry(trees)
        logits = output.next_token_logits.unflatten(0, (-1, width))
        for row, request in enumerate(batch.reqs):
            if _has_penalties(request.sampling_params):
                before = _counts_before(request, batch.seq_lens[row], logits[row, 0])
                counts = before.repeat(width, 1).scatter_add_(1, tokens[row].expand(width, -1), ancestry[row])
                # SGLang's own count of the output is never too high, so it still forbids the stop tokens.
                _penalise(logits[row], counts, request.sampling_params, info.acc_additive_penalties[row].isinf())
                counts_by_row[row] = counts

    with _own_sampling(batch, width):
        predictions, lengths, paths = sample(trees, batch, output, *more, **options)

    last_nodes = paths.gather(1, lengths.long().unsqueeze(1) - 1).long() % width
    for row, counts in counts_by_row.items():
        request = batch.reqs[row]
        request.output_counts = _Counts(counts[last_nodes[row]].squeeze(0), request.retraction_count)
    return predictions, lengths, paths


def _has_penalties(parameters: Any) -> bool:
    is_penalised = parameters.frequency_penalty or parameters.presence_penalty or parameters.repetition_penalty != 1
    return bool(is_penalised or parameters.min_new_tokens)


def _ancestry(trees: Any) -> Any:
    """For each request and node, 1 for that node and for each one above it. Links only lead to later nodes."""
    first_children, next_siblings = trees.retrieve_next_token, trees.retrieve_next_sibling
    size, width = first_children.shape
    rows = torch.arange(size, device=first_children.device)
    ancestry = torch.zeros(size, width + 1, width, device=rows.device)  # A missing link is -1, which is the spare row.
    for node in range(width):
        ancestry[rows, next_siblings[:, node]] = ancestry[:, node].clone()
        ancestry[:, node, node].fill_(1)
        ancestry[rows, first_children[:, node]] = ancestry[:, node].clone()
    return ancestry[:, :width]


def _counts_before(request: Any, length: Any, logits: Any) -> Any:
    """`length` is that of the prompt and the output before the tree. Just after prefill, the request has all of it."""
    counts: _Counts | None = getattr(request, "output_counts", None)
    if counts and counts.retractions == request.retraction_count:
        return counts.by_token
    output = torch.tensor(list(request.output_ids), dtype=torch.int64).to(logits.device, non_blocking=True)
    is_before = torch.arange(len(output), device=logits.device) < length - len(request.origin_input_ids)
    return torch.zeros(len(logits), device=logits.device).scatter_add_(0, output, is_before.float())


def _penalise(logits: Any, counts: Any, parameters: Any, is_stop_token: Any) -> None:
    """In place, and in the order of SGLang's plain sampler. There is a row for each node."""
    is_present = counts > 0
    logits -= counts * parameters.frequency_penalty + is_present * parameters.presence_penalty
    factors = torch.where(is_present, parameters.repetition_penalty, 1.0)
    logits.copy_(torch.where(logits < 0, logits * factors, logits / factors))
    is_too_short = counts.sum(dim=1, keepdim=True) < parameters.min_new_tokens
    logits.masked_fill_(is_too_short & is_stop_token, -torch.inf)


@contextlib.contextmanager
def _own_sampling(batch: Any, width: int) -> Iterator[None]:
    """Switches SGLang's penalties off, and adds `min_p` to `top_p`, which is its last step before the draw."""
    info, keep_top_p = batch.sampling_info, eagle_utils.top_p_renorm_prob

    def keep_top_p_and_min_p(probabilities: Any, top_ps: Any) -> Any:
        if info.need_top_p_sampling:
            probabilities = keep_top_p(probabilities, top_ps)
        least = probabilities.amax(dim=-1, keepdim=True) * info.min_ps.repeat_interleave(width).unsqueeze(1)
        return torch.nn.functional.normalize(probabilities * (probabilities >= least), p=1)

    batch.sampling_info = dataclasses.replace(info, acc_additive_penalties=None, acc_scaling_penalties=None)
    if info.need_min_p_sampling:
        batch.sampling_info.need_top_p_sampling = True
        eagle_utils.top_p_renorm_prob = keep_top_p_and_min_p
    try:
        yield
    finally:
        batch.sampling_info, eagle_utils.top_p_renorm_prob = info, keep_top_p
