"""Descant's own metrics, as plain numbers that only the event loop touches.

prometheus_client's counters take a lock and its histograms scan their buckets, which would add half again to the
cost of a token, so the numbers become Prometheus families only when they are scraped.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

MOST_TENANT_LABELS = 256


class Histogram:
    """Observing is one append. Values are put in their buckets in bulk, when `fold` is called."""

    def __init__(self, *bounds: float) -> None:
        self._bounds = [*bounds, math.inf]
        self._counts = [0] * len(self._bounds)
        self._total = 0.0
        self._values: list[float] = []
        self.observe = self._values.append

    def fold(self) -> None:
        self._values.sort()
        for index, bound in enumerate(self._bounds):
            self._counts[index] += bisect_right(self._values, bound)
        self._total += sum(self._values)
        self._values.clear()

    def family(self, name: str, description: str) -> Metric:
        self.fold()
        buckets = zip(map(floatToGoString, self._bounds), self._counts, strict=True)
        return HistogramMetricFamily(name, description, buckets=list(buckets), sum_value=self._total)


@dataclass
class SessionCounts:
    """Over all ranks. A session is at work while it runs, and while it is cached and expected back."""

    at_work: int = 0
    waiting: int = 0
    tokens_at_work: int = 0
    tokens_waiting: int = 0
    capacity: int = 0


class Metrics(Collector):
    def __init__(self, count_running: Callable[[], int] = lambda: 0) -> None:
        self._count_running = count_running
        self.first_token = Histogram(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
        self.token_gap = Histogram(0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.6, 1.2, 5.0)
        self.session_wait = Histogram(0.0, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 240.0, 480.0)
        self.count_sessions: Callable[[], SessionCounts] = SessionCounts
        self.output_tokens = Counter[str](dict.fromkeys(["reasoning", "text", "call", "framing"], 0))
        self.repairs = Counter[str]()
        self.aborts = Counter[str]()
        self.refusals = Counter[str]()
        self.responses = Counter[str]()
        self.recalls = Counter[str]()
        self.prefilled_again = Counter[str](dict.fromkeys(["evicted", "other_rank", "history_changed"], 0))
        self.prefilled_ahead = 0
        self.prompt_tokens = 0
        self.cached_tokens = 0
        self.host_tokens = 0
        self.tool_calls = 0
        self.calls_not_json = 0
        self.tenant_tokens: dict[str, Counter[str]] = {}
        self.open_websockets = 0
        self.unrecorded_steps = 0
        self.tool_runs = Counter[str]()
        self.tool_failures = Counter[str]()
        self.tool_seconds = defaultdict[str, float](float)
        self.count_containers: Callable[[], int] = lambda: 0

    def count_for_tenant(self, label: str, tokens_by_kind: Mapping[str, int]) -> None:
        if label not in self.tenant_tokens and len(self.tenant_tokens) >= MOST_TENANT_LABELS:
            label = "(others)"
        self.tenant_tokens.setdefault(label, Counter()).update(tokens_by_kind)

    def collect(self) -> Iterable[Metric]:
        yield self.first_token.family("descant_time_to_first_token_seconds", "From a request to its first token.")
        yield self.token_gap.family("descant_token_gap_seconds", "Between the engine's steps for one choice.")
        yield _by("channel", self.output_tokens, "descant_output_tokens", "Generated tokens of ended choices.")
        yield _by("kind", self.repairs, "descant_repairs", "Malformations recovered from in the model's output.")
        yield _by("reason", self.aborts, "descant_aborts", "Generations that ended before the model did.")
        yield _by("code", self.refusals, "descant_refusals", "Requests answered with an HTTP error.")
        yield _by("status", self.responses, "descant_http_responses", "Answered requests, less probes and metrics.")
        yield _by("outcome", self.recalls, "descant_recalls", "Replies with calls, looked up in the call record.")
        yield _by("tool", self.tool_runs, "descant_tool_runs", "Calls that the server ran itself.")
        yield _by("tool", self.tool_failures, "descant_tool_failures", "Those of them that ended in an error.")
        yield _by("tool", self.tool_seconds, "descant_tool_seconds", "The time that they took.")
        yield GaugeMetricFamily("descant_containers", "Python sandboxes that hold state.", self.count_containers())
        yield CounterMetricFamily("descant_prompt_tokens", "Prompt tokens.", self.prompt_tokens)
        yield CounterMetricFamily("descant_cached_tokens", "Prompt tokens found in the cache.", self.cached_tokens)
        yield CounterMetricFamily("descant_host_cached_tokens", "Those loaded from the host tier.", self.host_tokens)
        yield _by("cause", self.prefilled_again, "descant_prefilled_again_tokens", "Earlier turns' tokens, not cached.")
        yield CounterMetricFamily("descant_prefilled_ahead_tokens", "Computed between turns.", self.prefilled_ahead)
        yield CounterMetricFamily("descant_tool_calls", "Tool calls returned.", self.tool_calls)
        yield CounterMetricFamily("descant_tool_calls_not_json", "Those with broken arguments.", self.calls_not_json)
        by_tenant = CounterMetricFamily("descant_tenant_tokens", "Each tenant's tokens.", labels=["tenant", "kind"])
        for label, tokens_by_kind in self.tenant_tokens.items():
            for kind, count in tokens_by_kind.items():
                by_tenant.add_metric([label, kind], count)
        yield by_tenant
        hit_ratio = self.cached_tokens / max(self.prompt_tokens, 1)
        yield GaugeMetricFamily("descant_cache_hit_ratio", "Cached over all prompt tokens, since start-up.", hit_ratio)
        running = self._count_running()
        yield GaugeMetricFamily("descant_running_requests", "Requests admitted and not yet ended.", running)
        yield GaugeMetricFamily("descant_open_websockets", "WebSocket connections.", self.open_websockets)
        yield CounterMetricFamily("descant_unrecorded_steps", "Those the store didn't take.", self.unrecorded_steps)
        yield self.session_wait.family("descant_session_wait_seconds", "How long prompts waited for room in the cache.")
        yield from _session_families(self.count_sessions())

    def exposition(self) -> bytes:
        return generate_latest(self)


def _session_families(counts: SessionCounts) -> Iterable[Metric]:
    sessions = GaugeMetricFamily("descant_sessions", "Sessions at work, and waiting for room.", labels=["state"])
    sessions.add_metric(["at_work"], counts.at_work)
    sessions.add_metric(["waiting"], counts.waiting)
    yield sessions
    tokens = GaugeMetricFamily("descant_session_tokens", "The room in the cache that they need.", labels=["state"])
    tokens.add_metric(["at_work"], counts.tokens_at_work)
    tokens.add_metric(["waiting"], counts.tokens_waiting)
    yield tokens
    yield GaugeMetricFamily("descant_cache_capacity_tokens", "What the cache is found to hold.", counts.capacity)


def _by(label: str, counts: Mapping[str, float], name: str, description: str) -> Metric:
    family = CounterMetricFamily(name, description, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
