from typing import Any

from runtime.engine.devices import on_plain_torch
from runtime.engine.internals import sampling
from runtime.engine.internals.hub import accept_missing_hub_files
from runtime.engine.internals.per_token import skip_needless_work_per_token
from runtime.engine.internals.step_sender import send_steps_directly
from runtime.engine.internals.tiktoken_model import read_tiktoken_models


def run_scheduler(server_args: Any, *args: Any, **kwargs: Any) -> None:
    """The entry point of each scheduler process."""
    from sglang.srt.managers.scheduler import run_scheduler_process

    from runtime.engine.internals.grammars import use_guarded_llguidance
    from runtime.engine.internals.windows import keep_windows_at_branches

    send_steps_directly()
    read_tiktoken_models()
    use_guarded_llguidance()
    keep_windows_at_branches()
    skip_needless_work_per_token(server_args.enable_trace)
    accept_missing_hub_files()
    sampling.allow_min_p_with_seeds()
    if on_plain_torch():
        sampling.read_seeds_on_plain_torch()
    run_scheduler_process(server_args, *args, **kwargs)
