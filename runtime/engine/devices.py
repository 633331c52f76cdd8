"""Where the embedded engine runs. On CUDA every kernel choice is SGLang's own."""

import os
import warnings
from collections.abc import Sequence

from runtime.telemetry.logs import log

CPU_PLATFORM = "descant_cpu"
CORES_VARIABLE = "SGLANG_CPU_OMP_THREADS_BIND"
DEFAULT_MODELS = {"cuda": "openai/gpt-oss-20b", "cpu": "HuggingFaceTB/SmolLM2-135M-Instruct"}


def activate_cpu_platform() -> str | None:
    """SGLang asks every installed platform plugin on every start, so this one declines unless it was chosen."""
    return "runtime.engine.cpu.platform:PlainTorchPlatform" if on_plain_torch() else None


def on_plain_torch() -> bool:
    return os.environ.get("SGLANG_PLATFORM") == CPU_PLATFORM


def detect_device() -> str:
    import torch

    # torch gives the reason why a GPU can't be used, such as a driver that is too old, only as a warning.
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return "cuda"
    for complaint in complaints:
        log.warning("This runs on the CPU, because torch can't use CUDA %s: %s", torch.version.cuda, complaint.message)
    return "cpu"


def cuda_version() -> str | None:
    """None for a build of torch for AMD's GPUs, which it also calls `cuda`."""
    import torch

    version: str | None = torch.version.cuda
    return version


def use_cpu(ranks: int) -> Sequence[str]:
    """Selects the CPU platform, before SGLang is imported. Returns engine flags for the user's own to override."""
    os.environ.setdefault("SGLANG_PLATFORM", CPU_PLATFORM)
    if ranks > 1:
        os.environ.setdefault(CORES_VARIABLE, cores_by_rank(ranks))
    # Left alone, SGLang would take most of the machine's memory for its cache, and spin a core while idle.
    return ["--device", "cpu", "--max-total-tokens", "32768", "--sleep-on-idle"]


def cores_by_rank(ranks: int) -> str:
    """A value for `CORES_VARIABLE`, without which SGLang wants a NUMA node for each rank."""
    cores = sorted(os.sched_getaffinity(0))
    shares = (cores[rank::ranks] or [cores[rank % len(cores)]] for rank in range(ranks))
    return "|".join(",".join(map(str, share)) for share in shares)
