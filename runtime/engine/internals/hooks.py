import pkgutil
from collections.abc import Callable
from typing import Any


def wrap(target: str, wrapper: Callable[..., Any]) -> None:
    """Has SGLang call `wrapper(original, *arguments)` in place of a function or method, named from `sglang.srt` on."""
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    path = f"sglang.srt.{target}"
    # The registry replaces its target in every module that has imported it. For a kernel that is None without CUDA,
    # that would be every global that is None.
    if not callable(pkgutil.resolve_name(path)):
        raise TypeError(f"{path} is not a function, so it can't be wrapped")
    was_patched = path in HookRegistry._patched  # The registry would skip the target, and say nothing.
    HookRegistry.register(path, wrapper, HookType.AROUND)
    if was_patched:
        HookRegistry._apply_target(path, HookRegistry._hooks[path][-1:])
        return
    HookRegistry.apply_hooks()
    if path not in HookRegistry._patched:  # The registry only logs a failure.
        raise RuntimeError(f"SGLang could not wrap {path}")
