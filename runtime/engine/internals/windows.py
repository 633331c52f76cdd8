"""Keeps a sliding-window cache reusable where prompts branch. Only a scheduler imports this module.

Half of gpt-oss's layers attend to the last 128 tokens only, and SGLang frees their state for all earlier ones. A prompt
can reuse a cached prefix only if the window at that prefix's end is still there. SGLang keeps a window at each
*checkpoint*, which is when it inserts a request into the radix tree: after each chunk of prefill, and at the end.

Two things are changed here:

- A prompt that finds the full layers cached further than the window has met a branch. SGLang then makes its checkpoint
  at the branch instead of at the prompt's end, which is where the next turn will branch. Here it makes both.
- Checkpoints are added at the ends of long messages, such as a system prompt that other sessions will share.

Each costs one window, which the cache may evict like any other. All the rest is freed as before.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from runtime.engine.internals.hooks import wrap

# A checkpoint takes time in proportion to its position, so they are spaced in proportion to it too. A prompt that
# branches at a message's end then prefills again at most this many tokens, or this share of its common prefix.
_LEAST_GAP = 512
_LEAST_GAP_SHARE = 1 / 8


def keep_windows_at_branches() -> None:
    wrap("mem_cache.unified_radix_cache.UnifiedRadixCache.checkpoint_into_tree", _checkpoint_at_branches)


def _checkpoint_at_branches(
    checkpoint: Callable[..., None], cache: Any, request: Any, *, up_to: int, **more: Any
) -> None:
    if cache.supports_swa() and not cache.supports_mamba() and not cache.disable:
        positions = set(_long_message_ends(request, up_to))
        branch = request.swa_branching_seqlen
        if branch is not None and branch <= up_to:
            positions.add(branch)
            request.swa_branching_seqlen = None
        # A finished request hands over all the windows that it still has, with one checkpoint.
        if not request.finished():
            extra_token = int(cache.tree_core.is_eagle)  # EAGLE's keys are pairs of tokens.
            for position in sorted(positions):
                if request.kv.cache_protected_len < position < up_to - extra_token:
                    checkpoint(cache, request, up_to=position + extra_token, **more)
    checkpoint(cache, request, up_to=up_to, **more)


def _long_message_ends(request: Any, up_to: int) -> Iterator[int]:
    """In the part of the prompt that is not in the tree yet. Every format ends a message with a control token."""
    last = start = request.kv.cache_protected_len
    unseen = request.origin_input_ids[start:up_to]
    if len(unseen) < _LEAST_GAP:
        return
    is_control = torch.isin(torch.tensor(unseen), _control_tokens(request.tokenizer))
    for offset in is_control.nonzero().flatten().tolist():
        end = start + offset + 1
        if end - last >= max(_LEAST_GAP, end * _LEAST_GAP_SHARE):
            yield end
            last = end


@functools.cache
def _control_tokens(tokenizer: Any) -> Any:
    return torch.tensor(list(tokenizer.get_added_vocab().values()), dtype=torch.int64)
