"""The keys that were tenants of their own, and then were listed under a tenant. No row of theirs is rewritten."""

from collections.abc import Mapping

import sqlalchemy as sa

from runtime.store.database import Database, Store, insert_if_new, transaction
from runtime.store.schema import adoptions


def is_owned_by(table: sa.Table, owner: str) -> sa.ColumnElement[bool]:
    adopted = sa.select(adoptions.c.former_owner).where(adoptions.c.owner == owner)
    return sa.or_(table.c.owner == owner, table.c.owner.in_(adopted))


class AdoptionStore(Store):
    def __init__(self, database: Database) -> None:
        self.database = database

    @transaction("write")
    def add(self, connection: sa.Connection, owners_by_former: Mapping[str, str]) -> None:
        """A key's first adoption stands."""
        rows = [{"former_owner": former, "owner": owner} for former, owner in sorted(owners_by_former.items())]
        insert_if_new(connection, adoptions, rows)

    @transaction("read")
    def all(self, connection: sa.Connection) -> dict[str, str]:
        return {row.former_owner: row.owner for row in connection.execute(sa.select(adoptions))}
