"""Request ids, traces and the log line."""

import json
import secrets

import pytest

from tests.support import wire
from tests.support.harmony import final, think
from tests.support.scripted_engine import CACHED_TOKENS
from tests.support.servers import eventually

TRACE = "0af7651916cd43dd8448eb211c80319c"


def log_line(server, response):
    (line,) = eventually(
        lambda: [each for each in server.log().split("\n") if response.headers["x-request-id"] in each]
    )
    return json.loads(line)


@pytest.mark.parametrize("mode", wire.MODES)
def test_a_request_gets_one_log_line_and_passes_its_trace_on(engine, server, mode):
    play, request_id = engine.stage(think() + final("The-private-answer")), secrets.token_hex(8)
    path, body = wire.request_for(mode, f"{play.marker} The-private-question")
    traceparent = f"00-{TRACE}-b7ad6b7169203331-01"
    response = server.http.post(path, json=body, headers={"x-request-id": request_id, "traceparent": traceparent})
    line = log_line(server, response)
    assert engine.headers["traceparent"] == traceparent
    expected = {"request_id": request_id, "method": "POST", "path": path, "status": 200, "trace_id": TRACE}
    expected |= {"outcome": "stop", "prompt_tokens": len(play.requests[0]["input_ids"])}
    expected |= {"cached_tokens": CACHED_TOKENS, "output_tokens": len(play.turns[0])}
    assert expected.items() <= line.items() and 0 < line["first_token_ms"] <= line["duration_ms"]
    assert "The-private" not in server.log()


def test_a_refusal_is_logged_without_the_callers_text(server):
    line = log_line(server, wire.send(server.http, "chat", "Hi.", model="The-private-model"))
    assert (line["status"], line["error"]) == (404, "model_not_found")
    assert "The-private" not in server.log()


def test_malformed_ids_and_traces_are_not_passed_on(engine, http):
    path, body = wire.request_for("chat", "Hi.")
    response = http.post(path, json=body, headers={"x-request-id": 'a "b"', "traceparent": "00-1-2-3"})
    assert response.headers["x-request-id"].startswith("req_")
    assert "traceparent" not in engine.headers


def test_probes_and_metrics_are_not_logged(server):
    ids = [server.http.get(path).headers["x-request-id"] for path in ("/health", "/ready", "/metrics")]
    log_line(server, server.http.get("/v1/models"))
    assert not [each for each in ids if each in server.log()]


def test_cors_is_off_by_default(http):
    origin = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    for response in http.options(wire.CHAT, headers=origin), http.get("/v1/models", headers=origin):
        assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("mode", [*wire.MODES, "messages"])
def test_a_page_from_elsewhere_starts_nothing(engine, server, mode):
    play = engine.stage(final("Yes."))
    messages = "/v1/messages", {"messages": [{"role": "user", "content": play.marker}], "max_tokens": 9}
    path, body = messages if mode == "messages" else wire.request_for(mode, play.marker)
    rebound = {"Origin": "http://evil.example:30000", "Host": "evil.example:30000"}
    for headers in {"Origin": "http://evil.example"}, rebound:
        reply = server.http.post(path, content=json.dumps(body), headers=headers | {"Content-Type": "text/plain"})
        assert reply.status_code == 403 and "--cors-origin" in reply.text
    assert not play.requests
    assert server.http.post(path, json=body, headers={"Origin": server.url}).status_code == 200


def test_a_page_may_link_to_the_playground_but_not_flush_the_cache(http):
    link = {"Sec-Fetch-Site": "cross-site"}
    assert [http.get(path, headers=link).status_code for path in ("/", "/flush_cache")] == [200, 403]
