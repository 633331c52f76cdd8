from collections.abc import Callable
from typing import Any

from runtime.engine.devices import on_plain_torch
from runtime.engine.internals import sampling
from runtime.engine.internals.collector import collecting_afterwards
from runtime.engine.internals.hooks import wrap
from runtime.engine.internals.hub import accept_missing_hub_files
from runtime.engine.internals.images import leave_padding_out_of_images
from runtime.engine.internals.ngram import mend_ngram_drafts
from runtime.engine.internals.one_tokenizer import load_the_tokenizer_once
from runtime.engine.internals.per_token import skip_needless_work_per_token
from runtime.engine.internals.priorities import count_queues_without_priorities
from runtime.engine.internals.step_sender import send_steps_directly
from runtime.engine.internals.tekken import ignore_tekken_files
from runtime.engine.internals.tiktoken_model import read_tiktoken_models


def run_scheduler(server_args: Any, *args: Any, **kwargs: Any) -> None:
    """The entry point of each scheduler process."""
    with collecting_afterwards():
        from sglang.srt.managers.scheduler import run_scheduler_process

        _install_hooks(server_args)
    run_scheduler_process(server_args, *args, **kwargs)


def _install_hooks(server_args: Any) -> None:
    from runtime.engine.internals.grammars import use_guarded_llguidance
    from runtime.engine.internals.penalties import keep_penalties_through_retractions
    from runtime.engine.internals.states import keep_states_at_branches
    from runtime.engine.internals.window_pool import size_window_pools
    from runtime.engine.internals.windows import keep_windows_at_branches

    send_steps_directly()
    read_tiktoken_models()
    ignore_tekken_files()
    load_the_tokenizer_once()
    use_guarded_llguidance()
    keep_windows_at_branches()
    size_window_pools()
    count_queues_without_priorities()
    keep_states_at_branches()
    keep_penalties_through_retractions()
    leave_padding_out_of_images()
    wrap("managers.scheduler.Scheduler.maybe_init_draft_worker", _with_speculation_mended)
    skip_needless_work_per_token(server_args.enable_trace)
    accept_missing_hub_files()
    sampling.allow_min_p_with_seeds()
    if on_plain_torch():
        sampling.read_seeds_on_plain_torch()
    wrap("managers.scheduler.Scheduler.init_tokenizer", _load_tokenizer)


def _load_tokenizer(init_tokenizer: Callable[..., None], scheduler: Any) -> None:
    with collecting_afterwards():
        init_tokenizer(scheduler)


def _with_speculation_mended(init_draft_worker: Callable[..., None], scheduler: Any) -> None:
    """Not before the model has loaded: on a CPU, NGRAM's module can be imported only once its stand-in is there."""
    if not scheduler.spec_algorithm.is_none():
        from runtime.engine.internals.verification import sample_trees_exactly

        sample_trees_exactly()
    if scheduler.spec_algorithm.is_ngram():
        mend_ngram_drafts()
    init_draft_worker(scheduler)
