"""PostgreSQL. Writers share an advisory lock, which an exclusive transaction takes for itself."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from runtime.errors import StartupError
from runtime.store.driver import TIMEOUT_SECONDS, Access, T

CONNECTION_FAILURES = asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError
SETTINGS = {
    # Or a replica whose machine vanished would hold its locks until TCP gave up on it.
    "idle_in_transaction_session_timeout": f"'{TIMEOUT_SECONDS}s'",
    # Every query follows an index. A plan made while a table was small would scan it once for each link of a chain.
    **dict.fromkeys(["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
}
_CONNECTIONS = 10
_LOCK = int.from_bytes(b"descant")
_TAKE_LOCK = {
    "write": f"SELECT pg_advisory_xact_lock_shared({_LOCK})",
    "exclusive": f"SELECT pg_advisory_xact_lock({_LOCK})",
}


class Postgresql:
    def __init__(self, url: str) -> None:
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=functools.partial(_connect, url),
            pool_size=_CONNECTIONS,
            pool_pre_ping=True,
            hide_parameters=True,
        )

    async def run(self, work: Callable[[sa.Connection], T], access: Access, seconds: float) -> T:
        async with self._turns, asyncio.timeout(seconds), self._engine.begin() as connection:
            if access != "read":
                await connection.exec_driver_sql(_TAKE_LOCK[access])
            return await connection.run_sync(work)

    async def close(self) -> None:
        await self._engine.dispose()


async def _connect(url: str) -> Any:
    """asyncpg reads the URL itself, so that libpq's options, such as sslmode, work."""
    try:
        connection = await asyncpg.connect(url, timeout=TIMEOUT_SECONDS / 2)
    except OSError:  # A refused certificate is also a ValueError.
        raise
    except ValueError:  # Its message may quote the password.
        raise StartupError("--store is not a valid PostgreSQL URL; percent-encode its password") from None
    await connection.execute("".join(f"SET {name} = {value};" for name, value in SETTINGS.items()))
    return connection
