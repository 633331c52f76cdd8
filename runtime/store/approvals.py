"""What must not run twice: approvals that have been used, and requests that lost their client after a tool's call.

A row holds only a digest, so it says nothing of its call.
"""

import secrets
import time

import sqlalchemy as sa

from runtime.store.database import Database, Store, insert_if_new, transaction
from runtime.store.schema import spent_approvals


class ApprovalStore(Store):
    def __init__(self, database: Database, retention_seconds: float) -> None:
        self.database = database
        self._retention = retention_seconds

    @transaction("write")
    def spend(self, connection: sa.Connection, *keys: str) -> bool:
        """True for just one of all who ask with any of these keys, on any replica."""
        spender = secrets.token_hex(8)
        rows = [{"id": key, "spender": spender, "spent_at": time.time()} for key in sorted(keys)]
        insert_if_new(connection, spent_approvals, rows)
        spenders = connection.scalars(sa.select(spent_approvals.c.spender).where(spent_approvals.c.id.in_(keys)))
        return set(spenders) == {spender}

    @transaction("write")
    def take_back(self, connection: sa.Connection, key: str) -> bool:
        """Whether the key was spent. It no longer is."""
        return connection.execute(sa.delete(spent_approvals).filter_by(id=key)).rowcount > 0

    @transaction("write")
    def purge(self, connection: sa.Connection) -> None:
        connection.execute(sa.delete(spent_approvals).where(spent_approvals.c.spent_at < time.time() - self._retention))
