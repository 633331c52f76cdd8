"""The Codex CLI and the `openai` SDK over WebSocket, set up as docs/websocket.md says."""

import json
import sys

import pytest

from tests.clients.installs import installed, node, run
from tests.clients.snippets import edited, set_up
from tests.clients.test_codex import OFFLINE
from tests.support import pages
from tests.support.harmony import call, final, think

pytestmark = pytest.mark.slow

INSTALL_SDK, SDK_SNIPPET, CODEX_SETTINGS = pages.code_blocks((pages.ROOT / "docs/websocket.md").read_text("utf-8"))
COMPACTION_LIMIT = 15_000
FIRST_STEP = think("算一下 in the shell.") + call("exec_command", '{"cmd":  "echo $((6 * 7))"}')
LONG_STEP = think("Check" + " again" * COMPACTION_LIMIT) + call("exec_command", '{ "cmd": "echo $((84 / 2))" }')
RESULT = "<|start|>functions.exec_command to=assistant"
REPLY = "<|start|>assistant"


def test_codex_warms_up_runs_tools_and_compacts_on_one_exact_prefix(engine, server, tmp_path):
    warm_up, answer = engine.stage(final("Unused.")), engine.stage(think("Now I know.") + final("It is 42 🦆"))
    loop = engine.stage(FIRST_STEP, LONG_STEP, f" Both sums gave 42. {answer.marker}<|return|>", step=500)
    folder, config = set_up("Codex CLI", server)
    catalog = server.http.get("/v1/codex/models").json()
    for model in catalog["models"]:
        model["base_instructions"] += warm_up.marker
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/descant-models.json").write_text(json.dumps(catalog))
    limit = f"model_auto_compact_token_limit = {COMPACTION_LIMIT}\n"
    (tmp_path / ".codex/config.toml").write_text(limit + OFFLINE + config + CODEX_SETTINGS)
    logged_before = len(server.log())
    command = node(), folder / "node_modules/.bin/codex", "exec", "--strict-config", "--skip-git-repo-check"
    done = run([*command, f"TASK {loop.marker}"], tmp_path)
    assert (done.returncode, done.stdout) == (0, "It is 42 🦆\n"), done.stderr

    (warmed,), (first, second, summarising), (compacted,) = warm_up.prompts, loop.prompts, answer.prompts
    instructions_and_tools = warmed.removesuffix(f"user<|message|><|end|>{REPLY}")
    assert "exec_command" in instructions_and_tools and first.startswith(instructions_and_tools)
    assert second.startswith(first + FIRST_STEP + RESULT) and second.endswith(f"\n42\n<|end|>{REPLY}")
    assert summarising.startswith(second + LONG_STEP + RESULT)
    assert compacted.startswith(first.removesuffix(REPLY))
    assert "Both sums gave 42." in compacted and "echo $((" not in compacted

    logged = [json.loads(line) for line in server.log()[logged_before:].splitlines() if line.startswith("{")]
    creates = [(line["method"], line["status"]) for line in logged if line["method"] != "GET"]
    assert creates == [("WS", 200)] * 5
    assert next(line["output_tokens"] for line in logged if line["method"] == "WS") == 1, "the warm-up's"


def test_the_sdk_continues_on_its_connection(engine, server, tmp_path):
    play = engine.stage(think() + final("Münster"))
    snippet = edited(edited(SDK_SNIPPET, "http://127.0.0.1:30000", server.url), "Name a city.", play.marker)
    done = run([sys.executable, "-S", "-c", snippet], tmp_path, PYTHONPATH=str(installed(INSTALL_SDK)))
    assert (done.returncode, done.stdout, done.stderr) == (0, "Münster\nMünster\n", "")
    assert play.prompts[1].startswith(f"{play.prompts[0]}<|channel|>final<|message|>Münster<|end|>")
