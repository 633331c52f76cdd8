"""What an engine's `/server_info` says of how it caches and orders requests."""

import math
from dataclasses import dataclass
from typing import Self

from parsers.conversation import Json

_USUAL_BATCH_TOKENS = 8192


@dataclass(frozen=True)
class Scheduling:
    device_tokens: int = 0
    """What each rank's prefix cache holds on its device. It is 0 if that isn't known, or if there is no such cache."""
    host_tokens: int = 0
    """What the host tier holds beyond that."""
    priority_sign: int = 0
    """1 if a higher `priority` goes first, -1 if a lower one does, and 0 if the engine doesn't read it."""
    default_priority: int | None = None
    batch_tokens: int = _USUAL_BATCH_TOKENS
    """The most that one pass prefills."""
    most_running: float = math.inf
    """How many requests each rank decodes at once."""
    page_tokens: int = 1
    """The cache holds whole pages only."""

    @classmethod
    def read(cls, info: Json) -> Self:
        has_cache = not info.get("disable_radix_cache") and info.get("disaggregation_mode") in (None, "null")
        device_tokens = (info.get("max_total_num_tokens") or 0) if has_cache else 0
        priority_sign = 0
        if info.get("enable_priority_scheduling"):
            priority_sign = -1 if info.get("schedule_low_priority_values_first") else 1
        host_tokens = int(device_tokens * _host_ratio(info))
        limits = (info.get(name) or 0 for name in ("chunked_prefill_size", "max_prefill_tokens"))
        batch_tokens = min((limit for limit in limits if limit > 0), default=_USUAL_BATCH_TOKENS)
        most_running = _rank_state(info).get("effective_max_running_requests_per_dp") or math.inf
        default_priority = info.get("default_priority_value")
        page_tokens = info.get("page_size") or 1
        return cls(device_tokens, host_tokens, priority_sign, default_priority, batch_tokens, most_running, page_tokens)

    @property
    def cache_tokens(self) -> int:
        return self.device_tokens + self.host_tokens

    def precedence(self, priority: int | None) -> float:
        """The higher, the sooner the engine takes a request. One that has no priority goes last."""
        if not self.priority_sign:
            return 0
        if priority is None:
            priority = self.default_priority
        return -math.inf if priority is None else priority * self.priority_sign


def _rank_state(info: Json) -> Json:
    state: Json = (info.get("internal_states") or [info])[0]
    return state


def _host_ratio(info: Json) -> float:
    if not info.get("enable_hierarchical_cache"):
        return 0
    state = _rank_state(info)  # A scheduler lowers the default ratio if memory is short.
    ratio: float = state.get("hicache_ratio") or 0
    device_gib = (state.get("memory_usage") or {}).get("kvcache")
    if info.get("hicache_size") and device_gib:
        ratio = info["hicache_size"] * 1e9 / (device_gib * 2**30)
    has_copy_of_device = info.get("hicache_write_policy") != "write_back"
    return max(ratio - 1, 0) if has_copy_of_device else ratio
