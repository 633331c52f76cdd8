import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.platforms.cpu import CpuDeviceMixin
from sglang.srt.platforms.device_mixin import PlatformEnum
from sglang.srt.platforms.interface import SRTPlatform

from runtime.engine.internals.hooks import wrap


class PlainTorchPlatform(CpuDeviceMixin, SRTPlatform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT

    def get_default_attention_backend(self) -> str:
        return "torch_native"

    def is_pin_memory_available(self, device: object = None) -> bool:
        return False

    def supports_speculative_algorithm(self, algorithm: str) -> bool:
        """SGLang doesn't ask about NGRAM, which runs too."""
        return algorithm in ("EAGLE", "EAGLE3", "STANDALONE")

    def support_mamba_cache_extra_buffer(self) -> bool:
        """Recurrent state is then cached as it is on CUDA."""
        return True

    def get_speculative_cache_locs_fn(self) -> Callable[..., Any]:
        from runtime.engine.cpu.speculation import tree_slots

        return tree_slots

    def apply_server_args_defaults(self, server_args: Any) -> None:
        # SGLang refuses to run gpt-oss and Gemma 4 under the name `torch_native`. It takes `intel_amx`, finds that
        # it has no kernels for that, and falls back to `torch_native`.
        if server_args.attention_backend == "torch_native":
            server_args.attention_backend = "intel_amx"
        # No Triton runs. This choice keeps the experts' weights in the layout that their plain forward pass reads.
        if server_args.moe_runner_backend == "auto":
            server_args.moe_runner_backend = "triton"
        server_args.lora_backend = "torch_native"
        if server_args.speculative_algorithm:  # The scheduler then overlaps its passes, as it does on CUDA.
            wrap("arg_groups.speculative_hook._disable_overlap_schedule_for_cpu", lambda *_: None)

    def post_load_model(self, model: object) -> None:
        _install_stand_ins()


@functools.cache  # A draft model is loaded in the same process.
def _install_stand_ins() -> None:
    from sglang.srt.layers.attention.attention_registry import register_attention_backend
    from sglang.srt.models.deepseek_common.attention_backend_handler import AttentionBackendRegistry, AttnForwardMethod
    from sglang.srt.runtime_context import get_exec, get_lora, get_memory, get_spec

    from runtime.engine.cpu import attention, delta_net, host_cache, speculation

    register_attention_backend("torch_native")(attention.PlainAttention)
    # Of DeepSeek's ways to attend, this one needs no kernel: it is ordinary attention, over the latent vectors.
    AttentionBackendRegistry.register("torch_native", lambda *_: AttnForwardMethod.MLA)
    wrap("layers.logits_processor.fused_softcap", lambda _, logits, cap: logits.div_(cap).tanh_().mul_(cap))
    delta_net.install()
    # Pinning memory takes a GPU's driver. SGLang's recurrent state and LoRA do it without asking the platform.
    torch.Tensor.pin_memory = lambda tensor: tensor
    if get_spec().speculative_algorithm:
        speculation.install()
    if get_lora().enable_lora:
        torch.tensor, torch.zeros = _unpinned(torch.tensor), _unpinned(torch.zeros)
    if get_memory().enable_hierarchical_cache:
        host_cache.install()
    # Penalties and grammar masks are under `torch.compile`. The first request to use one would stop the scheduler
    # for minutes, or end it on a machine with no C++ compiler.
    if not get_exec().graph.enable_torch_compile:
        torch.compiler.set_stance("force_eager")


def _unpinned(make: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, pin_memory=False, **options: make(*arguments, **options)
