"""Transactions and migrations. Any failure of the database leaves here as a 503.

The stores write plain blocking functions of a connection, and `transaction` turns each into a coroutine. A driver runs
the function whole: SQLite's on a thread, and PostgreSQL's on the event loop, through SQLAlchemy's async bridge.
"""

import asyncio
import contextlib
import functools
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from time import monotonic
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import alembic.command
import alembic.config
import alembic.util
import sqlalchemy as sa
import sqlalchemy.dialects.postgresql
import sqlalchemy.dialects.sqlite

from runtime.errors import ApiError, StartupError
from runtime.store.driver import TIMEOUT_SECONDS, Access, Driver, T
from runtime.store.postgresql import CONNECTION_FAILURES, Postgresql
from runtime.store.sqlite import Sqlite
from runtime.telemetry.logs import log

_MIGRATION_SECONDS = 600
_FAILURES = sa.exc.SQLAlchemyError, OSError, *CONNECTION_FAILURES
_IDENTIFIER = re.compile(r"[A-Za-z0-9_.:-]{1,128}")


class StoreUnavailableError(ApiError):
    def __init__(self) -> None:
        super().__init__(503, "store_unavailable", "the response store is unavailable; requests with store false work")


class Database:
    def __init__(self, url: str) -> None:
        self._driver = _driver(url)
        self._migrating = asyncio.Lock()
        self._migrated = False
        self._last_success = defaultdict[Access, float](float)
        self._logged_failures: set[type] = set()

    async def run(self, work: Callable[[sa.Connection], T], access: Access) -> T:
        """One transaction. `work` may be called on another thread."""
        with self._failures_as_503(StartupError):
            await self._migrate_once()
            return await self._run_unless_stalled(work, access)

    async def migrate(self) -> None:
        """For start-up: a store that this version can never use is a `StartupError`, and not an outage."""
        with self._failures_as_503():
            await self._migrate_once()

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._driver.close(), 2)

    async def _migrate_once(self) -> None:
        """On first use, so that a server can start, and serve what needs no store, while the store is down."""
        if self._migrated:
            return
        async with asyncio.timeout(TIMEOUT_SECONDS) as waiting, self._migrating:
            waiting.reschedule(None)
            if not self._migrated:
                await self._driver.run(upgrade, "exclusive", _MIGRATION_SECONDS)
                self._migrated = True

    async def _run_unless_stalled(self, work: Callable[[sa.Connection], T], access: Access) -> T:
        """It gives up only when no transaction of this kind has ended for a while. A long queue is no outage."""
        # A thread can't be cancelled, so the transaction and its timeout race for this. If the timeout wins, the
        # transaction rolls back. If the transaction wins, the caller waits for its commit.
        decision = threading.Lock()

        def work_unless_given_up(connection: sa.Connection) -> T:
            result = work(connection)
            if not decision.acquire(blocking=False):
                raise TimeoutError
            return result

        queue: Access = "read" if access == "read" else "write"
        queued = monotonic()
        running = asyncio.create_task(self._driver.run(work_unless_given_up, access, TIMEOUT_SECONDS))
        try:
            while not running.done():
                seconds_left = max(queued, self._last_success[queue]) + TIMEOUT_SECONDS - monotonic()
                if seconds_left <= 0 and decision.acquire(blocking=False):
                    raise TimeoutError
                await asyncio.wait([running], timeout=seconds_left if seconds_left > 0 else None)
        finally:
            running.cancel()
        result = running.result()
        self._last_success[queue] = monotonic()
        return result

    @contextlib.contextmanager
    def _failures_as_503(self, *other_failures: type[Exception]) -> Iterator[None]:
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


class Store:
    database: Database


S = TypeVar("S", bound=Store)
P = ParamSpec("P")


class transaction:
    """Turns a store's method that takes a connection into a coroutine that runs it as one transaction."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def __call__(
        self, method: Callable[Concatenate[S, sa.Connection, P], T]
    ) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
        async def run(store: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await store.database.run(lambda connection: method(store, connection, *args, **kwargs), self._access)

        return run


def is_identifier(text: str) -> bool:
    """Nothing is stored under any other id, and some (with a NUL) can't even be looked up."""
    return bool(_IDENTIFIER.fullmatch(text))


def insert_if_new(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    connection.execute(_insert_if_new(connection.dialect.name, table), rows)


@functools.cache
def _insert_if_new(dialect_name: str, table: sa.Table) -> sa.Executable:
    dialect = sa.dialects.sqlite if dialect_name == "sqlite" else sa.dialects.postgresql
    return cast(sa.Executable, dialect.insert(table).on_conflict_do_nothing())


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", "runtime.store:migrations")
    try:
        alembic.command.upgrade(config, revision)
    except alembic.util.CommandError as error:
        raise StartupError(f"the store's schema is from a later Descant, or from another program ({error})") from error


def _driver(url: str) -> Driver:
    if url.startswith("sqlite:///"):
        return Sqlite(url.removeprefix("sqlite:///"))
    if url.startswith(("postgresql://", "postgres://")):
        return Postgresql(url)
    raise StartupError("--store must be sqlite:///FILE or postgresql://…")
