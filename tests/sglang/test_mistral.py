"""Mistral's architecture, with its vision tower, and with `tekken.json` beside `tokenizer.json`.

The same engine exports spans and records sessions.
"""

import pytest

from tests.support import architectures, model_checks, real_engine, reference, servers, wire
from tests.support.collector import Collector
from tests.support.dialogue import logged

pytestmark = pytest.mark.sglang


@pytest.fixture(scope="module")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="module")
def mistral(collector):
    flags = "--record-sessions", "--enable-trace", "--otlp-traces-endpoint", f"{collector.url}/v1/traces"
    environment = collector.environment | {"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"}
    with real_engine.serving(architectures.mistral(), *flags, env=environment) as server:
        yield server


@pytest.fixture(scope="module")
def model_and_processor():
    return reference.load_with_vision(architectures.mistral())


def test_logprobs_are_those_of_transformers(mistral, model_and_processor):
    reference.check_growing_prompts(mistral, model_and_processor[0], lengths=(3, 200))


def test_an_images_rows_end_as_the_processor_ends_them(mistral, model_and_processor):
    model_checks.check_images(mistral, *model_and_processor)


def test_a_tool_loop_of_forced_strict_calls_beside_an_image(mistral):
    model_checks.check_tool_loop(mistral, model_checks.question_with_an_image(), reasoning_effort="high")


def test_a_step_is_recorded_and_sglangs_spans_come_below_its_own(mistral, collector):
    response = wire.post(mistral.http, "/v1/completions", prompt="SECRET", max_tokens=5, return_token_ids=True)
    line, (choice,) = logged(mistral, response.headers["x-request-id"]), response.json()["choices"]

    (session,) = servers.eventually(lambda: mistral.http.get(f"/v1/sessions?session={line['session']}").json()["data"])
    path = f"/v1/sessions/{session['id']}"
    step = mistral.http.get(f"{path}/steps/{mistral.http.get(path).json()['data'][0]['id']}").json()
    assert (step["prompt"]["ids"], step["outputs"][0]["ids"]) == (choice["prompt_token_ids"], choice["token_ids"])

    spans = collector.trace(line["trace_id"], "POST /v1/completions")
    (generation,) = (span for span in spans if span.name.startswith("text_completion"))
    servers.eventually(
        lambda: any(span.parent == generation.id and span.service != "descant" for span in collector.spans)
    )
    assert b"SECRET" not in collector.received


def test_the_cache_can_be_flushed(mistral):
    assert mistral.http.post("/flush_cache", params={"timeout": 10}).status_code == 200
