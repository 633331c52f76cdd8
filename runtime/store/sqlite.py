"""SQLite, with each transaction run whole on a thread.

An async driver comes back to the event loop several times per statement. On a loop that is busy streaming, that holds
SQLite's one write lock for so long that only a few responses a second get stored.
"""

import asyncio
import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sqlalchemy as sa

from runtime.errors import StartupError
from runtime.store.driver import TIMEOUT_SECONDS, Access, T


class Sqlite:
    def __init__(self, file: str) -> None:
        if file == ":memory:":
            raise StartupError("--store needs the name of a file after sqlite:///")
        path = Path(file).expanduser().absolute()
        try:
            _create(path)
        except (OSError, sqlite3.Error) as error:
            raise StartupError(f"the store can't be kept at {path} ({error}); choose one with --store") from error
        url = sa.URL.create("sqlite", database=str(path))
        self._engine = sa.create_engine(url, connect_args={"timeout": TIMEOUT_SECONDS}, hide_parameters=True)
        sa.event.listen(self._engine, "connect", _configure)
        self._readers = ThreadPoolExecutor(4, "store-reader")
        self._writer = ThreadPoolExecutor(1, "store-writer")

    async def run(self, work: Callable[[sa.Connection], T], access: Access, seconds: float) -> T:
        def transaction() -> T:
            with self._engine.begin() as connection:
                if access != "read":
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                return work(connection)

        threads = self._readers if access == "read" else self._writer
        return await asyncio.get_running_loop().run_in_executor(threads, transaction)

    async def close(self) -> None:
        for threads in self._readers, self._writer:
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)
        self._engine.dispose()


def _create(path: Path) -> None:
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


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
