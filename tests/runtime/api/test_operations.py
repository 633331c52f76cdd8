"""SGLang's routes for operators, those that Descant leaves out, and the log line of a refusal."""

import json
import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from runtime.engine.info import REDACTED, without_secrets
from tests.support import servers, wire
from tests.support.harmony import final
from tests.support.servers import eventually

SECRET = "sesame4711"


def test_server_info_and_model_info(engine, http):
    info = http.get("/server_info").json()
    assert (info["served_model_name"], info["grammar_backend"], info["frontend"]) == (
        "gpt-oss",
        "llguidance",
        "descant",
    )
    model = http.get("/model_info").json()
    assert (model["tokenizer_path"], model["weight_version"]) == (str(engine.model_folder), "step-7")
    assert (http.get("/get_server_info").json(), http.get("/get_model_info").json()) == (info, model)


def test_server_info_hides_whatever_could_be_a_secret():
    hidden = {
        "api_key": SECRET,
        "watermark_key_b": 4711,
        "ssl_keyfile_password": SECRET,
        "launch_command": f"--admin-api-key {SECRET}",
        "model_path": f"redis://user:{SECRET}@host",
        "hicache_storage_backend_extra_config": json.dumps({"token": SECRET}),
        "env_vars": {"A_MODE": SECRET},
        "a_flag_of_next_year": SECRET,
    }
    shown = {"tp_size": 2, "dtype": "auto", "attention_backend": "fa3", "admin_api_key": None, "cuda_graph_bs": [1, 2]}
    state = {"memory_usage": {"kvcache": 1.5}}
    info = hidden | shown | {"internal_states": [hidden | state]}
    redacted = dict.fromkeys(hidden, REDACTED)
    assert without_secrets(info) == redacted | shown | {"internal_states": [redacted | state]}


def test_the_cache_is_flushed_only_while_the_engine_is_idle(engine, http):
    eventually(lambda: not engine.running)
    assert http.post("/flush_cache?timeout=2").text == "Cache flushed.\n"
    assert engine.flushes[-1] == ({"timeout": "2.0"}, None)
    assert wire.error_of(http.get("/flush_cache?timeout=-1"))["param"] == "timeout"
    play = engine.stage(final("Yes."), hold_after=1)
    with ThreadPoolExecutor() as pool:
        pool.submit(wire.ask, http, "chat", play.marker)
        eventually(lambda: play.requests)
        refusal = http.get("/flush_cache")
        play.release()
    assert wire.error_of(refusal)["code"] == "cache_not_flushed"


@pytest.mark.slow
def test_an_operators_flags(engine):
    def status(path, key):
        return server.http.get(path, headers={"Authorization": f"Bearer {key}"}).status_code

    variables = {"DESCANT_ADMIN_API_KEY": "admin", "DESCANT_ENGINE_ADMIN_API_KEY": "engine-admin"}
    with servers.attached(engine, "--api-key", "user", "--no-prompt-control-tokens", env=variables) as server:
        assert [status("/flush_cache", key) for key in ("none", "user", "admin")] == [401, 401, 200]
        assert engine.flushes[-1][1] == "Bearer engine-admin"
        assert [status("/server_info", key) for key in ("none", "user", "admin")] == [401, 200, 401]
        assert server.status("/health_generate") == 200
        play = engine.stage("<|endoftext|>")
        server.sdk("user").completions.create(model="default", prompt=f"<|start|>{play.marker}")
        assert engine.encode("<|start|>")[0] not in play.requests[0]["input_ids"]


def test_each_of_sglangs_routes_is_served_or_points_to_attached_mode(http):
    folder = Path(find_spec("sglang").origin).parent / "srt" / "entrypoints"
    source = "".join((folder / name).read_text() for name in ("http_server.py", "v1_loads.py", "elastic_ep.py"))
    paths = set(re.findall(r'@(?:app|router)\.\w+\(\s*(?:os\.environ\.get\("\w+", )?"(/[^"{]+)"', source))
    assert {"/generate", "/v1/embeddings", "/update_weights_from_disk", "/api/chat"} < paths
    for path in paths:
        response = http.put(path)
        assert response.status_code == 405 or "--engine-url" in wire.error_of(response, 404)["message"], path
    assert wire.error_of(http.put("/v1/unheard-of"), 404)["message"] == "Not Found"


def user(content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize(
    ("body", "param", "code"),
    [
        ({"temperature": 9}, "temperature", "invalid_request"),
        ({"model": SECRET}, "model", "model_not_found"),
        ({"lora_path": SECRET}, "model", "model_not_found"),
        ({"logit_bias": {SECRET: 1}}, "logit_bias", "invalid_request"),
        ({"ebnf": SECRET}, "ebnf", "unsupported_parameter"),
        ({"messages": [{"role": SECRET}]}, "messages[0]", "invalid_request"),
        ({"tools": wire.tools("chat", SECRET, SECRET)}, "tools", "invalid_request"),
        ({"json_schema": {"properties": {SECRET: {"not": {"const": SECRET}}}}}, "json_schema", "invalid_request"),
        ({"regex": f"({SECRET}"}, "regex", "invalid_request"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_is_logged_with_its_code_and_field_and_no_text(server, body, param, code):
    request_id = secrets.token_hex(8)
    server.http.post(wire.CHAT, json=user(SECRET) | body, headers={"x-request-id": request_id})
    line = eventually(lambda: re.search(f'.*"{request_id}".*\n', server.log()))[0]
    assert {"error": code, "param": param}.items() <= json.loads(line).items()
    assert "sesame" not in line
