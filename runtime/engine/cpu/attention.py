"""Attention for gpt-oss's layers, in plain PyTorch.

SGLang's `torch_native` back end has no sinks, and it reads a sliding-window layer's cache at the places where the full
layers keep their tokens, which is right only until the first slot is reused. Every other layer is left to it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from sglang.srt.layers.attention.torch_native_backend import TorchNativeAttnBackend
from sglang.srt.layers.radix_attention import AttentionType
from sglang.srt.mem_cache.memory_pool import KVWriteLoc

# Scores are worked out for this many queries at a time, which bounds their memory.
_QUERY_BLOCK = 256


class WindowAndSinkAttention(TorchNativeAttnBackend):  # type: ignore[misc]
    def forward_extend(
        self, q: Any, k: Any, v: Any, layer: Any, batch: Any, save_kv_cache: bool = True, sinks: Any = None
    ) -> Any:
        if sinks is None and not _has_window(layer):
            return super().forward_extend(q, k, v, layer, batch, save_kv_cache)
        self._save(k, v, layer, batch, save_kv_cache)
        return self._attend_all(q, layer, batch, batch.extend_seq_lens.tolist(), sinks)

    def forward_decode(
        self, q: Any, k: Any, v: Any, layer: Any, batch: Any, save_kv_cache: bool = True, sinks: Any = None
    ) -> Any:
        if sinks is None and not _has_window(layer):
            return super().forward_decode(q, k, v, layer, batch, save_kv_cache)
        self._save(k, v, layer, batch, save_kv_cache)
        return self._attend_all(q, layer, batch, [1] * batch.batch_size, sinks)

    def _save(self, keys: Any, values: Any, layer: Any, batch: Any, is_wanted: bool) -> None:
        if is_wanted and keys is not None:
            place = KVWriteLoc(batch.out_cache_loc, self.swa_out_cache_loc)
            self.token_to_kv_pool.set_kv_buffer(layer, place, keys, values)

    def _attend_all(self, queries: Any, layer: Any, batch: Any, query_counts: Sequence[int], sinks: Any) -> Any:
        """`queries` holds each request's new tokens in turn, and `query_counts` says how many each has."""
        by_request = queries.reshape(-1, layer.tp_q_head_num, layer.qk_head_dim).split(query_counts)
        outputs = []
        for new, row, length in zip(by_request, batch.req_pool_indices.tolist(), batch.seq_lens.tolist(), strict=True):
            slots = self.req_to_token_pool.req_to_token[row]
            position = length - len(new)
            for block in new.split(_QUERY_BLOCK):
                outputs.append(self._attend(block, position, slots, layer, sinks))
                position += len(block)
        return torch.cat(outputs).flatten(1).to(queries.dtype)

    def _attend(self, queries: Any, position: int, slots: Any, layer: Any, sinks: Any) -> Any:
        """For consecutive tokens of one request, from `position` on. `slots` has each token's place in the cache."""
        pool = self.token_to_kv_pool
        end = position + len(queries)
        reach = layer.sliding_window_size if _has_window(layer) else end
        start = max(position - reach, 0)
        slots = slots[start:end]
        if self.use_sliding_window_kv_pool and pool.layers_mapping[layer.layer_id][1]:
            slots = pool.translate_loc_from_full_to_swa(slots)
        heads_per_key = layer.tp_q_head_num // layer.tp_k_head_num
        keys = pool.get_key_buffer(layer.layer_id)[slots].float().repeat_interleave(heads_per_key, dim=1)
        values = pool.get_value_buffer(layer.layer_id)[slots].float().repeat_interleave(heads_per_key, dim=1)

        scores = torch.einsum("qhd,khd->hqk", queries.float(), keys) * layer.scaling
        distance = torch.arange(position, end).unsqueeze(1) - torch.arange(start, end)
        scores.masked_fill_((distance < 0) | (distance > reach), -torch.inf)
        if sinks is not None:  # A sink is one more score for each head. It takes its share, and has no value.
            scores = torch.cat([scores, sinks.float().view(-1, 1, 1).expand(-1, len(queries), 1)], dim=-1)
        shares = scores.softmax(dim=-1)[..., : len(keys)]
        return torch.einsum("hqk,khd->qhd", shares, values)


def _has_window(layer: Any) -> bool:
    is_causal = not layer.is_cross_attention and layer.attn_type == AttentionType.DECODER
    return is_causal and (layer.sliding_window_size or -1) > 0
