"""Which tenant a request is from.

A listed tenant's state is stored under its name, so its keys can change. A key that was a tenant of its own before it
was listed has left state under its own digest. The tenant *adopts* that digest: for good, and on every replica, since
adoptions are kept in the store.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from runtime.errors import ApiError, StartupError
from runtime.settings import Settings
from runtime.telemetry.logs import log
from runtime.tenants.file import NAME, TenantEntry, TenantsFileError, read_tenants
from runtime.tenants.tenant import Tenant, fingerprint, owner_of_key

_POLL_SECONDS = 0.5


class Tenants:
    def __init__(self, settings: Settings) -> None:
        """Raises `StartupError` if the file is broken."""
        self.file: Path | None = settings.tenants
        self.asks_for_key = bool(settings.api_keys or self.file)
        self.unsaved_adoptions: dict[str, str] = {}
        """Each adopted owner, with its tenant's."""
        self.untried_adoptions: dict[str, str] = {}
        """Those of them that no attempt to save has ended for."""
        self._former_owners: dict[str, list[str]] = {}
        self._adopted: set[str] = set()
        self._entries: dict[str, TenantEntry] = {}
        self._names_by_key: dict[str, str] = {}
        self._own_tenants = {
            fingerprint(key.encode()): Tenant(owner_of_key(key.encode()), f"key-{number}", f"key-{number}")
            for number, key in enumerate(dict.fromkeys(settings.api_keys), 1)
        }
        self._content = b""
        if self.file:
            try:
                self._take(self.file.read_bytes())
            except (OSError, TenantsFileError) as error:
                raise StartupError(f"--tenants {self.file}: {error}") from None

    def identify(self, offered_keys: Iterable[bytes | None], headers: Mapping[bytes, bytes]) -> Tenant | None:
        """By the first key that is valid. Raises if that is a gateway's, and the request names no tenant."""
        if not self.asks_for_key:
            return Tenant()
        for key in filter(None, offered_keys):
            if (name := self._names_by_key.get(fingerprint(key))) is not None:
                entry = self._entries[name]
                tenant = entry.tenant(name, entry.label or name)
                self._adopt(owner_of_key(key), tenant)
                return self._behind_gateway(entry, tenant, headers) if entry.tenant_header else tenant
            if own_tenant := self._own_tenants.get(fingerprint(key)):
                return own_tenant
        return None

    def former_owners(self, owner: str) -> Collection[str]:
        return self._former_owners.get(owner, ())

    def is_adopted(self, owner: str) -> bool:
        return owner in self._adopted or owner in self.unsaved_adoptions

    def note_adoptions(self, adoptions: Mapping[str, str]) -> None:
        """Those in the store, which has the last word if a key was listed under two tenants in turn.

        None is ever undone, so a reading of the store that was overtaken by a later one takes nothing away.
        """
        for old in adoptions.keys() - self._adopted:
            self._adopted.add(old)
            self._former_owners.setdefault(adoptions[old], []).append(old)
            self.unsaved_adoptions.pop(old, None)

    def check_own_keys(self) -> None:
        """What such a key stored now would be its former tenant's too."""
        for tenant in self._own_tenants.values():
            if tenant.owner in self._adopted:
                number = tenant.name.removeprefix("key-")
                raise StartupError(f"API key {number} has been a tenant's; list it in --tenants again, or replace it")

    async def watch(self, asked: asyncio.Event, on_change: Callable[[], None]) -> None:
        """Reads the file again when `asked`, and when it has changed and stays so: an editor may be half way."""
        assert self.file
        last_seen: bytes | str = self._content
        last_tried = last_seen
        while True:
            await asyncio.wait([waiting := asyncio.create_task(asked.wait())], timeout=_POLL_SECONDS)
            waiting.cancel()
            seen = await asyncio.to_thread(_content_or_fault, self.file)
            if asked.is_set() or (seen == last_seen and seen != last_tried):
                asked.clear()
                last_tried = seen
                self._try(seen, on_change)
            last_seen = seen

    def _try(self, content_or_fault: bytes | str, on_change: Callable[[], None]) -> None:
        try:
            if isinstance(content_or_fault, str):
                raise TenantsFileError(content_or_fault)
            self._take(content_or_fault)
        except TenantsFileError as error:
            log.error("The tenants stay as they were, since %s is broken: %s", self.file, error)
        else:
            log.info("Read %d tenants from %s", len(self._entries), self.file)
            on_change()

    def _take(self, content: bytes) -> None:
        self._entries, self._content = read_tenants(content), content
        self._names_by_key = {key: name for name, entry in self._entries.items() for key in entry.fingerprints()}
        for key in self._names_by_key:  # Or a key that is also an `--api-key` could not be revoked.
            self._own_tenants.pop(key, None)
        for name, entry in self._entries.items():
            for owner in entry.former_owners():
                self._adopt(owner, entry.tenant(name, name))

    def _adopt(self, former_owner: str, tenant: Tenant) -> None:
        if not self.is_adopted(former_owner):
            self.unsaved_adoptions[former_owner] = self.untried_adoptions[former_owner] = tenant.owner

    def _behind_gateway(self, gateway: TenantEntry, gateways_own: Tenant, headers: Mapping[bytes, bytes]) -> Tenant:
        """A tenant that isn't listed has the gateway's settings and label, so a name can't grow `/metrics`."""
        assert gateway.tenant_header
        name = headers.get(gateway.tenant_header.encode(), b"").decode(errors="backslashreplace").strip()
        if not NAME.fullmatch(name):
            message = f"this key is a gateway's, so the header {gateway.tenant_header} has to name a tenant"
            raise ApiError(400, "tenant_missing", message)
        if entry := self._entries.get(name):
            return entry.tenant(name, entry.label or name)
        return gateway.tenant(name, gateways_own.label)


def _content_or_fault(file: Path) -> bytes | str:
    try:
        return file.read_bytes()
    except OSError as error:
        return str(error.strerror)
