import pytest

from tests.support import servers
from tests.support.collector import Collector
from tests.support.scripted_engine import ScriptedEngine
from tests.support.tools import McpServer, desk_tools


@pytest.fixture(scope="package")
def engine():
    with ScriptedEngine(has_cache=True) as scripted:
        yield scripted


@pytest.fixture(scope="package")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="package")
def desk():
    with McpServer(desk_tools) as running:
        yield running


@pytest.fixture(scope="package")
def server(engine, collector, desk):
    """It records sessions and exports spans."""
    flags = "--record-sessions", "--api-key", "none", "other", "--admin-api-key", "admin", "--mcp-host", desk.host
    with servers.attached(engine, *flags, env=collector.environment) as running:
        running.http.headers["Authorization"] = "Bearer none"
        yield running
