"""Sizes the pool that sliding-window layers keep their state in. Only a scheduler imports this module.

SGLang gives those layers 0.8 slots for each slot of the full layers, however small their window is. On gpt-oss that is
44% of the cache's memory, for windows of 128 tokens. Here the pool gets what three things need, and the full layers get
the rest:

- the chunks of prefill that are in flight,
- each running request: the window at its prompt's end, the window that moves with its output, and some slack, and
- each idle session: the windows at its latest checkpoints. Older ones are evicted in the order of their last use, so
  there have to be enough for an idle session's to outlast those that the busy ones leave behind.

A pool that is too small for a chunk and a request makes the scheduler wait for ever, and say nothing. That is refused.
"""

import bisect
import math
from collections.abc import Callable
from typing import Any

from sglang.srt.environ import envs
from sglang.srt.mem_cache.allocation_sizing import get_alloc_len_per_decode
from sglang.srt.mem_cache.swa_memory_pool import SWAKVPool
from sglang.srt.model_executor.pool_configurator import HybridSWAPoolConfigurator
from sglang.srt.runtime_context import get_memory, get_parallel, get_schedule, get_spec

from runtime.engine.internals.hooks import wrap

_WINDOWS_PER_SESSION = 4
_HOST_WINDOWS_PER_SESSION = 16
"""Sessions stay on the host for longer, and host memory is cheap."""
_SESSIONS_PER_CONTEXT = 16
"""The pool is planned for a cache full of short sessions, each a sixteenth of the model's context."""
_LONGEST_PLANNED_CONTEXT = 262_144


def size_window_pools() -> None:
    wrap("model_executor.pool_configurator.create_memory_pool_configurator", _create_configurator)
    wrap("mem_cache.hicache_auto_size.auto_size_hicache", _size_host_windows)


def _create_configurator(create: Callable[[Any], Any], model: Any) -> Any:
    """SGLang has rules of its own for other layouts, such as one pool for all layers, and those stay."""
    configurator = create(model)
    has_two_pools = type(configurator) is HybridSWAPoolConfigurator and not get_memory().enable_unified_memory
    if has_two_pools and model.sliding_window_size and model.layer_info.full_attention_layer_ids:
        return _Configurator(model)
    return configurator


class _Configurator(HybridSWAPoolConfigurator):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        schedule = get_schedule()
        self._context = model.model_config.context_len
        self._most_running = (schedule.max_running_requests or 0) // model.attn_dp_size
        self._given_ratio = schedule.swa_full_tokens_ratio
        # SGLang itself sets 1 for a model whose pools have to be alike.
        self._keeps_given_ratio = schedule._swa_full_tokens_ratio_explicitly_set or self._given_ratio == 1

        is_chunked = (schedule.chunked_prefill_size or 0) > 0
        chunks_in_flight = 1 + get_parallel().pp_size
        self._prefill_tokens = chunks_in_flight * schedule.chunked_prefill_size if is_chunked else self._context
        # Old slots are freed only every so many passes, and a speculating pass takes several.
        unfreed = envs.SGLANG_SWA_EVICTION_INTERVAL.get() * (get_spec().speculative_num_draft_tokens or 1)
        drafted = 2 * get_alloc_len_per_decode() if get_spec().speculative_algorithm else 0
        self._request_tokens = 2 * (self._sliding_window_size + self._page_size) + unfreed + drafted

    def calculate_pool_sizes(self, available_bytes: int, page_size: int) -> Any:
        def bytes_for(full_tokens: int) -> int:
            self._set_ratio_for(full_tokens)
            return math.ceil(full_tokens * float(self._cell_size))

        sizes = range(1, int(available_bytes) // self._full_cell_bytes() + 1)
        return self.calculate_pool_sizes_from_max_tokens(
            bisect.bisect(sizes, available_bytes, key=bytes_for), page_size
        )

    def calculate_pool_sizes_from_max_tokens(self, max_total_num_tokens: int, page_size: int) -> Any:
        full_tokens = max(max_total_num_tokens // page_size, 1) * page_size
        self._set_ratio_for(full_tokens)
        least_ratio = self._floor(full_tokens) / full_tokens
        if self._swa_full_tokens_ratio < least_ratio:
            raise ValueError(
                f"--swa-full-tokens-ratio {self._given_ratio} leaves the sliding-window layers "
                f"{int(full_tokens * self._given_ratio)} slots, and with fewer than {self._floor(full_tokens)} the "
                "engine can hang. Leave that flag out, raise it, or lower --chunked-prefill-size"
            )
        return super().calculate_pool_sizes_from_max_tokens(max_total_num_tokens, page_size)

    def _set_ratio_for(self, full_tokens: int) -> None:
        if not self._keeps_given_ratio:
            sessions = _planned_sessions(full_tokens, self._context)
            running = max(self._most_running, sessions) * self._request_tokens
            needed = self._prefill_tokens + running + sessions * _WINDOWS_PER_SESSION * self._sliding_window_size
            tokens = max(min(needed, full_tokens * self._given_ratio), self._floor(full_tokens))
            self._swa_full_tokens_ratio = tokens / full_tokens
            self._recompute_cell_size()

    def _floor(self, full_tokens: int) -> int:
        """With less room the engine runs fewer requests at once, down to one that decodes beside one that prefills."""
        return int(min(self._prefill_tokens + 2 * self._request_tokens, full_tokens))


def _size_host_windows(size_host_tier: Callable[..., Any], params: Any, *more: Any, enabled: bool) -> Any:
    """SGLang multiplies each device pool by one ratio. These two attributes stand in for the window pool's size."""
    pools = params.token_to_kv_pool_allocator.get_kvcache()
    if enabled and isinstance(pools, SWAKVPool) and params.sliding_window_size:
        windows = pools.swa_kv_pool
        sessions = _planned_sessions(pools.size, params.req_to_token_pool.max_context_len)
        tokens = int(min(sessions * _HOST_WINDOWS_PER_SESSION * params.sliding_window_size, pools.size))
        if windows.host_capacity_tokens is None and tokens > windows.size:
            size = windows.get_kv_size_bytes()
            windows.host_capacity_bytes = (sum(size) if isinstance(size, tuple) else size) * tokens // windows.size
            windows.host_capacity_tokens = tokens
    return size_host_tier(params, *more, enabled=enabled)


def _planned_sessions(full_tokens: int, context: int) -> float:
    return full_tokens * _SESSIONS_PER_CONTEXT / min(context, _LONGEST_PLANNED_CONTEXT)
