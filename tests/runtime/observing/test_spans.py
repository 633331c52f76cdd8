import secrets
import socket
import subprocess
import sys

import pytest

from tests.support import hosted, servers, wire
from tests.support.dialogue import APIS, Dialogue
from tests.support.harmony import final
from tests.support.websocket import Socket

pytestmark = pytest.mark.slow
PARENT = "b7ad6b7169203331"


def new_trace():
    trace_id = secrets.token_hex(16)
    return trace_id, {"traceparent": f"00-{trace_id}-{PARENT}-01"}


def tree(spans, parent=PARENT):
    return sorted((span.name, tree(spans, span.id)) for span in spans if span.parent == parent)


@pytest.mark.parametrize("api", APIS)
def test_a_request_has_a_generation_and_that_a_wait(server, engine, collector, api):
    trace_id, headers = new_trace()
    line = Dialogue(server, api, "Hi.", headers).step()
    name = f"POST {line['path']}"
    wait, generation, request = spans = collector.trace(trace_id, name)
    assert tree(spans) == [(name, [(f"chat {line['model']}", [("wait", [])])])]
    assert (request.service, request.attributes["descant.request_id"]) == ("descant", line["request_id"])
    assert wait.seconds * 1000 == pytest.approx(line["queue_ms"], abs=20)
    assert engine.headers["traceparent"].split("-")[1:3] == [trace_id, generation.id]
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": line["session"],
        "gen_ai.response.id": line["response_id"],
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": line["prompt_tokens"],
        "gen_ai.usage.cache_read.input_tokens": line["cached_tokens"],
        "gen_ai.usage.output_tokens": line["output_tokens"],
    }
    assert {name: generation.attributes[name] for name in expected} == expected


def test_the_log_names_the_trace_of_a_request_that_brought_none(server, collector):
    line = Dialogue(server, "chat", "Hi.").step()
    assert len(collector.trace(line["trace_id"], "POST /v1/chat/completions")) == 3


def test_tools_have_spans_and_no_span_has_users_text(server, engine, collector, desk):
    trace_id, headers = new_trace()
    play = engine.stage(hosted.desk_call("say", text="SECRET"), hosted.desk_call("SECRET"), final("SECRET"))
    body = {"input": f"SECRET {play.marker}", "tools": [hosted.mcp(desk)], "metadata": {"SECRET": "SECRET"}}
    assert server.http.post(wire.RESPONSES, json=body, headers=headers).status_code == 200
    assert server.http.get("/v1/responses/SECRET?SECRET", headers=headers).status_code == 404
    assert server.http.get("/SECRET", headers=headers).status_code == 404
    spans = collector.trace(trace_id, "GET")
    generations = [("chat gpt-oss", [("wait", [])])] * 3
    assert tree(spans) == [
        ("GET", []),
        ("GET /v1/responses/{response_id}", []),
        ("POST /v1/responses", [*generations, ("execute_tool mcp", []), ("execute_tool say", [])]),
    ]
    assert ["error.type" in span.attributes for span in spans if "execute_tool" in span.name] == [False, True]
    assert b"SECRET" not in collector.received


def test_a_failed_generation_has_the_errors_code(server, engine, collector):
    trace_id, headers = new_trace()
    path, body = wire.request_for("chat", engine.stage(final("One two three."), die_after=4).marker)
    server.http.post(path, json=body, headers=headers)
    _, generation, request = collector.trace(trace_id, f"POST {path}")
    assert generation.attributes["error.type"] == request.attributes["error.type"] == "engine_failed"


def test_a_refused_generation_has_no_usage_and_no_made_up_model(server, collector):
    trace_id, headers = new_trace()
    path, body = wire.request_for("chat", "Hi.")
    assert server.http.post(path, json=body | {"model": "default:PRIVATE"}, headers=headers).status_code == 404
    _, generation, _ = collector.trace(trace_id, f"POST {path}")
    assert not [name for name in generation.attributes if "usage" in name]
    assert b"PRIVATE" not in collector.received


def test_every_choice_has_a_finish_reason(server, collector):
    trace_id, headers = new_trace()
    Dialogue(server, "chat", "Hi.", headers).step(n=3)
    _, generation, _ = collector.trace(trace_id, "POST /v1/chat/completions")
    assert generation.attributes["gen_ai.response.finish_reasons"] == ["stop"] * 3


def test_background_and_socket_responses_have_spans(server, collector):
    generation = "chat gpt-oss", [("wait", [])]
    trace_id, headers = new_trace()
    server.http.post(wire.RESPONSES, json={"input": "Hi.", "background": True}, headers=headers)
    collector.trace(trace_id, "POST /v1/responses")
    spans = collector.trace(trace_id, "BACKGROUND /v1/responses")
    assert tree(spans) == [("POST /v1/responses", [("BACKGROUND /v1/responses", [generation])])]

    trace_id, headers = new_trace()
    with Socket(server, additional_headers=headers | {"Authorization": "Bearer none"}) as websocket:
        websocket.create("Hi.")
        assert tree(collector.trace(trace_id, "WS /v1/responses")) == [("WS /v1/responses", [generation])]


def test_the_last_spans_and_steps_are_written_at_a_stop(engine, collector, tmp_path):
    environment = collector.environment | {"OTEL_BSP_SCHEDULE_DELAY": "600000", "OTEL_SERVICE_NAME": "pod-7"}
    store = "--store", f"sqlite:///{tmp_path}/store.db"
    with servers.attached(engine, "--record-sessions", *store, env=environment) as server:
        line = Dialogue(server, "chat", "Hi.").step()
        server.process.terminate()
        assert server.process.wait(20) == 0
    assert collector.trace(line["trace_id"], "POST /v1/chat/completions")[0].service == "pod-7"
    with servers.attached(engine, *store) as server:
        Dialogue(server, "chat", "Hi again.").step()
        listed = server.http.get("/v1/sessions").json()
        assert (listed["recording"], [each["session"] for each in listed["data"]]) == (False, [line["session"]])


def test_a_silent_collector_does_not_hold_up_a_stop(engine):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
        with servers.attached(engine, env=environment) as server:
            Dialogue(server, "chat", "Hi.").step()
            server.process.terminate()
            assert server.process.wait(20) == 0


@pytest.mark.parametrize(
    ("variables", "outcome"),
    [
        ({}, "off, without the SDK"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_SDK_DISABLED": "TRUE"}, "off, without the SDK"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_TRACES_EXPORTER": "none"}, "off, without the SDK"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "on"),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "'http/json' is neither"),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "no exporter named 'zipkin'"),
    ],
)
def test_the_variables_turn_it_on_or_name_what_is_wrong(variables, outcome):
    script = """
import sys, runtime.telemetry.spans
print("on" if runtime.telemetry.spans.SpanExport.from_environment() else "off", end="")
print("" if "opentelemetry.sdk" in sys.modules else ", without the SDK")
"""
    ran = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert outcome == ran.stdout.strip() or (ran.returncode and outcome in ran.stderr.splitlines()[-1])
