"""Stand-ins for the kernels of speculative decoding, so that SGLang's own workers run on plain PyTorch.

Each pass, a request has a *tree* of `width` tokens. Its root is the last token drawn, and the rest are drafts, each
after its parent. The model reads the whole tree at once and draws a token at every node. From the root, the request
follows the drafts that match what was drawn.

A kernel writes its results into the tensors that it is given, and so do these.
"""

import os
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from runtime.engine.cpu.attention import DraftAttention, PlainAttention
from runtime.engine.internals.hooks import wrap
from runtime.engine.internals.sampling import seeded_draw


def install() -> None:
    # NGRAM's worker imports one kernel from this module, and the real one would load CUDA's driver.
    kernels = sys.modules["sgl_kernel.speculative"] = ModuleType("sgl_kernel.speculative")
    vars(kernels)["reconstruct_indices_from_tree_mask"] = _link_trees

    os.environ["SGLANG_NATIVE_MOVE_KV_CACHE"] = "1"
    wrap("mem_cache.memory_pool.MHATokenToKVPool._init_kv_copy_and_warmup", lambda *_: None)
    wrap("mem_cache.allocation.assign_req_to_token_pool_func", _assign_slots)
    wrap("managers.overlap_utils.gather_spec_extras", _gather_rows)
    wrap("speculative.spec_utils.move_accept_tokens_to_target_kvcache", _move_accepted)
    wrap("speculative.draft_utils.DraftBackendFactory.create_decode_backend", _draft_steps)
    wrap("speculative.draft_utils.DraftBackendFactory.create_draft_extend_backend", _draft_extension)
    wrap("speculative.eagle_worker_common.assign_draft_cache_locs_contiguous_func", _draft_slots)
    wrap("speculative.eagle_worker_common.fill_bonus_tokens_func", _last_accepted)
    wrap("speculative.eagle_utils.build_tree_kernel_efficient_func", _build_trees)
    wrap("speculative.eagle_utils.verify_tree_greedy_func", _verify_greedy)
    wrap("speculative.eagle_utils._verify_coins", _coins)

    from sglang.srt.speculative import eagle_utils

    # Without CUDA these three are None, so there is nothing to wrap.
    eagle_utils.tree_speculative_sampling_target_only = _verify_sampled
    eagle_utils.top_k_renorm_prob = _keep_top_k
    eagle_utils.top_p_renorm_prob = _keep_top_p


def tree_slots(*, req_pool_indices: Any, req_to_token: Any, start_offset: Any, draft_token_num: int, **_: Any) -> Any:
    """The cache's slots for the next `draft_token_num` tokens of each request."""
    columns = start_offset.unsqueeze(1) + torch.arange(draft_token_num)
    return req_to_token[req_pool_indices.unsqueeze(1), columns].flatten().long()


def _draft_slots(
    _: object, rows: Any, table: Any, lengths: Any, out: Any, branches: int, steps: int, **__: Any
) -> None:
    count = branches * steps
    out.copy_(tree_slots(req_pool_indices=rows, req_to_token=table, start_offset=lengths, draft_token_num=count))


def _assign_slots(_: object, rows: Any, table: Any, starts: Any, ends: Any, slots: Any, batch_size: int) -> None:
    for row, start, end, own in zip(rows, starts, ends, slots.split((ends - starts).tolist()), strict=True):
        table[row, start:end] = own


def _gather_rows(_: object, rows: Any, *buffers: Any) -> list[Any]:
    return [None if buffer is None else buffer[rows] for buffer in buffers]


def _move_accepted(_: object, batch: Any, accepted: Any, counts: Any, allocator: Any) -> None:
    """The accepted path's keys and values go to the first of its tree's slots."""
    slots, is_accepted = batch.out_cache_loc, accepted >= 0
    first_slots = slots.view(len(accepted), -1)[:, : accepted.shape[1]]
    allocator.get_kvcache().move_kv_cache(first_slots[is_accepted], slots[accepted[is_accepted]])


def _last_accepted(_: object, tokens: Any, counts: Any, out: Any, stride: int, batch_size: int) -> None:
    out.copy_(tokens.view(batch_size, stride)[torch.arange(batch_size), counts.long() - 1])


def _draft_steps(_: object, factory: Any) -> Any:
    steps = factory.speculative_num_steps
    backends = [DraftAttention(factory.draft_model_runner, step, steps) for step in range(steps)]
    return SimpleNamespace(attn_backends=backends, init_forward_metadata=lambda batch: None)


def _draft_extension(_: object, factory: Any) -> Any:
    return PlainAttention(factory.draft_model_runner)


def _build_trees(_: object, expanded: Any, chosen: Any, lengths: Any, mask: Any, *more: Any) -> None:
    """A draft model has proposed `branches` candidates after the root, and as many after each `expanded` candidate.

    Candidates are numbered in that order. The `chosen` ones become the tree, and `mask` says what each of them sees.
    """
    *links, branches, _, width, _ = more
    ancestry = torch.eye(width, dtype=torch.bool).repeat(len(lengths), 1, 1)
    for tree, parents, candidates in zip(ancestry, expanded.tolist(), chosen.tolist(), strict=True):
        for node, candidate in enumerate(candidates, start=1):
            group = candidate // branches
            tree[node] |= tree[candidates.index(parents[group]) + 1 if group else 0]
    _link_trees(ancestry, lengths, *links, len(lengths), width)
    rows = [torch.nn.functional.pad(tree, (int(n), 0), value=True) for tree, n in zip(ancestry, lengths, strict=True)]
    whole = torch.cat([each.flatten() for each in rows])
    mask[: len(whole)] = whole


def _link_trees(ancestry: Any, lengths: Any, *more: Any) -> None:
    """`ancestry` marks, for each node, itself and the nodes above it."""
    from sglang.srt.speculative.ngram_worker import _derive_tree_links

    positions, numbers, first_children, next_siblings, batch_size, width = more
    depths = ancestry.view(batch_size, width, width).sum(dim=-1) - 1
    positions.copy_((lengths.unsqueeze(1) + depths).flatten())
    numbers.copy_(torch.arange(batch_size * width).view(batch_size, width))
    first_children[:], next_siblings[:] = _derive_tree_links(ancestry.numpy(), batch_size, width)


def _verify_greedy(
    _: object, *, target_predict: Any, retrieve_next_token: Any, retrieve_next_sibling: Any, **more: Any
) -> tuple[Any, Any, Any]:
    return _follow(target_predict, retrieve_next_token, retrieve_next_sibling, **more)


def _verify_sampled(
    *, target_probs: Any, uniform_samples: Any, retrive_next_token: Any, retrive_next_sibling: Any, **more: Any
) -> None:
    cumulative = target_probs.double().cumsum(dim=-1)
    drawn = torch.searchsorted(cumulative, uniform_samples.unsqueeze(-1) * cumulative[..., -1:], right=True)
    _follow(drawn.squeeze(-1), retrive_next_token, retrive_next_sibling, **more)


def _follow(
    drawn: Any,
    first_children: Any,
    next_siblings: Any,
    *,
    candidates: Any,
    predicts: Any,
    accept_index: Any,
    accept_token_num: Any,
    **_: Any,
) -> tuple[Any, Any, Any]:
    """Writes the token drawn at each node, the numbers of the nodes on each path, and its count of drafts."""
    predicts.copy_(drawn.flatten())
    trees = zip(candidates.tolist(), drawn.tolist(), first_children.tolist(), next_siblings.tolist(), strict=True)
    for row, (drafts, tokens, first_child, next_sibling) in enumerate(trees):
        path = [0]
        node = first_child[0]
        while node != -1 and len(path) < accept_index.shape[1]:
            if drafts[node] == tokens[path[-1]]:
                path.append(node)
                node = first_child[node]
            else:
                node = next_sibling[node]
        accept_index[row, : len(path)] = torch.tensor(path) + row * len(drafts)
        accept_token_num[row] = len(path) - 1
    return predicts, accept_index, accept_token_num


def _coins(_: object, *, sampling_info: Any, seq_lens: Any, candidates: Any, **__: Any) -> tuple[Any, None]:
    """One random number for each node. Along a chain of drafts, a seed gives those that it gives plain decoding."""
    if sampling_info.sampling_seed is None:
        return torch.rand(candidates.shape, dtype=torch.float64), None
    rows = zip(sampling_info.sampling_seed.tolist(), seq_lens.tolist(), strict=True)
    coins = [[seeded_draw(seed, length + node) for node in range(candidates.shape[1])] for seed, length in rows]
    return torch.tensor(coins, dtype=torch.float64), None


def _keep_top_k(probabilities: Any, top_ks: Any) -> Any:
    top_ks = top_ks.clamp(max=probabilities.shape[1]).long()
    least = probabilities.topk(int(top_ks.max())).values.gather(1, top_ks.unsqueeze(1) - 1)
    return torch.nn.functional.normalize(probabilities * (probabilities >= least), p=1)


def _keep_top_p(probabilities: Any, top_ps: Any) -> Any:
    ranked = probabilities.topk(int(probabilities.count_nonzero(dim=1).max())).values
    is_outside = ranked.cumsum(dim=-1) - ranked > top_ps.unsqueeze(1)
    least = ranked.masked_fill(is_outside, 1).amin(dim=-1, keepdim=True)
    return torch.nn.functional.normalize(probabilities * (probabilities >= least), p=1)
