"""A server with keys, CORS and tight limits."""

import json

import pytest

from tests.support import servers, sockets, wire
from tests.support.harmony import call, final, think
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

ORIGIN = "https://app.example"
KEY = "Authorization: Bearer one"


@pytest.fixture(scope="module")
def guarded(engine):
    flags = "--max-body-mb", 1, "--max-concurrent-requests", 2, "--keep-alive-seconds", 0.2, "--cors-origin", ORIGIN
    flags += ("--strict-headers", "--identity", "You are Ada.", "--date", "2025-01-02")
    flags += ("--reasoning-field", "reasoning_content")
    with servers.attached(engine, *flags, env={"DESCANT_API_KEYS": "one,two"}) as server:
        server.http.headers["Authorization"] = "Bearer one"
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture
def http(guarded):
    eventually(lambda: not guarded.metric("descant_running_requests"))
    return guarded.http


@pytest.fixture
def stranger(guarded):
    with servers.client(guarded.url) as client:
        yield client


def test_every_route_needs_a_key_but_the_probes_and_metrics(http, stranger):
    paths = http.get("/openapi.json").json()["paths"] | {"/openapi.json": ["get"], "/health/x": ["get"]}
    statuses = {(path, stranger.request(method, path).status_code) for path in paths for method in paths[path]}
    open_paths = "/health", "/health_generate", "/ready", "/metrics"
    assert {each for each in statuses if each[1] != 401} == {(path, 200) for path in open_paths}


@pytest.mark.parametrize("header", ["Bearer three", "Bearer", "Bearer one,two", "Basic one", "one", b"Bearer \xff"])
def test_a_wrong_key_is_refused(stranger, header):
    response = stranger.get("/v1/models", headers={"Authorization": header})
    assert wire.error_of(response, 401)["code"] == "invalid_api_key"
    assert response.headers["www-authenticate"] == "Bearer"


def test_each_key_works_and_sees_only_its_own_state(http):
    path = f"{wire.RESPONSES}/{wire.ask(http, 'responses', 'Hi.').raw['id']}"
    assert http.get(path, headers={"Authorization": "bearer  one"}).status_code == 200
    assert http.get(path, headers={"Authorization": "Bearer two"}).status_code == 404


@pytest.mark.parametrize("client_salt", [{}, {"cache_salt": "mine"}])
def test_each_key_has_one_cache_of_its_own_on_every_api(engine, http, client_salt):
    def salts(key):
        play = engine.stage(final("Yes."))
        turns = [{"role": "user", "content": play.marker}]
        for path, body in [
            (wire.CHAT, {"messages": turns, "n": 2}),
            ("/v1/completions", {"prompt": play.marker}),
            ("/v1/messages", {"messages": turns, "max_tokens": 9}),
            (wire.RESPONSES, {"input": turns}),
            (wire.RESPONSES, {"input": turns, "generate": False}),
            (f"{wire.RESPONSES}/compact", {"input": turns, "model": "default"}),
        ]:
            http.post(path, json=body | client_salt, headers={"Authorization": f"Bearer {key}"}).raise_for_status()
        assert len(play.requests) == 7
        return {request["cache_salt"] for request in play.requests}

    assert len(salts("one")) == len(salts("two")) == 1
    assert salts("one") != salts("two")


def test_cors_admits_only_the_named_origin_and_needs_no_key_for_the_preflight(stranger):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    preflight = stranger.options(wire.CHAT, headers=asking | {"Origin": ORIGIN})
    refusal = stranger.post(wire.CHAT, headers={"Origin": ORIGIN})
    assert (preflight.status_code, refusal.status_code) == (200, 401)
    assert {each.headers["access-control-allow-origin"] for each in (preflight, refusal)} == {ORIGIN}
    other = stranger.options(wire.CHAT, headers=asking | {"Origin": "https://other.example"})
    assert "access-control-allow-origin" not in other.headers


def test_a_stream_has_its_cors_header_and_request_id(http):
    response = http.post(wire.CHAT, json=wire.request_for("chat-stream", "Hi.")[1], headers={"Origin": ORIGIN})
    assert response.headers["access-control-allow-origin"] == ORIGIN and response.headers["x-request-id"]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit_is_exact(http, chunked):
    content = json.dumps(wire.request_for("chat", "Hi.")[1]).encode().ljust(1 << 20)
    statuses = [
        http.post(wire.CHAT, content=iter([content, more]) if chunked else content + more).status_code
        for more in (b"", b" ")
    ]
    assert statuses == [200, 413]


def test_past_the_concurrency_limit_the_answer_is_429_until_a_place_is_free(engine, guarded, http):
    play = engine.stage(final("Yes."), hold_after=1)
    with sockets.connect(guarded) as first, sockets.connect(guarded) as second:
        for connection, mode in (first, "chat"), (second, "responses-stream"):
            connection.sendall(sockets.post_bytes(*wire.request_for(mode, play.marker), KEY))
        eventually(lambda: len(play.requests) == 2)
        for path in wire.CHAT, wire.RESPONSES, "/v1/completions", "/v1/render":
            response = http.post(path, json={})
            assert (wire.error_of(response, 429)["type"], response.headers["retry-after"]) == ("rate_limit_error", "1")
        assert guarded.status("/ready") == guarded.status("/v1/models") == 200
        play.release()
        assert sockets.read_reply(first)[0] == sockets.read_reply(second)[0] == 200
    assert wire.ask(http, "chat", "Hi.").text == "Hello."


@pytest.mark.parametrize("hold_after", [0, 4], ids=["queued", "running"])
@pytest.mark.parametrize(
    ("path", "prompt_field", "sign"),
    [
        (wire.CHAT, "messages", '"choices":[{"delta":{},"finish_reason":null,"index":0}]'),
        ("/v1/completions", "prompt", '"choices":[{"index":0,"text":"","logprobs":null,"finish_reason":null}]'),
        (wire.RESPONSES, "input", ": keep-alive"),
    ],
)
def test_an_idle_stream_is_kept_alive(engine, http, path, prompt_field, sign, hold_after):
    play = engine.stage(final("one two three"), hold_after=hold_after)
    prompt = [{"role": "user", "content": play.marker}] if path == wire.CHAT else play.marker
    with http.stream("POST", path, json={prompt_field: prompt, "stream": True}) as response:
        lines = response.iter_lines()
        assert any(sign in line for line in lines)
        play.release()
        assert any("three" in line for line in lines)


def test_the_operator_names_the_reasoning_field(engine, http):
    marker = engine.stage(think("Hm.") + final("Yes.")).marker
    message = wire.ask(http, "chat", marker).raw["choices"][0]["message"]
    deltas = [chunk["choices"][0]["delta"] for chunk in wire.ask(http, "chat-stream", marker).raw]
    assert message["reasoning_content"] == "".join(delta.get("reasoning_content", "") for delta in deltas) == "Hm."
    assert not any("reasoning" in each for each in (message, *deltas))
    assert not wire.ask(http, "chat-stream", marker, include_reasoning=False).reasoning


def test_a_failure_after_a_long_wait_is_an_error_event(engine, http):
    play = engine.stage(final("Yes."), hold_after=0, die_after=0)
    with http.stream("POST", wire.CHAT, json=wire.request_for("chat-stream", play.marker)[1]) as response:
        play.release()
        assert '"engine_failed"' in response.read().decode()


def test_a_client_that_stops_reading_is_dropped_and_holds_up_nobody(engine, guarded, http):
    play = engine.stage(final(" word" * 60_000), step=40, pause=0.02)
    request = wire.request_for("chat-stream", play.marker, logprobs=True, top_logprobs=20)
    dropped = guarded.metric("descant_aborts_total", reason="slow_client")
    with sockets.connect(guarded, receive_buffer=4096) as connection:
        connection.sendall(sockets.post_bytes(*request, KEY))
        eventually(lambda: play.requests)
        assert wire.ask(http, "chat-stream", "Hi.").text == "Hello."
        eventually(lambda: play.aborts, 60)
    assert guarded.metric("descant_aborts_total", reason="slow_client") == dropped + 1


def test_the_operators_choices_reach_the_prompt_and_the_grammar(engine, http):
    play = engine.stage(call("find", "{}"))
    wire.ask(http, "chat", play.marker, tools=wire.tools("chat", "find"))
    assert "<|message|>You are Ada.\n" in play.prompts[0] and "2025-01-02" in play.prompts[0]
    assert "to=functions.find" in play.requests[0]["sampling_params"]["ebnf"]
