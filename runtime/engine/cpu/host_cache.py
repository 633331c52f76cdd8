"""The host tier's copies between a device's cache and the host's, for `--enable-hierarchical-cache`."""

from typing import Any

from sglang.srt.mem_cache.pool_host import base, mha


def install() -> None:
    base.HostKVCache.pin_memory = property(lambda _: False, lambda *_: None)  # Pinning needs a GPU's driver.
    base.HICACHE_HOST_MEMORY_RESERVE_BYTES = 0  # SGLang would keep 10 GiB free, which a laptop may not have.
    mha.MHATokenToKVPoolHost.backup_from_device_all_layer = _back_up
    mha.MHATokenToKVPoolHost.load_to_device_per_layer = _load


def _back_up(host: Any, device_pool: Any, host_slots: Any, device_slots: Any, io_backend: str) -> None:
    device_buffers = host.device_k_buffers + host.device_v_buffers
    for host_buffer, device_buffer in zip(host.host_kv_data_refs, device_buffers, strict=True):
        host_buffer[host_slots] = device_buffer[device_slots]


def _load(host: Any, device_pool: Any, host_slots: Any, device_slots: Any, layer: int, *_: Any, **__: Any) -> None:
    host.device_k_buffers[layer][device_slots] = host.k_data_refs[layer][host_slots]
    host.device_v_buffers[layer][device_slots] = host.v_data_refs[layer][host_slots]
