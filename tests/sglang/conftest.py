import pytest

from tests.support import real_engine
from tests.support.replay import Replay


@pytest.fixture(scope="session")
def replay(tmp_path_factory):
    return Replay(tmp_path_factory.mktemp("replay"))


@pytest.fixture(scope="session")
def embedded(replay):
    with real_engine.descant("--max-total-tokens", 100_000, env=replay.environment) as server:
        yield server
