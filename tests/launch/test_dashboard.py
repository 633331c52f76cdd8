"""The dashboard and docs/observability.md name only metrics that exist."""

import importlib.util
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from runtime.telemetry.metrics import Metrics
from tests.support import pages

DASHBOARD = json.loads((pages.ROOT / "launch/dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
METRIC_NAME = re.compile(r"\b(?:descant_|sglang:)\w+")


@pytest.fixture(scope="module")
def own_series():
    """The names on Descant's half of /metrics, and each one's labels."""
    metrics = Metrics()
    for numbers in vars(metrics).values():
        if isinstance(numbers, Counter | defaultdict):
            numbers["any"] += 1
    metrics.count_for_tenant("any", {"any": 1})
    families = text_string_to_metric_families(metrics.exposition().decode())
    return {sample.name: set(sample.labels) for family in families for sample in family.samples}


@pytest.fixture(scope="module")
def sglang_series():
    package = Path(importlib.util.find_spec("sglang").origin).parent
    source = (package / "srt/observability/metrics_collector.py").read_text()
    declared = re.findall(r'(Counter|Gauge|Histogram)\(\s+(?:#.*\s+)?name="(sglang:\w+)"', source)
    return dict([(f"{name}_bucket", {"le"}) if kind == "Histogram" else (name, set()) for kind, name in declared])


def test_each_query_names_series_that_exist_and_labels_that_they_have(own_series, sglang_series):
    series = own_series | sglang_series
    for target in TARGETS:
        labels = set(re.findall(r"(?:by \(|\{\{)(\w+)", target["expr"] + target["legendFormat"])) - {"instance"}
        names = METRIC_NAME.findall(target["expr"])
        assert names and all(labels <= series[name] for name in names), target
    assert set(METRIC_NAME.findall(json.dumps(DASHBOARD["templating"]))) <= series.keys()


def test_it_shows_each_of_descants_metrics(own_series):
    shown = {name for target in TARGETS for name in METRIC_NAME.findall(target["expr"])}
    hidden = {name for name in own_series.keys() - shown if not name.endswith(("_sum", "_count"))}
    assert hidden == {"descant_cache_hit_ratio"}  # It covers all time, so the dashboard divides two rates.


def test_the_docs_list_each_metric_with_its_label(own_series):
    rows = re.findall(r"^\| `(descant_\w+)` \|(.*?)\|", pages.section("observability.md", "Metrics"), re.MULTILINE)
    listed = {name: set(re.findall(r"\w+", labels)) for name, labels in rows}
    assert listed == {re.sub("_(bucket|sum|count)$", "", name): labels - {"le"} for name, labels in own_series.items()}
