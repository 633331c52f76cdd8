"""Work that SGLang's scheduler does for every token of every request, and that changes nothing.

Every GPU waits for that thread. These run in each scheduler.
"""

from collections.abc import Callable
from typing import Any

from runtime.engine.internals.hooks import wrap


def skip_needless_work_per_token() -> None:
    wrap("managers.scheduler.Scheduler.init_tokenizer", _with_plain_eos_token)
    wrap("observability.req_time_stats.SchedulerReqTimeStats.set_last_decode_finish_time", _only_if_traced)


def _with_plain_eos_token(init_tokenizer: Callable[..., None], scheduler: Any) -> None:
    """transformers looks `eos_token_id` up in the vocabulary each time that it is read, unless it is an attribute."""
    init_tokenizer(scheduler)
    vars(scheduler.tokenizer)["eos_token_id"] = scheduler.tokenizer.eos_token_id


def _only_if_traced(note_time: Callable[..., None], time_stats: Any, *arguments: Any) -> None:
    """This time goes into a trace's span for each step, and into no metric."""
    if time_stats.trace_ctx.tracing_enable:
        note_time(time_stats, *arguments)
