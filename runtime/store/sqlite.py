"""SQLite, with each transaction run whole on a thread.

An async driver comes back to the event loop several times per statement. On a loop that is busy streaming, that holds
SQLite's one write lock for so long that only a few responses a second get stored.

Deleting needs room on the disk too, since SQLite logs each page that it changes. So the file never grows into the
disk's last megabytes, and in case another program takes those, a reserve file holds as much again for deletions.
"""

import asyncio
import contextlib
import errno
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sqlalchemy as sa

from runtime.errors import StartupError
from runtime.store.driver import TIMEOUT_SECONDS, Access, T

_MOST_SPARE_BYTES = 16 << 20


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
        self._disk = _Disk(path)
        self._readers = ThreadPoolExecutor(4, "store-reader")
        self._writer = ThreadPoolExecutor(1, "store-writer")

    async def run(self, work: Callable[[sa.Connection], T], access: Access, seconds: float) -> T:
        threads = self._readers if access == "read" else self._writer
        transaction = {"read": self._read, "write": self._write, "exclusive": self._delete}[access]
        return await asyncio.get_running_loop().run_in_executor(threads, transaction, work)

    async def close(self) -> None:
        for threads in self._readers, self._writer:
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)
        self._engine.dispose()
        self._disk.release_reserve()

    def _read(self, work: Callable[[sa.Connection], T]) -> T:
        with self._engine.begin() as connection:
            return work(connection)

    def _write(self, work: Callable[[sa.Connection], T]) -> T:
        self._disk.hold_reserve()
        with self._locked() as connection:
            size_before = _size(connection)
            result = work(connection)
            if (size := _size(connection)) > size_before:
                self._disk.check_room(size)
            return result

    def _delete(self, work: Callable[[sa.Connection], T]) -> T:
        """Exclusive transactions are deletions and migrations."""
        if self._disk.is_nearly_full():
            self._disk.release_reserve()
            with self._engine.connect() as connection:  # The log can then start over, in the space that it has.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(RESTART)")
        try:
            with self._locked() as connection:
                return work(connection)
        finally:
            self._disk.hold_reserve()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection


class _Disk:
    def __init__(self, database_file: Path) -> None:
        self._file = database_file
        self._reserve = database_file.with_name(f"{database_file.name}-reserve")
        self._spare_bytes = min(_MOST_SPARE_BYTES, shutil.disk_usage(database_file).total // 8)
        self._holds_reserve = False

    def is_nearly_full(self) -> bool:
        return shutil.disk_usage(self._file).free < self._spare_bytes

    def check_room(self, database_size: int) -> None:
        """New pages are written twice: to the log, and later to the file."""
        growth = max(database_size - self._file.stat().st_size, 0)
        if shutil.disk_usage(self._file).free < 2 * growth + self._spare_bytes:
            raise OSError(errno.ENOSPC, "its disk is full; delete responses, or make room")

    def hold_reserve(self) -> None:
        """As much of it as there is room for."""
        if self._holds_reserve:
            return
        with contextlib.suppress(OSError), self._reserve.open("ab") as reserve:
            size = min(self._spare_bytes, reserve.tell() + shutil.disk_usage(self._file).free)
            os.posix_fallocate(reserve.fileno(), 0, size)
            self._holds_reserve = size == self._spare_bytes

    def release_reserve(self) -> None:
        self._holds_reserve = False
        self._reserve.unlink(missing_ok=True)


def _size(connection: sa.Connection) -> int:
    """In bytes, with the pages that are only in the log so far."""
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(connection.exec_driver_sql(query).scalar_one())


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
