import pytest

from runtime.store.database import Database
from tests.support.postgres import Postgres


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def store_url(request, tmp_path):
    """That of an empty store."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
async def database(store_url):
    opened = Database(store_url)
    yield opened
    await opened.close()
