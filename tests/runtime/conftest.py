import pytest

from tests.support import servers
from tests.support.scripted_engine import ScriptedEngine


@pytest.fixture(scope="package")
def engine():
    with ScriptedEngine() as scripted:
        yield scripted


@pytest.fixture(scope="package")
def server(engine):
    """Descant with its default flags, and a second name."""
    with servers.attached(engine, "--served-model-name", "gpt-oss", "house:large") as running:
        yield running


@pytest.fixture
def http(server):
    return server.http
