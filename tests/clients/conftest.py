import pytest

from tests.support import servers
from tests.support.scripted_engine import ScriptedEngine


@pytest.fixture(scope="package")
def engine():
    with ScriptedEngine() as scripted:
        yield scripted


@pytest.fixture(scope="package")
def server(engine):
    """It has no call record, so reasoning in a second prompt came from the client or from the store."""
    with servers.attached(engine, "--call-record-mb", "0") as running:
        yield running


@pytest.fixture(scope="package")
def summary_server(engine):
    """It has the call record, shows reasoning as summaries, and wants the key that the snippets send."""
    with servers.attached(engine, "--reasoning-events", "summary", "--api-key", "none") as running:
        yield running
