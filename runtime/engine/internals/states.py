"""Keeps a recurrent model's cache reusable where prompts branch. Only a scheduler imports this module.

Most layers of Qwen3.5, Nemotron 3 or LFM2 keep one state for the whole sequence in place of each token's keys and
values. A prompt can reuse a cached prefix only up to a *checkpoint*, where that state was saved. SGLang saves one in
each pass of prefill, near the pass's end, and at intervals while it decodes.

Those miss the places where agents' prompts branch:

- Sessions share a system prompt, and part after it.
- A new turn drops the last turn's reasoning, so it parts from the cache just after that turn's question. The
  checkpoint near the end of that prompt may lie a few tokens too far, in the opening of the reply.
- A prompt that finds the other layers cached further than the state has met some other branch. SGLang then saves its
  checkpoint at that branch, and none for the session's own next turn.

Here a pass is cut short at a long message's end and at a branch, which leaves a checkpoint there. The last pass saves
its checkpoint at the end of the last message. A checkpoint is as large as thousands of tokens' keys and values, so
there are far fewer of them than `windows` makes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sglang.srt.runtime_context import get_exec, mamba_checkpoint_grid

from runtime.engine.internals.hooks import wrap

# A cut costs a forward pass and a state, so it has to save this many tokens. One at a message's end may never be
# used, so it also has to save this share of all that comes before it.
_LEAST_GAP = 512
_LEAST_GAP_SHARE = 1 / 4


def keep_states_at_branches() -> None:
    wrap("managers.schedule_policy.PrefillAdder.add_one_req", _add_first_pass)
    wrap("managers.schedule_policy.PrefillAdder.add_chunked_req", _add_later_pass)
    wrap("managers.schedule_batch.ScheduleBatch._mamba_radix_cache_v2_req_prepare_for_extend", _save_before_the_reply)


def _add_first_pass(
    add: Callable[..., Any], adder: Any, request: Any, has_chunked_req: bool, truncation_align_size: int | None
) -> Any:
    budget = adder.rem_chunk_tokens
    # SGLang follows one unfinished prompt at a time. Its deterministic mode takes passes of a fixed size only.
    if not has_chunked_req and not truncation_align_size:
        _cut_short(adder, request, request.prefix_len + request.host_hit_length)
    verdict = add(adder, request, has_chunked_req, truncation_align_size)
    if request not in adder.can_run_list[-1:]:
        adder.rem_chunk_tokens = budget
    return verdict


def _add_later_pass(add: Callable[..., Any], adder: Any, request: Any) -> Any:
    _cut_short(adder, request, request.prefix_len)
    return add(adder, request)


def _cut_short(adder: Any, request: Any, start: int) -> None:
    """Lowers the pass's budget of tokens, so that it ends where the prompt's next checkpoint belongs."""
    cache = adder.tree_cache
    if not adder.rem_chunk_tokens or cache.disable or not cache.supports_mamba():
        return
    ends = _message_ends(request, start)
    places = [end for end in ends if end - start >= max(_LEAST_GAP, end * _LEAST_GAP_SHARE)]
    if (request.mamba_branching_seqlen or 0) - start >= _LEAST_GAP:
        places.append(request.mamba_branching_seqlen)
    if not places:
        return
    if not get_exec().mamba.enable_mamba_extra_buffer:  # Only the state at a pass's very end can be saved.
        length = min(places) - start
    else:
        length = _round_down(min(places) - start, cache)
        if ends and length >= _round_down(ends[-1] - start, cache):  # The last pass saves this one, with no cut.
            return
    if length:
        adder.rem_chunk_tokens = min(adder.rem_chunk_tokens, length)


def _save_before_the_reply(prepare: Callable[..., Any], batch: Any, request: Any) -> Any:
    """SGLang saves the pass's checkpoint at `mamba_branching_seqlen`, if the pass goes past that."""
    start = request.prefix_len
    branch = request.mamba_branching_seqlen
    ends = _message_ends(request, start)
    if ends and (length := _round_down(ends[-1] - start, batch.tree_cache)):
        request.mamba_branching_seqlen = start + length
    try:
        return prepare(batch, request)
    finally:
        request.mamba_branching_seqlen = branch


def _message_ends(request: Any, start: int) -> list[int]:
    """The prompt's positions, past `start`, that follow a stop token. Chat templates end each message with one."""
    stop_tokens = list(request.sampling_params.stop_token_ids or ())
    offsets = np.flatnonzero(np.isin(request.origin_input_ids[start:-1], stop_tokens))
    return list(map(int, start + offsets + 1))


def _round_down(length: int, cache: Any) -> int:
    """The kernels have the state only after each whole chunk of a pass's tokens."""
    grid: int = mamba_checkpoint_grid(cache.page_size)
    return length - length % grid
