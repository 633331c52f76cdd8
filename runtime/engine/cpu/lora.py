"""SGLang's `torch_native` LoRA back end is plain PyTorch already, but it pins memory, which takes a GPU's driver."""

from collections.abc import Callable
from typing import Any

import torch


def install() -> None:
    torch.Tensor.pin_memory = lambda tensor: tensor
    torch.tensor = _unpinned(torch.tensor)
    torch.zeros = _unpinned(torch.zeros)


def _unpinned(make: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, pin_memory=False, **options: make(*arguments, **options)
