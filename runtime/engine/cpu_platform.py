"""A platform plugin that runs SGLang on plain PyTorch. Its own CPU engine needs kernels that its wheels lack."""

from sglang.srt.platforms.cpu import CpuDeviceMixin
from sglang.srt.platforms.device_mixin import PlatformEnum
from sglang.srt.platforms.interface import SRTPlatform


class PlainTorchPlatform(CpuDeviceMixin, SRTPlatform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT

    def get_default_attention_backend(self) -> str:
        return "torch_native"

    def is_pin_memory_available(self, device: object = None) -> bool:
        return False
