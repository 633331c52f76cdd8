"""Qwen3.5's recurrent layers (the gated delta rule) in plain PyTorch.

A request's state lies in a slot of SGLang's pool, and has two parts: the convolution's last inputs, and a matrix for
each head. SGLang clears or fills the slot before a request's first pass. When it wants a checkpoint, it names a second
slot and a position, and the state at that position is copied there.
"""

from collections.abc import Iterator
from typing import Any

import torch
from sglang.kernels.ops.attention.fla import layernorm_gated
from sglang.srt.models import qwen3_5
from sglang.srt.runtime_context import mamba_cache_chunk_size
from torch.nn import functional
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_chunk_gated_delta_rule

from runtime.engine.internals.hooks import wrap


def install() -> None:
    wrap("layers.attention.linear.gdn_backend.GDNAttnBackend.forward_extend", _forward)
    wrap("layers.attention.linear.gdn_backend.GDNAttnBackend.forward_decode", _forward)
    wrap(
        "models.qwen3_5.fused_sigmoid_mul", lambda _, values, gate, **__: values * gate.reshape(values.shape).sigmoid()
    )
    qwen3_5._GDN_FUSED_QKVZBA_RATIOS = ()  # For no ratio of heads is there a kernel that splits the projections.
    layernorm_gated.RMSNorm.forward = _gated_norm


def _gated_norm(norm: Any, values: Any, gate: Any = None) -> Any:
    options = norm.eps, norm.group_size, norm.norm_before_gate
    return layernorm_gated.rms_norm_ref(values, norm.weight, norm.bias, gate, *options)


def _forward(_: object, backend: Any, layer: Any, forward_batch: Any, mixed_qkv: Any, a: Any, b: Any, **__: Any) -> Any:
    pool = backend.req_to_token_pool
    cache = pool.mamba2_layer_cache(layer.layer_id)
    recent_inputs, matrices = cache.conv[0], cache.temporal
    log_decays = -layer.A_log.float().exp() * functional.softplus(a.float() + layer.dt_bias.float())
    strengths = b.float().sigmoid()
    outputs = []
    for tokens, slot, checkpoint_slot in _runs(forward_batch, pool):
        convolved = _convolve(layer, mixed_qkv[tokens], recent_inputs[slot])
        outputs.append(_recur(layer, convolved, log_decays[tokens], strengths[tokens], matrices[slot]))
        if checkpoint_slot is not None:
            recent_inputs[checkpoint_slot] = recent_inputs[slot]
            matrices[checkpoint_slot] = matrices[slot]
    return torch.cat(outputs, dim=1).to(mixed_qkv.dtype)


def _runs(batch: Any, pool: Any) -> Iterator[tuple[slice, int, int | None]]:
    """The batch's tokens, cut at each request's end and at each checkpoint. With each run come its two slots."""
    is_decode = batch.forward_mode.is_decode()
    start = 0
    for row, slot in enumerate(pool.get_mamba_indices(batch.req_pool_indices).tolist()):
        end = start + (1 if is_decode else batch.extend_seq_lens_cpu[row])
        if batch.mamba_track_mask is not None and batch.mamba_track_mask[row]:
            count = 1
            if not is_decode:  # The position is rounded down to a whole number of the kernel's chunks.
                count = int(batch.mamba_track_seqlens[row]) - batch.extend_prefix_lens_cpu[row]
                count -= count % mamba_cache_chunk_size()
            yield slice(start, start + count), slot, int(batch.mamba_track_indices[row])
            start += count
        if start < end:
            yield slice(start, end), slot, None
        start = end


def _convolve(layer: Any, inputs: Any, recent_inputs: Any) -> Any:
    """Updates `recent_inputs`."""
    channels = torch.cat([recent_inputs.float(), inputs.T.float()], dim=1)
    recent_inputs.copy_(channels[:, -recent_inputs.shape[1] :])
    weights = layer.conv_weights.float().unsqueeze(1)
    return functional.silu(functional.conv1d(channels, weights, groups=len(channels))).T


def _recur(layer: Any, convolved: Any, log_decays: Any, strengths: Any, matrices: Any) -> Any:
    """Updates `matrices`, which SGLang keeps transposed."""
    queries, keys, values = convolved.unsqueeze(0).split([layer.q_dim, layer.k_dim, layer.v_dim], dim=-1)
    values_per_key = layer.num_v_heads // layer.num_k_heads
    outputs, new_matrices = torch_chunk_gated_delta_rule(
        queries.unflatten(-1, (layer.num_k_heads, -1)).repeat_interleave(values_per_key, dim=2),
        keys.unflatten(-1, (layer.num_k_heads, -1)).repeat_interleave(values_per_key, dim=2),
        values.unflatten(-1, (layer.num_v_heads, -1)),
        log_decays.unsqueeze(0),
        strengths.unsqueeze(0),
        chunk_size=min(len(convolved), 64),
        initial_state=matrices.mT.unsqueeze(0).float(),
        output_final_state=True,
        use_qk_l2norm_in_kernel=True,
    )
    matrices.copy_(new_matrices[0].mT)
    return outputs
