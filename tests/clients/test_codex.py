"""The Codex CLI, configured as docs/clients.md says."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.installs import node, run
from tests.clients.snippets import edited, set_up
from tests.support import servers
from tests.support.harmony import NEXT, call, final, think
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow

# With these, Codex connects to its provider and to nothing else.
OFFLINE = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", metrics_exporter = "none" }
features.apps = false
features.plugins = false
"""
FIRST_TURN = think("算一下 in the shell.") + call("exec_command", '{"cmd":  "echo $((6 * 7))"}')
LAST_TURN = think("Now I know.") + final("It is 42 🦆")


@pytest.fixture
def codex_exec(tmp_path):
    def run_it(server, *arguments, key=None):
        folder, config = set_up("Codex CLI", server)
        (tmp_path / ".codex").mkdir()
        catalog = server.http.get("/v1/codex/models", headers={"Authorization": f"Bearer {key}"})
        (tmp_path / ".codex/descant-models.json").write_bytes(catalog.content)
        (tmp_path / ".codex/config.toml").write_text(
            OFFLINE + (edited(config, "# env_key", "env_key") if key else config)
        )
        command = node(), folder / "node_modules/.bin/codex", "exec", "--strict-config", "--skip-git-repo-check"
        return run([*command, *arguments], tmp_path, **({"DESCANT_KEY": key} if key else {}))

    return run_it


def completed(kind, done):
    events = map(json.loads, done.stdout.splitlines())
    return [event["item"] for event in events if event["type"] == "item.completed" and event["item"]["type"] == kind]


def test_it_reasons_runs_a_command_and_answers(codex_exec, engine, server):
    play = engine.stage(FIRST_TURN, LAST_TURN)
    done = codex_exec(server, play.marker)
    assert (done.returncode, done.stdout) == (0, "It is 42 🦆\n"), done.stderr
    assert "算一下 in the shell." in done.stderr
    first, second = play.prompts
    assert second.startswith(f"{first}{FIRST_TURN}<|start|>functions.exec_command to=assistant")
    assert second.endswith("\n42\n<|end|><|start|>assistant")
    assert "type web_search" not in first


def test_it_sends_a_key_and_shows_summaries_in_its_json(codex_exec, engine, summary_server):
    play = engine.stage(FIRST_TURN, LAST_TURN)
    done = codex_exec(summary_server, "--json", play.marker, key="none")
    assert [item["text"] for item in completed("reasoning", done)] == ["算一下 in the shell.", "Now I know."]
    assert play.prompts[1].startswith(play.prompts[0] + FIRST_TURN)


def test_it_runs_a_tool_in_a_namespace(codex_exec, engine, server):
    turn = think() + "<|channel|>commentary to=goals.get_goal <|constrain|>json<|message|>{}<|call|>"
    play = engine.stage(turn, LAST_TURN)
    assert codex_exec(server, play.marker).stdout == "It is 42 🦆\n"
    first, second = play.prompts
    assert "namespace goals {" in first
    assert second.startswith(
        f'{first}{turn}<|start|>goals.get_goal to=assistant<|channel|>commentary<|message|>{{"goal"'
    )


def test_an_output_schema_goes_together_with_its_tools(codex_exec, engine, server, tmp_path):
    properties = {"product": {"type": "integer"}}
    schema = {"type": "object", "properties": properties, "required": ["product"], "additionalProperties": False}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    play = engine.stage(FIRST_TURN, think() + final('{"product": 42}'))
    assert codex_exec(server, "--output-schema", "schema.json", play.marker).stdout == '{"product": 42}\n'
    grammar = play.requests[0]["sampling_params"]["ebnf"]
    assert "product" in grammar and "exec_command" in grammar


def test_it_applies_a_patch_and_is_not_offered_images(codex_exec, engine, server, tmp_path):
    (tmp_path / "area.py").write_text("def area(w, h):\n    return w + h\n")
    changes = '*** Update File: area.py\n@@ def area(w, h):\n-    return w + h\n+    return w * h  # "m²"\n'
    patch = f"*** Begin Patch\n{changes}*** End Patch\n"
    turn = f"{think()}<|channel|>commentary to=functions.apply_patch<|message|>{patch}<|call|>"
    play = engine.stage(turn, LAST_TURN)
    done = codex_exec(server, "--sandbox", "danger-full-access", play.marker)
    assert (tmp_path / "area.py").read_text("utf-8") == 'def area(w, h):\n    return w * h  # "m²"\n', done.stderr
    first, second = play.prompts
    assert "type apply_patch = (_: string)" in first and "type view_image" not in first
    assert second.startswith(first + turn) and "metadata" not in done.stderr
    grammar = play.requests[0]["sampling_params"]["ebnf"]
    assert "Begin Patch" in grammar


def test_it_outlasts_a_wait_that_is_longer_than_its_idle_timeout(codex_exec, engine):
    """It takes neither a comment nor a ping for a sign of life."""
    impatient = "--config", "model_providers.descant.stream_idle_timeout_ms=1500"
    with servers.attached(engine, "--keep-alive-seconds", 0.03) as server, ThreadPoolExecutor(1) as pool:
        play = engine.stage(LAST_TURN, hold_after=0)
        running = pool.submit(codex_exec, server, *impatient, play.marker)
        servers.eventually(lambda: play.requests, 60)
        time.sleep(3)
        play.release()
        assert (running.result().stdout, len(play.requests)) == ("It is 42 🦆\n", 1)


def test_it_shows_why_the_engine_refused(codex_exec, engine, server):
    done = codex_exec(server, engine.stage(LAST_TURN, refusal="the sampler is out of tune").marker)
    assert done.returncode == 1
    assert "the sampler is out of tune" in done.stderr


def test_it_recovers_when_results_overflow_the_context(codex_exec):
    """It asks for a summary, and drops its oldest items for as long as that is refused. The summary is "Hello."."""
    calls = NEXT.join(call("exec_command", f'{{"cmd": "seq {n}000 {n + 1}200"}}', "") for n in range(1, 7))
    with ScriptedEngine(max_req_input_len=12_000) as engine, servers.attached(engine) as server:
        play = engine.stage(f"{calls}<|call|>", LAST_TURN, turn_mark="Hello.", step=9)
        done = codex_exec(server, play.marker)
        assert (done.returncode, done.stdout) == (0, "It is 42 🦆\n"), done.stderr[-2000:]
        assert server.metric("descant_refusals_total", code="context_length_exceeded") >= 1
