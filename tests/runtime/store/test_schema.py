import asyncio

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from runtime.errors import StartupError
from runtime.store.database import Database, StoreUnavailableError
from runtime.store.schema import metadata


async def test_the_migrations_build_the_schema(database):
    assert await database.run(lambda own: compare_metadata(MigrationContext.configure(own), metadata), "read") == []


async def test_replicas_that_migrate_at_once_do_not_collide(store_url):
    replicas = [Database(store_url) for _ in range(6)]
    try:
        await asyncio.gather(*(replica.migrate() for replica in replicas))
        assert (
            await replicas[0].run(lambda own: own.scalar(sa.text("SELECT count(*) FROM alembic_version")), "read") == 1
        )
    finally:
        await asyncio.gather(*(replica.close() for replica in replicas))


async def test_a_later_schema_stops_the_start_or_else_counts_as_an_outage(database, store_url, caplog):
    await database.run(lambda own: own.execute(sa.text("UPDATE alembic_version SET version_num = '9999'")), "write")
    older = Database(store_url)
    try:
        with pytest.raises(StartupError, match=r"from a later Descant.*9999"):
            await older.migrate()
        with pytest.raises(StoreUnavailableError):
            await older.run(bool, "read")
        assert "from a later Descant" in caplog.text
    finally:
        await older.close()


@pytest.mark.parametrize(
    "url", ["store.db", "mysql://127.0.0.1/x", "sqlite:///", "sqlite:///:memory:", "sqlite:///notes"]
)
def test_a_store_that_can_never_work_is_refused_at_once(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("Not a database.")
    with pytest.raises(StartupError, match="--store"):
        Database(url)


@pytest.mark.parametrize("address", ["127.0.0.1:port/x", "127.0.0.1:1/x?sslmode=perhaps"])
async def test_a_malformed_postgresql_url_stops_the_start_without_showing_its_password(address):
    with pytest.raises(StartupError, match="--store") as refused:
        await Database(f"postgresql://user:SECRET@{address}").migrate()
    assert "SECRET" not in str(refused.value)
