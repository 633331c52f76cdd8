"""A SQLite dump, restored into either kind of store."""

import asyncio
import contextlib
import sqlite3

import sqlalchemy as sa

from runtime.store.database import upgrade
from runtime.store.postgresql import Postgresql

CENTURY_DAYS = 36500


def restore(script, store_url, schema):
    is_sqlite = store_url.startswith("sqlite:///")
    with contextlib.closing(sqlite3.connect(store_url.removeprefix("sqlite:///") if is_sqlite else ":memory:")) as dump:
        dump.executescript(script)
        if not is_sqlite:
            asyncio.run(copy_to_postgresql(dump, store_url, schema))
    return store_url


async def copy_to_postgresql(dump, url, schema):
    def copy(connection):
        upgrade(connection, schema)
        tables = sa.MetaData()
        tables.reflect(connection, only=lambda name, _: name != "alembic_version")
        dump.row_factory = sqlite3.Row
        for table in tables.sorted_tables:
            rows = dump.execute(f"SELECT * FROM {table.name} ORDER BY rowid")
            # PostgreSQL has to number the positions itself, or it would give the same ones again.
            if values := [{name: value for name, value in dict(row).items() if name != "position"} for row in rows]:
                connection.execute(table.insert(), values)

    driver = Postgresql(url)
    await driver.run(copy, "exclusive", 60)
    await driver.close()
