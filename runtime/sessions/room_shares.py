"""Each tenant's share of one rank's cache. It goes by weight, among the tenants that are at work or wait."""

from collections import Counter

from runtime.tenants.tenant import Tenant


class RoomShares:
    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._used = Counter[Tenant]()

    def add(self, tenant: Tenant, tokens: int) -> None:
        self._used[tenant] += tokens

    def load(self, tenant: Tenant) -> float:
        return self._used[tenant] / tenant.weight

    def is_owed(self, tenant: Tenant, tokens: int) -> bool:
        """Whether it would still have under half of its share. Any nearer, tenants would evict each other in turn."""
        others_weight = sum(other.weight for other in self._used if other != tenant)
        share = self._capacity * tenant.weight / (tenant.weight + others_weight)
        return bool(others_weight) and self._used[tenant] + tokens <= share / 2
