"""`include: ["trace"]`."""

from tests.support import wire
from tests.support.harmony import call, final, think
from tests.support.responses import RESPONSES, create, stream
from tests.support.scripted_engine import CACHED_TOKENS


def streamed(http, play, **body):
    return stream(http, play.marker, **body)


def traced(events, kind):
    return [event for event in events if event["type"] == f"response.trace.{kind}"]


def spelled(tokens, channel):
    return "".join(token["piece"] for token in tokens if token["channel"] == channel and not token["control"])


def test_it_has_the_ids_that_the_engine_read_and_wrote(engine, http):
    output = think("A 🦩.") + call("find", '{"a": 1}')
    play = engine.stage(output, step=3)
    events = streamed(http, play, include=["trace"], tools=wire.tools("responses", "find"))
    (prompt,), (prefill,), tokens = (traced(events, kind) for kind in ("prompt", "prefill", "token"))
    assert prompt["ids"] == play.requests[0]["input_ids"] and "".join(prompt["pieces"]) == play.prompts[0]
    assert prefill["cached_tokens"] == CACHED_TOKENS
    assert [token["id"] for token in tokens] == play.turns[0]
    assert "".join(token["piece"] for token in tokens) == output
    assert (spelled(tokens, "reasoning"), spelled(tokens, "call")) == ("A 🦩.", '{"a": 1}')
    times = [token["elapsed_ms"] for token in tokens]
    assert times == sorted(times) and not traced(events, "repair")
    assert [event["sequence_number"] for event in events] == list(range(len(events)))


def test_it_only_adds_events(engine, http):
    play = engine.stage(think() + final("Yes."))
    plain, with_trace = streamed(http, play), streamed(http, play, include=["trace"])
    others = [event for event in with_trace if not event["type"].startswith("response.trace.")]
    assert [(event["type"], event.get("delta")) for event in others] == [(e["type"], e.get("delta")) for e in plain]


def test_a_repair_follows_the_token_that_showed_it(engine, http):
    events = streamed(http, engine.stage("<|channel|>Final<|message|>Yes.<|return|>"), include=["trace"])
    (repair,) = traced(events, "repair")
    assert repair["kind"] == "header" and events[events.index(repair) - 1]["piece"] == "<|message|>"


def test_a_repair_at_the_very_end_is_reported(engine, http):
    events = streamed(http, engine.stage("Bare text"), include=["trace"])
    assert [repair["kind"] for repair in traced(events, "repair")] == ["no_header"]


def test_it_needs_events(http):
    assert wire.error_of(http.post(RESPONSES, json={"input": "Hi.", "include": ["trace"]}))["param"] == "include"
    assert create(http, "Hi.", include=["trace"], background=True)["background"]
