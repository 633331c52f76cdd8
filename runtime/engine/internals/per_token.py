"""Work that SGLang's scheduler does for every token of every request, and that changes nothing.

Every GPU waits for that thread. These run in each scheduler.
"""

from collections.abc import Callable
from typing import Any

from runtime.engine.internals.hooks import wrap


def skip_needless_work_per_token(is_tracing: bool) -> None:
    from sglang.srt.observability.req_time_stats import SchedulerReqTimeStats

    wrap("managers.scheduler.Scheduler.init_tokenizer", _with_plain_eos_token)
    if not is_tracing:
        # This time goes into a trace's span for each step, and into no metric. A hook would cost as much as it saves.
        SchedulerReqTimeStats.set_last_decode_finish_time = _note_no_time


def _with_plain_eos_token(init_tokenizer: Callable[..., None], scheduler: Any) -> None:
    """transformers looks `eos_token_id` up in the vocabulary each time that it is read, unless it is an attribute."""
    init_tokenizer(scheduler)
    vars(scheduler.tokenizer)["eos_token_id"] = scheduler.tokenizer.eos_token_id


def _note_no_time(time_stats: Any, ts: float | None = None) -> None:
    pass
