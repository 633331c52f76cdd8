"""Sealing keys that nobody configured. Each server makes one, and shares it with its replicas through the store."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from runtime.errors import StartupError
from runtime.store.database import Database, Store, insert_if_new, transaction
from runtime.store.schema import sealing_keys


def data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "descant"


def own_key() -> str:
    """It is kept in a file, so that sealing works while the store is down."""
    file = data_folder() / "sealing.key"
    try:
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft, suppress(FileExistsError):
                draft.write(secrets.token_hex(32).encode())
                os.fsync(draft.fileno())
                os.link(draft.name, file)  # Of two servers that start at once, one wins and both read its key.
        key = file.read_text().strip()
    except OSError as error:
        raise StartupError(f"a key can't be kept at {file} ({error.strerror}); set --encryption-key") from error
    if not key:
        raise StartupError(f"{file} is empty; delete it to have a new key made, or set --encryption-key")
    return key


class KeyStore(Store):
    def __init__(self, database: Database) -> None:
        self.database = database

    @transaction("write")
    def publish(self, connection: sa.Connection, key_id: str, secret: str) -> None:
        insert_if_new(connection, sealing_keys, [{"id": key_id, "secret": secret}])

    @transaction("read")
    def find(self, connection: sa.Connection, key_id: str) -> str | None:
        secret: str | None = connection.scalar(sa.select(sealing_keys.c.secret).filter_by(id=key_id))
        return secret
