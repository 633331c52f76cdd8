"""Who may run code on `runtime.sandbox_server`."""

import sys

import pytest

from runtime.process.flags import parse_sandbox_flags
from tests.support import servers
from tests.support.harmony import final
from tests.support.hosted import CODE, SEARCH, answered, logs, python
from tests.support.servers import eventually
from tests.support.tools import McpServer, browser_tools, path_with_bubblewrap

COMMAND = sys.executable, "-m", "runtime.sandbox_server"
KEY = {"DESCANT_SANDBOX_KEY": "sesame-sesame"}


@pytest.mark.parametrize("key", [None, ""])
def test_off_loopback_it_needs_a_key(monkeypatch, capsys, key):
    monkeypatch.setattr("os.environ", {} if key is None else {"DESCANT_SANDBOX_KEY": key})
    assert parse_sandbox_flags(["--port", "1"]).sandbox_key is None
    with pytest.raises(SystemExit):
        parse_sandbox_flags(["--port", "1", "--host", "0.0.0.0"])
    assert "DESCANT_SANDBOX_KEY" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.slow
def test_only_its_key_runs_code_and_no_browser_learns_it(engine):
    with (
        servers.started(command=COMMAND, env=path_with_bubblewrap() | KEY) as sandbox,
        McpServer(browser_tools) as browser,
    ):
        assert eventually(lambda: sandbox.status("/mcp"), 60) == 401
        assert sandbox.http.post("/mcp", json={}, headers={"Authorization": "Bearer guess"}).status_code == 401
        with servers.attached(engine, "--tool-server", f"{sandbox.url}/mcp", browser.host, env=KEY) as server:
            eventually(lambda: len(answered(server.http, "Hi.", tools=[CODE, SEARCH])["tools"]) == 2, 60)
            play = engine.stage(python("6 * 7"), final("42."))
            assert logs(answered(server.http, play.marker, tools=[CODE])) == ["42\n"]
        assert browser.requests and "sesame" not in str(browser.requests)
