"""Connections, transactions and migrations. Any failure of the database leaves here as a 503."""

import asyncio
import contextlib
import fcntl
import os
import re
import sqlite3
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import alembic.command
import alembic.config
import alembic.util
import asyncpg
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from runtime.errors import ApiError, StartupError
from runtime.logs import log

TIMEOUT_SECONDS = 10
_MIGRATION_SECONDS = 600
_ADVISORY_LOCK = int.from_bytes(b"descant")
_POOL_SIZE = 10
_FAILURES = sa.exc.SQLAlchemyError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError
_POSTGRESQL_SETTINGS = {
    # Or a replica whose machine vanished would hold its locks until TCP gave up on it.
    "idle_in_transaction_session_timeout": TIMEOUT_SECONDS * 1000,
    # Every query follows an index. A plan made while a table was small would scan it once for each link of a chain.
    **dict.fromkeys(["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
}
_IDENTIFIER = re.compile(r"[A-Za-z0-9_.:-]{1,128}")


class StoreUnavailableError(ApiError):
    def __init__(self) -> None:
        super().__init__(503, "store_unavailable", "the response store is unavailable; requests with store false work")


def is_identifier(text: str) -> bool:
    """Nothing is stored under any other id, and some (with a NUL) can't even be looked up."""
    return bool(_IDENTIFIER.fullmatch(text))


class Database:
    def __init__(self, url: str) -> None:
        self._is_sqlite = url.startswith("sqlite:///")
        if not (self._is_sqlite or url.startswith(("postgresql://", "postgres://"))):
            raise StartupError("--store must be sqlite:///FILE or postgresql://…")
        self._engine = _sqlite_engine(url) if self._is_sqlite else _postgresql_engine(url)
        # SQLite has one writer at a time. Queueing here is fairer and quicker than its own sleep and retry.
        self._writer = asyncio.Lock() if self._is_sqlite else contextlib.nullcontext()
        self._migrating = asyncio.Lock()
        self._migrated = False
        self._logged_failures: set[type] = set()

    @contextlib.asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        with self._guard(StartupError):
            await self._migrate_once()
            async with asyncio.timeout(TIMEOUT_SECONDS), self._engine.connect() as connection:
                yield connection

    @contextlib.asynccontextmanager
    async def write(self, exclusive: bool = False) -> AsyncIterator[AsyncConnection]:
        """An `exclusive` transaction runs beside no other writer, on any replica."""
        with self._guard(StartupError):
            await self._migrate_once()
            async with asyncio.timeout(TIMEOUT_SECONDS), self._transaction(exclusive) as connection:
                yield connection

    def insert_if_new(self, table: sa.Table) -> sa.Insert:
        insert = sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)
        return insert.on_conflict_do_nothing()

    async def migrate(self) -> None:
        """For start-up: a store that this version can never use is a `StartupError`, and not an outage."""
        with self._guard():
            await self._migrate_once()

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._engine.dispose(), 2)

    async def _migrate_once(self) -> None:
        """On first use, so that a server can start, and serve what needs no store, while the store is down."""
        if self._migrated:
            return
        async with asyncio.timeout(TIMEOUT_SECONDS) as deadline, self._migrating:
            if not self._migrated:
                async with self._transaction(exclusive=True) as connection:
                    deadline.reschedule(asyncio.get_running_loop().time() + _MIGRATION_SECONDS)
                    await connection.run_sync(_upgrade)
                self._migrated = True

    @contextlib.asynccontextmanager
    async def _transaction(self, exclusive: bool) -> AsyncIterator[AsyncConnection]:
        async with self._writer, self._engine.begin() as connection:
            lock = f"SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({_ADVISORY_LOCK})"
            await connection.exec_driver_sql("BEGIN IMMEDIATE" if self._is_sqlite else lock)
            yield connection

    @contextlib.contextmanager
    def _guard(self, *other_failures: type[Exception]) -> Iterator[None]:
        try:
            yield
        except _FAILURES + other_failures as error:
            if type(error) not in self._logged_failures:
                log.error("The store is unavailable: %r", getattr(error, "orig", error))
                self._logged_failures.add(type(error))
            raise StoreUnavailableError from error
        if self._logged_failures:
            log.info("The store is back")
            self._logged_failures.clear()


def _upgrade(connection: sa.Connection) -> None:
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        alembic.command.upgrade(config, "head")
    except alembic.util.CommandError as error:
        raise StartupError(f"the store's schema is from a later Descant, or from another program ({error})") from error


def _engine(url: str | sa.URL, **options: Any) -> AsyncEngine:
    return create_async_engine(url, pool_size=_POOL_SIZE, max_overflow=0, hide_parameters=True, **options)


def _postgresql_engine(url: str) -> AsyncEngine:
    async def connect() -> Any:
        """asyncpg reads the URL itself, so that libpq's options, such as sslmode, work."""
        try:
            connection = await asyncpg.connect(url, timeout=TIMEOUT_SECONDS / 2)
        except OSError:  # A refused certificate is also a ValueError.
            raise
        except ValueError:  # Its message may quote the password.
            raise StartupError("--store is not a valid PostgreSQL URL; percent-encode its password") from None
        await connection.execute("".join(f"SET {name} = {value};" for name, value in _POSTGRESQL_SETTINGS.items()))
        return connection

    return _engine("postgresql+asyncpg://", async_creator=connect, pool_pre_ping=True)


def _sqlite_engine(url: str) -> AsyncEngine:
    path = Path(url.removeprefix("sqlite:///")).expanduser().absolute()
    if path.name == ":memory:":
        raise StartupError("--store needs the name of a file after sqlite:///")
    try:
        _create_sqlite_file(path)
    except (OSError, sqlite3.Error) as error:
        raise StartupError(f"the store can't be kept at {path} ({error}); choose one with --store") from error
    engine = _engine(sa.URL.create("sqlite+aiosqlite", database=str(path)))

    @sa.event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: object) -> None:
        cursor = connection.cursor()
        for pragma in "synchronous = FULL", "foreign_keys = ON":
            cursor.execute(f"PRAGMA {pragma}")
        cursor.close()

    return engine


def _create_sqlite_file(path: Path) -> None:
    """Under a lock, because of two connections that switch to WAL at once, SQLite fails one without waiting."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    finally:
        os.close(folder)
