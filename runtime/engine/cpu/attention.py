"""Attention in plain PyTorch, with sinks, sliding windows and the trees of speculative decoding.

SGLang's `torch_native` back end has neither sinks nor trees. It reads a sliding-window layer's cache at the places
where the full layers keep their tokens, which is right only until the first slot is reused. And to extend a cached
prefix, it works out every score of that prefix again. It keeps the rest: plain decoding, and models with an encoder.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from sglang.srt.layers.attention.torch_native_backend import TorchNativeAttnBackend
from sglang.srt.layers.radix_attention import AttentionType
from sglang.srt.mem_cache.memory_pool import KVWriteLoc

# Scores are worked out for this many queries at a time, which bounds their memory.
_QUERY_BLOCK = 256


class PlainAttention(TorchNativeAttnBackend):  # type: ignore[misc]
    def forward_extend(
        self, q: Any, k: Any, v: Any, layer: Any, batch: Any, save_kv_cache: bool = True, sinks: Any = None
    ) -> Any:
        if batch.encoder_lens is not None or layer.attn_type == AttentionType.ENCODER_ONLY:
            return super().forward_extend(q, k, v, layer, batch, save_kv_cache)
        self._save(k, v, layer, batch, save_kv_cache)
        if batch.forward_mode.is_target_verify():
            outputs = self._attend_trees(q, layer, batch, sinks)
        else:
            outputs = self._attend_in_order(q, layer, batch, batch.extend_seq_lens.tolist(), sinks)
        return torch.cat(list(outputs))

    def forward_decode(
        self, q: Any, k: Any, v: Any, layer: Any, batch: Any, save_kv_cache: bool = True, sinks: Any = None
    ) -> Any:
        if sinks is None and not _has_window(layer):
            return super().forward_decode(q, k, v, layer, batch, save_kv_cache)
        self._save(k, v, layer, batch, save_kv_cache)
        return torch.cat(list(self._attend_in_order(q, layer, batch, [1] * batch.batch_size, sinks)))

    def _save(self, keys: Any, values: Any, layer: Any, batch: Any, is_wanted: bool) -> None:
        if is_wanted and keys is not None:
            place = KVWriteLoc(batch.out_cache_loc, self.swa_out_cache_loc)
            self.token_to_kv_pool.set_kv_buffer(layer, place, keys, values)

    def _requests(self, batch: Any) -> Iterator[tuple[Any, int]]:
        """For each request, its tokens' places in the cache, and its length."""
        for row, length in zip(batch.req_pool_indices.tolist(), batch.seq_lens.tolist(), strict=True):
            yield self.req_to_token_pool.req_to_token[row], length

    def _attend_in_order(self, q: Any, layer: Any, batch: Any, counts: Sequence[int], sinks: Any) -> Iterator[Any]:
        """`q` holds each request's last tokens in turn, and `counts` says how many each has."""
        for new, (slots, length) in zip(q.split(counts), self._requests(batch), strict=True):
            position = length - len(new)
            for block in new.split(_QUERY_BLOCK):
                start, end = _first_in_reach(layer, position), position + len(block)
                distances = torch.arange(position, end).unsqueeze(1) - torch.arange(start, end)
                yield self._attend(block, slots[start:end], distances, layer, sinks)
                position = end

    def _attend_trees(self, q: Any, layer: Any, batch: Any, sinks: Any) -> Iterator[Any]:
        """Each request has a tree of drafts past its length, in which a token sees only its own ancestors."""
        width, masks = batch.spec_info.draft_token_num, batch.spec_info.custom_mask
        trees = zip(q.split(width), batch.positions.split(width), self._requests(batch), strict=True)
        for tree, positions, (slots, length) in trees:
            start, end = _first_in_reach(layer, length), length + width
            mask, masks = masks[: width * end].view(width, end), masks[width * end :]
            distances = positions.unsqueeze(1) - torch.cat([torch.arange(start, length), positions])
            yield self._attend(tree, slots[start:end], distances.masked_fill(~mask[:, start:], -1), layer, sinks)

    def _attend(self, q: Any, slots: Any, distances: Any, layer: Any, sinks: Any) -> Any:
        """`distances` says how far back each slot's token lies from each query. It is negative for a hidden one."""
        pool = self.token_to_kv_pool
        if self.use_sliding_window_kv_pool and pool.layers_mapping[layer.layer_id][1]:
            slots = pool.translate_loc_from_full_to_swa(slots)
        heads_per_key = layer.tp_q_head_num // layer.tp_k_head_num
        keys = pool.get_key_buffer(layer.layer_id)[slots].float().repeat_interleave(heads_per_key, dim=1)
        values = pool.get_value_buffer(layer.layer_id)[slots].float().repeat_interleave(heads_per_key, dim=1)
        queries = q.reshape(-1, layer.tp_q_head_num, layer.qk_head_dim).float()

        scores = torch.einsum("qhd,khd->hqk", queries * layer.scaling, keys)
        is_hidden = distances < 0
        if _has_window(layer):
            is_hidden |= distances > layer.sliding_window_size
        scores.masked_fill_(is_hidden, -torch.inf)
        if sinks is not None:  # A sink is one more score for each head. It takes its share, and has no value.
            scores = torch.cat([scores, sinks.float().view(-1, 1, 1).expand(-1, len(queries), 1)], dim=-1)
        shares = scores.softmax(dim=-1)[..., : len(keys)]
        return torch.einsum("hqk,khd->qhd", shares, values).flatten(1).to(q.dtype)


class DraftAttention(PlainAttention):
    """One of a draft model's steps. Past its length, a request has a run of `steps` slots for each of its branches."""

    def __init__(self, model_runner: Any, step: int, steps: int) -> None:
        super().__init__(model_runner)
        self._step = step
        self._steps = steps

    def forward_decode(
        self, q: Any, k: Any, v: Any, layer: Any, batch: Any, save_kv_cache: bool = True, sinks: Any = None
    ) -> Any:
        self.init_forward_metadata(batch)
        self._save(k, v, layer, batch, save_kv_cache)
        outputs = []
        for branches, (slots, length) in zip(q.chunk(batch.batch_size), self._requests(batch), strict=True):
            for branch, query in enumerate(branches):
                first = length + branch * self._steps
                seen = torch.cat([slots[:length], slots[first : first + self._step + 1]])
                distances = torch.arange(len(seen)).flip(0).unsqueeze(0)
                outputs.append(self._attend(query, seen, distances, layer, sinks))
        return torch.cat(outputs)


def _has_window(layer: Any) -> bool:
    is_causal = not layer.is_cross_attention and layer.attn_type != AttentionType.ENCODER_ONLY
    return is_causal and (layer.sliding_window_size or -1) > 0


def _first_in_reach(layer: Any, position: int) -> int:
    return max(position - layer.sliding_window_size, 0) if _has_window(layer) else 0
