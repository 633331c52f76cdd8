import pytest

from tests.support import servers


@pytest.fixture(scope="package")
def open_server(engine):
    with servers.attached(engine, "--reasoning-events", "open-responses") as running:
        yield running
