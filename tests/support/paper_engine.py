"""An SGLang plugin that gives the real scheduler a paper GPU's memory, and makes each pass take that GPU's time.

It goes with `Replay`, which stands in for the model. So that a run takes minutes, every count of tokens is `SCALE`
times smaller than in life, and so is all time. A decoding pass takes as long as in life, since a reply has fewer.
"""

import json
import os
import time

from tests.support import paper_gpu
from tests.support.replay import WITHOUT_THE_MODEL

SCALE = 8
CONTEXT = 140_000 // SCALE
"""A little over gpt-oss's, since harmony's headers don't shrink."""
FLAGS = (
    *("--max-total-tokens", 10**7),  # So that the paper GPU's memory decides.
    *("--max-running-requests", 256),
    *("--context-length", CONTEXT),
    *("--chunked-prefill-size", 8192 // SCALE),
    *("--max-prefill-tokens", 16384 // SCALE),
    *("--json-model-override-args", json.dumps({"sliding_window": 128 // SCALE})),
)
_GPU_VARIABLE = "PAPER_GPU"
_TINY_LAYER_BYTES = 512
"""One token's keys and values in one of the tiny checkpoint's two layers."""


def environment(gpu_name):
    """`gpu_name` is one of those in `paper_gpu`."""
    scaled = {"SGLANG_SWA_EVICTION_INTERVAL": 128 // SCALE, "SGLANG_CLIP_MAX_NEW_TOKENS_ESTIMATION": 4096 // SCALE}
    # A slice of a prompt has no marker, and the tiny model would take far longer over it than the paper GPU.
    return {_GPU_VARIABLE: gpu_name, WITHOUT_THE_MODEL: "1"} | {name: str(value) for name, value in scaled.items()}


def register():
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    memory = "sglang.srt.mem_cache.kv_cache_configurator.KVCacheConfigurator._profile_available_bytes"
    HookRegistry.register(memory, _available_bytes, HookType.AROUND)
    HookRegistry.register("sglang.srt.managers.scheduler.Scheduler.run_batch", _run_batch, HookType.AROUND)


def _gpu():
    return getattr(paper_gpu, os.environ[_GPU_VARIABLE])


def _available_bytes(_, configurator, *__, **___):
    """A model without windows is played by both layers together."""
    slots = int(_gpu().cache_bytes / _gpu().layer_bytes) // SCALE
    return slots * _TINY_LAYER_BYTES * (1 if configurator.is_hybrid_swa else 2)


def _run_batch(run, scheduler, batch, *arguments, **options):
    seconds = _seconds_for(batch)
    result = run(scheduler, batch, *arguments, **options)
    # As on a GPU under the overlap scheduler, the scheduler's own work is hidden behind the pass before.
    now = time.monotonic()
    scheduler.busy_until = max(getattr(scheduler, "busy_until", 0), now - seconds) + seconds
    time.sleep(max(0, scheduler.busy_until - now))
    return result


def _seconds_for(batch):
    gpu = _gpu()
    if batch.forward_mode.is_decode():
        return gpu.decode(len(batch.reqs), SCALE * int(batch.seq_lens_cpu.sum()))
    loaded = 0
    for request in batch.reqs:
        loaded += request.cached_tokens_host - getattr(request, "paid_host_tokens", 0)
        request.paid_host_tokens = request.cached_tokens_host
    lengths = [(SCALE * old, SCALE * new) for old, new in zip(batch.prefix_lens, batch.extend_lens, strict=True)]
    return (gpu.prefill(lengths) + gpu.load_from_host(SCALE * loaded)) / SCALE
