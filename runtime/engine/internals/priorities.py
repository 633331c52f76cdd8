"""Keeps `priority` out of SGLang's metrics. A client chooses its value, and each new one would add some 200 series."""

from collections.abc import Callable
from typing import Any

from runtime.engine.internals.hooks import wrap


def count_queues_without_priorities() -> None:
    """For a scheduler."""
    wrap("observability.metrics_collector.SchedulerMetricsCollector._log_gauge_queue_count", _log_total)


def count_requests_without_priorities() -> None:
    """For the tokenizer manager."""
    wrap("managers.tokenizer_manager.TokenizerManager.collect_metrics", _collect)


def _log_total(log: Callable[..., None], collector: Any, gauge: Any, count: Any) -> None:
    log(collector, gauge, type(count)(total=count.total))


def _collect(collect: Callable[..., None], manager: Any, state: Any, *more: Any) -> None:
    state.obj.priority = None  # The scheduler has its own copy by now.
    collect(manager, state, *more)
