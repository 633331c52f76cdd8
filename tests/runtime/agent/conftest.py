import pytest

from tests.support import garbage, servers
from tests.support.tools import McpServer, browser_tools, desk_tools, path_with_bubblewrap


@pytest.fixture(scope="package")
def desk():
    with McpServer(desk_tools) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    with McpServer(browser_tools) as running:
        yield running


@pytest.fixture(scope="package")
def tool_server(engine, desk, browser):
    """Descant with all its tools on. Its cycle collector is off, for `garbage.collect`."""
    flags = "--python-sandbox", "--mcp-host", desk.host, "--tool-server", browser.host, "--api-key", "none", "other"
    limits = "--max-tool-calls", 5, "--tool-output-characters", 2000
    arguments = *servers.attach_flags(engine), *flags, *limits
    with servers.started(*arguments, command=garbage.COMMAND, env=path_with_bubblewrap()) as running:
        running.wait_until_up()
        running.http.headers["Authorization"] = "Bearer none"
        yield running


@pytest.fixture
def hosting(tool_server):
    return tool_server.http
