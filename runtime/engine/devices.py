"""Where the embedded engine runs. On CUDA every kernel choice is SGLang's own."""

import os
from collections.abc import Sequence

CPU_PLATFORM = "descant_cpu"
DEFAULT_MODELS = {"cuda": "openai/gpt-oss-20b", "cpu": "HuggingFaceTB/SmolLM2-135M-Instruct"}


def activate_cpu_platform() -> str | None:
    """SGLang asks every installed platform plugin on every start, so this one declines unless it was chosen."""
    chosen = os.environ.get("SGLANG_PLATFORM") == CPU_PLATFORM
    return "runtime.engine.cpu_platform:PlainTorchPlatform" if chosen else None


def detect_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def use_cpu(ranks: int) -> Sequence[str]:
    """Selects the CPU platform, before SGLang is imported. Returns engine flags for the user's own to override."""
    os.environ.setdefault("SGLANG_PLATFORM", CPU_PLATFORM)
    cores = sorted(os.sched_getaffinity(0))
    if ranks > 1:  # By default SGLang wants a NUMA node for each rank.
        shares = (cores[rank::ranks] or [cores[rank % len(cores)]] for rank in range(ranks))
        os.environ.setdefault("SGLANG_CPU_OMP_THREADS_BIND", "|".join(",".join(map(str, share)) for share in shares))
    # Left alone, SGLang would take most of the machine's memory for its cache, and spin a core while idle.
    return ["--device", "cpu", "--max-total-tokens", "32768", "--disable-overlap-schedule", "--sleep-on-idle"]
