import contextlib

import pytest

from tests.support import real_engine
from tests.support.replay import Replay

_EMBEDDED = contextlib.ExitStack()


@pytest.fixture(scope="session")
def replay(tmp_path_factory):
    return Replay(tmp_path_factory.mktemp("replay"))


@pytest.fixture(scope="session")
def embedded(replay):
    """The tests that use it run in a row, and it stops after the last."""
    with _EMBEDDED:
        yield _EMBEDDED.enter_context(real_engine.descant("--max-total-tokens", 100_000, env=replay.environment))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    if nextitem is None or "embedded" not in nextitem.fixturenames:
        _EMBEDDED.close()
