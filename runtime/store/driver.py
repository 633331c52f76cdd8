"""What the store needs of a kind of database."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeVar

import sqlalchemy as sa

T = TypeVar("T")
Access = Literal["read", "write", "exclusive"]
"""An `exclusive` transaction runs beside no other writer, on any replica."""
TIMEOUT_SECONDS = 10


class Driver(Protocol):
    async def run(self, work: Callable[[sa.Connection], T], access: Access, seconds: float) -> T:
        """Waits its turn, however long, and then runs one transaction that may wait `seconds` on the database."""

    async def close(self) -> None: ...
