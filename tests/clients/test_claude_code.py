"""Claude Code, configured as docs/messages.md says. The server keeps no calls, so exact ids come from signatures."""

import json
from itertools import pairwise

import pytest

from tests.clients.claude_code import run_claude
from tests.support import servers
from tests.support.harmony import call, final, think
from tests.support.hosted import browse
from tests.support.scripted_engine import ScriptedEngine
from tests.support.tools import McpServer, browser_tools

pytestmark = pytest.mark.slow

ANSWER = think("Now I know.") + final("It is 42 🦆")


@pytest.fixture
def claude(tmp_path):
    return lambda server, task: run_claude(server, tmp_path, task)


def test_every_step_of_a_loop_has_the_exact_prefix(claude, engine, server, tmp_path):
    """It sends most of these inputs back changed: without the `cd` or the trailing spaces, or with a default added."""
    path = str(tmp_path / "note.txt")
    steps = [
        think("算一下 in the shell.") + call("Bash", f'{{"command":  "cd {tmp_path} && echo $((6 * 7))"}}'),
        think("Keep it.") + call("Write", json.dumps({"file_path": path, "content": "It is 41.  \n"})),
        think("Wrong.") + call("Edit", json.dumps({"file_path": path, "old_string": "41", "new_string": "42"})),
        think("Slip.") + call("Bash", '{"command": "touch never" "oops"}'),
        think("Find a tool.") + call("ToolSearch", '{"query": "select:CronList"}'),
        think("Use it.") + call("CronList", "{}"),
    ]
    play = engine.stage(*steps, ANSWER, step=4)
    done = claude(server, play.marker)
    assert (done.returncode, done.stdout) == (0, "It is 42 🦆\n"), done.stderr
    for generated, (before, after) in zip(play.turns[:-1], pairwise(play.requests), strict=True):
        expected = before["input_ids"] + generated
        assert after["input_ids"][: len(expected)] == expected
    added = [after.removeprefix(before) for before, after in pairwise(play.prompts)]
    assert "<|start|>functions.Bash to=assistant<|channel|>commentary<|message|>42" in added[0]
    assert (tmp_path / "note.txt").read_text().startswith("It is 42.")
    assert "The call failed." in added[3] and not (tmp_path / "never").exists()
    assert '"name": "CronList"' in added[4] and "The call failed." not in added[5]
    assert "x-anthropic-billing-header" not in play.prompts[0]


def test_it_searches_the_web_through_the_servers_browser(claude, engine):
    """Its tool is a request of its own, which offers Anthropic's `web_search` and has the query in its prompt."""
    search = engine.stage(think() + browse("search", query="Tromsø"), browse("open", id=0), final("79,000【1†L0】."))
    afterwards = engine.stage(ANSWER)
    play = engine.stage(think() + call("WebSearch", json.dumps({"query": f"Tromsø {search.marker}"})))
    search.turns[-1] = engine.encode(final(f"79,000【1†L0】. {afterwards.marker}"))
    with McpServer(browser_tools) as browser, servers.attached(engine, "--tool-server", browser.host) as server:
        done = claude(server, play.marker)
        assert (done.returncode, done.stdout) == (0, "It is 42 🦆\n"), done.stderr
        assert server.metric("descant_tool_runs_total", tool="browser") == 2
    assert "## browser" in search.prompts[0]
    result = afterwards.prompts[0].partition("functions.WebSearch to=assistant")[2]
    assert '"url":"https://wiki.example/Tromso_(city)"' in result and "79,000" in result


class SummarisingEngine(ScriptedEngine):
    """Plays `summary` when the prompt ends by asking for one."""

    summary = None

    def _find_play(self, body):
        last_question = self._tokenizer.decode(body["input_ids"], skip_special_tokens=False).rpartition(
            "<|start|>user"
        )[2]
        if "<summary>" not in last_question:
            return super()._find_play(body)
        self.summary.requests.append(body)
        return self.summary, self.summary.turns[0]


def test_an_overflow_makes_it_compact_and_go_on(claude):
    """It believes in a far larger context than this engine has, so only the refusal can tell it."""
    with SummarisingEngine(max_req_input_len=30_000) as engine, servers.attached(engine) as server:
        play = engine.stage(think() + call("Bash", '{"command": "seq 1000 2500"}'), step=9)
        afterwards = engine.stage(ANSWER)
        engine.summary = engine.stage(final(f"<summary>The numbers are known. {afterwards.marker}</summary>"))
        done = claude(server, play.marker)
        assert (done.returncode, done.stdout) == (0, "It is 42 🦆\n"), done.stderr
        assert server.metric("descant_refusals_total", code="context_length_exceeded") == 1
    assert len(engine.summary.requests) == 1 and "The numbers are known." in afterwards.prompts[0]
    assert len(afterwards.requests[0]["input_ids"]) < len(play.requests[-1]["input_ids"])
