"""Descant's own OpenAPI spec, and Schemathesis run on it."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import cohere, servers, wire
from tests.support.pages import section
from tests.support.scripted_engine import ScriptedEngine

# Or most requests would end at the name of a model that isn't served, or at an id that isn't stored.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_load_schema(context, spec):
    for shape in spec["components"]["schemas"].values():
        shape.get("properties", {}).pop("model", None)
"""
CONFIG = """
hooks = "hooks"
seed = 1
generation.max-examples = 20

[[operations]]
exclude-method = "DELETE"
parameters = {{ response_id = "{response}", conversation_id = "{conversation}" }}
"""


def test_the_page_lists_every_route(http):
    spec = http.get("/openapi.json").json()
    routes = {(method.upper(), re.sub("{.*?}", "{}", path)) for path in spec["paths"] for method in spec["paths"][path]}
    rows = re.findall(r"^\| ([A-Z, ]+) \| `(.*?)`", section("api.md", "Routes"), re.MULTILINE)
    listed = {(method, re.sub("{.*?}", "{}", path)) for methods, path in rows for method in methods.split(", ")}
    assert listed == routes | {("GET", "/openapi.json")}


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(tmp_path):
    """On Command, which also takes documents."""
    (tmp_path / "hooks.py").write_text(HOOKS)
    environment = os.environ | {"NO_PROXY": "127.0.0.1"}
    with ScriptedEngine(cohere.model_folder("command3")) as engine, servers.attached(engine) as server:
        response = wire.ask(server.http, "responses", "Hi.").raw["id"]
        conversation = wire.post(server.http, "/v1/conversations").json()["id"]
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(response=response, conversation=conversation))
        options = "--checks", "not_a_server_error", "--workers", "1"
        command = sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
        assert "Traceback" not in server.log()
        assert server.metric("descant_time_to_first_token_seconds_count") > 1
