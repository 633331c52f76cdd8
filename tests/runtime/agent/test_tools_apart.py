"""Tools in a process of their own, under a format that knows only functions; and the ends of a server's life."""

import contextlib
import json
import signal
import sys

import pytest

from tests.support import messages, servers, templates
from tests.support.hosted import CODE, SEARCH, answered, assert_each_prompt_extends_the_last, kinds, logs, mcp, python
from tests.support.responses import live, results, until, user
from tests.support.scripted_engine import ScriptedEngine
from tests.support.servers import eventually
from tests.support.tools import (
    McpServer,
    are_gone,
    browser_tools,
    path_with_bubblewrap,
    sandbox_processes,
    sleeping_process,
)
from tests.support.wire import tools

pytestmark = pytest.mark.slow


def calls(*named_arguments):
    written = (json.dumps({"name": name, "arguments": arguments}) for name, arguments in named_arguments)
    return "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in written) + "<|im_end|>"


def test_a_template_model_uses_tool_servers_that_come_up_late(desk):
    browser_port = servers.free_port()
    with contextlib.ExitStack() as stack:
        command = sys.executable, "-m", "runtime.sandbox_server"
        sandbox = stack.enter_context(servers.started(command=command, env=path_with_bubblewrap()))
        engine = stack.enter_context(ScriptedEngine(templates.qwen3_folder()))
        flags = "--tool-server", f"{sandbox.url}/mcp,127.0.0.1:{browser_port}", "--mcp-host", "127.0.0.1"
        server = stack.enter_context(servers.attached(engine, *flags))

        def served():
            play = engine.stage("Hello.<|im_end|>")
            return [tool["type"] for tool in answered(server.http, play.marker, tools=[CODE, SEARCH])["tools"]]

        eventually(lambda: served() == ["code_interpreter"], 60)
        assert "is down, and will be asked again" in server.log()
        stack.enter_context(McpServer(browser_tools, browser_port))
        eventually(lambda: len(served()) == 2, 60)

        play = engine.stage(
            calls(("python", {"code": "x = 6"}), ("desk.add", {"a": 1, "b": 2}), ("browser.open", {"id": 0})),
            calls(("python", {"code": "x * 7", "language": "python"}), ("python", {"source": "x"})),
            calls(("find", {})),
            "Yes【0†L0】<|im_end|>",
            turn_mark="</tool_response><|im_end|>",
        )
        body = {"tools": [CODE, SEARCH, mcp(desk), *tools("responses", "find")], "store": False}
        first = answered(server.http, play.marker, **body)
        assert kinds(first)[1:4] == ["code_interpreter_call", "mcp_call", "web_search_call"]
        assert logs(first) == ["", "42\n", 'Error: the arguments have to be a JSON object with the string "code"']
        second = answered(server.http, [user(play.marker), *first["output"], *results(first)], **body)
        assert second["output"][0]["content"][0]["annotations"][0]["title"] == "Tromsø (city)"
        assert_each_prompt_extends_the_last(play, rounds=4)

        cell = {"type": "server_tool_use", "id": "a", "name": "code_execution", "input": {"code": "1"}}
        printed = {"type": "code_execution_tool_result", "tool_use_id": "a", "content": {"stdout": "KEPT " * 99}}
        edit = {"type": "clear_tool_uses_20250919", "exclude_tools": ["code_execution"]}
        edit |= {name: {"type": "tool_uses", "value": 0} for name in ("trigger", "keep")}
        history = [user("Hi."), messages.assistant(cell, printed, "Yes."), user("More.")]
        fields = {"tools": [{"type": "code_execution_20250825"}], "context_management": {"edits": [edit]}}
        assert "KEPT" in messages.render(server.http, history, **fields)

        forever = calls(("python", {"code": "import os; os.system('sleep 600')"}))
        with live(server.http, input=engine.stage(forever).marker, tools=[CODE]):
            sleeper = eventually(lambda: sleeping_process(sandbox.process))
        eventually(lambda: are_gone([sleeper]))

        processes = sandbox_processes(sandbox.process)
        sandbox.process.kill()
        eventually(lambda: processes and are_gone(processes))
        play = engine.stage(calls(("python", {"code": "1"})), "No.<|im_end|>", turn_mark="</tool_response>")
        assert logs(answered(server.http, play.marker, tools=[CODE])) == ["Error: the MCP server can't be reached"]
        assert server.metric("descant_tool_failures_total", tool="python") == 1


def test_a_drain_stops_running_code_and_leaves_no_process(engine):
    with servers.attached(engine, "--python-sandbox", "--drain-seconds", 0, env=path_with_bubblewrap()) as server:
        play = engine.stage(python("import subprocess; subprocess.run(['sleep', '600'])"))
        with live(server.http, input=play.marker, tools=[CODE]) as events:
            eventually(lambda: sleeping_process(server.process))
            processes = sandbox_processes(server.process)
            server.process.send_signal(signal.SIGTERM)
            response = until(events, "response.failed")[-1]["response"]
        assert response["output"][0]["status"] == "incomplete"
        assert server.process.wait(30) == 0 and are_gone(processes)
