import contextlib
from collections import Counter
from collections.abc import Iterator

from runtime.errors import ApiError
from runtime.tenants.tenant import Tenant


class Admission:
    """The places that `--max-concurrent-requests` allows.

    One tenant may take them all while the others are idle. A place can't be taken back, so a tenant that has less than
    its share then gets one beyond the limit, up to twice the limit in all. The others get none until that has passed.
    """

    def __init__(self, limit: int, what: str = "requests") -> None:
        self._what = what
        self._limit = limit
        self._held = Counter[str]()
        self._weights: dict[str, float] = {}
        self.taken = 0

    @contextlib.contextmanager
    def place(self, tenant: Tenant) -> Iterator[None]:
        self._check_room_for(tenant)
        self.taken += 1
        self._held[tenant.owner] += 1
        self._weights[tenant.owner] = tenant.weight
        try:
            yield
        finally:
            self.taken -= 1
            self._held[tenant.owner] -= 1
            if not self._held[tenant.owner]:
                del self._held[tenant.owner], self._weights[tenant.owner]

    def _check_room_for(self, tenant: Tenant) -> None:
        held = self._held[tenant.owner]
        if tenant.max_concurrent_requests and held >= tenant.max_concurrent_requests:
            raise ApiError(429, "rate_limit_exceeded", f"this tenant is at its limit of {held} requests")
        if self.taken >= self._limit:
            share = self._limit * tenant.weight / sum((self._weights | {tenant.owner: tenant.weight}).values())
            if held >= share or self.taken >= 2 * self._limit:
                raise ApiError(429, "rate_limit_exceeded", f"the server is at its limit of {self._limit} {self._what}")
