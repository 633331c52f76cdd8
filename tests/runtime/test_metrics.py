from prometheus_client.parser import text_string_to_metric_families

from runtime.telemetry.metrics import Metrics
from tests.support import wire
from tests.support.harmony import call, think
from tests.support.scripted_engine import CACHED_TOKENS


def samples(text):
    families = text_string_to_metric_families(text)
    return {
        (sample.name.removeprefix("descant_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def growth(http, action):
    before = samples(http.get("/metrics").text)
    action()
    return {key: value - before.get(key, 0) for key, value in samples(http.get("/metrics").text).items()}


def test_a_request_is_counted_by_channel(engine, http):
    play = engine.stage(think("one two three") + call("find", "{}"))
    grown = growth(http, lambda: wire.ask(http, "chat-stream", play.marker, tools=wire.tools("chat", "find")))
    total = len(play.turns[0])
    by_channel = {"reasoning": 4, "text": 0, "call": 2, "framing": total - 6}  # <|message|> opens each channel.
    assert {channel: grown["output_tokens_total", channel] for channel in by_channel} == by_channel
    counts = {
        "time_to_first_token_seconds_count": 1,
        "token_gap_seconds_count": total - 1,
        "prompt_tokens_total": len(play.requests[0]["input_ids"]),
        "cached_tokens_total": CACHED_TOKENS,
        "tool_calls_total": 1,
        "running_requests": 0,
    }
    assert {name: grown[name,] for name in counts} == counts


def test_repairs_aborts_and_refusals_are_counted_by_kind(engine, http):
    def misbehave():
        wire.ask(http, "chat", engine.stage("No header.<|return|>").marker)
        wire.send(http, "chat", engine.stage(think("a b c d"), die_after=4).marker)
        wire.send(http, "chat", "Hi.", model="other")

    grown = growth(http, misbehave)
    assert sum(value for key, value in grown.items() if key[0] == "repairs_total") == 1
    assert grown["aborts_total", "engine_failed"] == grown["refusals_total", "model_not_found"] == 1
    assert [grown["http_responses_total", status] for status in ("200", "502", "404")] == [1, 1, 1]


def test_buckets_are_cumulative_and_include_their_bound():
    metrics = Metrics()
    metrics.prompt_tokens, metrics.cached_tokens = 8, 2
    for seconds in 0.01, 0.02, 1000:
        metrics.first_token.observe(seconds)
    scraped = samples(metrics.exposition().decode())
    assert [scraped["time_to_first_token_seconds_bucket", le] for le in ("0.01", "60.0", "+Inf")] == [1, 2, 3]
    assert scraped["cache_hit_ratio",] == 0.25
