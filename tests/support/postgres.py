"""A real PostgreSQL on loopback, with its data in a temporary folder."""

import asyncio
import contextlib
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import asyncpg
import psutil

from tests.support.programs import conda_prefix, install
from tests.support.servers import eventually, free_port


class Postgres:
    """A context manager. After `stop()`, `start()` brings it back with the same port and data."""

    def __enter__(self):
        self._folder, self._port = Path(tempfile.mkdtemp(prefix="descant-postgres-")), free_port()
        self._as_user = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._programs = _installed_programs() or self._conda_programs()
        options = "--pgdata=data", "--username=descant", "--auth=trust", "--no-locale", "--encoding=UTF8", "--no-sync"
        subprocess.run([self._programs / "initdb", *options], check=True, stdout=subprocess.DEVNULL, **self._as_user)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = "-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F"
        with open(self._folder / "log", "ab") as log:
            self._process = psutil.Popen([self._programs / "postgres", *options], stderr=log, **self._as_user)

        def is_up():
            assert self._process.poll() is None, (self._folder / "log").read_text()
            return self._run("pg_isready").returncode == 0

        eventually(is_up, 60)

    def stop(self):
        """Like a crash: every connection is cut, and the next start recovers from the log."""
        if self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """Like a network that drops packets: connections stay open, and nothing answers."""
        self._process.suspend()
        children = self._process.children()
        _signal_all(children, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_all([*children, self._process], signal.SIGCONT)

    def new_database(self):
        """The URL of an empty one. It is really a schema, which is far quicker to make and to remove."""
        name = f"test_{secrets.token_hex(6)}"
        self._run("psql", "--no-psqlrc", "--command", f"CREATE SCHEMA {name}").check_returncode()
        return f"postgresql://descant@127.0.0.1:{self._port}/postgres?search_path={name}"

    def _run(self, program, *arguments):
        address = "--host=127.0.0.1", f"--port={self._port}", "--username=descant", "--dbname=postgres"
        return subprocess.run([self._programs / program, *address, *arguments], stdout=subprocess.DEVNULL)

    def _conda_programs(self):
        if "user" not in self._as_user:
            return conda_prefix("postgresql") / "bin"
        asyncio.run(install("postgresql", self._folder / "conda"))  # That user may not read root's checkout.
        return self._folder / "conda" / "bin"


def query(url, statement):
    """The rows, as tuples."""

    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await connection.fetch(statement)]
        finally:
            await connection.close()

    return asyncio.run(fetch())


def _installed_programs():
    """Debian keeps the server's programs off PATH."""
    found = shutil.which("postgres") or max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
    return found and Path(found).resolve().parent


def _signal_all(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
