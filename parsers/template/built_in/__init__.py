"""Prompts for checkpoints that ship Python code in place of a chat template. That code is never run."""

from collections.abc import Callable

from parsers.template.built_in.deepseek_v4 import DeepSeekV4
from parsers.template.built_in.deepseek_v32 import DeepSeekV32
from parsers.template.built_in.kimi_k3 import KimiK3
from parsers.template.prompter import Prompter

BUILT_IN_PROMPTERS: dict[str, Callable[[], Prompter]] = {
    "deepseek-v3.2": DeepSeekV32,
    "deepseek-v4": lambda: DeepSeekV4(is_v41=False),
    "deepseek-v4.1": lambda: DeepSeekV4(is_v41=True),
    "kimi-k3": KimiK3,
}
