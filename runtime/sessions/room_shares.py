"""Each tenant's share of one rank's cache. It goes by weight, among the tenants that are at work or wait."""

from collections import Counter
from collections.abc import Iterable

from runtime.tenants.tenant import Tenant

FAR_MORE = 2
"""Times as much as another tenant has, for their weights."""
_LEAST_RUNNING_SHARE = 1 / 2
"""A smaller batch never takes longer, so with half of the batch the engine decodes at least half as much."""


class RoomShares:
    def __init__(self, capacity: float, recent: Iterable[Tenant] = ()) -> None:
        """The `recent` tenants may be back at any moment, even if no room is held for them."""
        self._capacity = capacity
        self._used = Counter[Tenant]()
        self._recent = set(recent)

    def add(self, tenant: Tenant, tokens: int) -> None:
        self._used[tenant] += tokens

    def load(self, tenant: Tenant) -> float:
        return self._used[tenant] / tenant.weight

    def is_owed(self, tenant: Tenant, tokens: int) -> bool:
        """Whether it would still have under half of its share. Any nearer, tenants would evict each other in turn."""
        share = _share(tenant, self._used)
        return share < 1 and self._used[tenant] + tokens <= self._capacity * share / 2

    def running_share(self, tenant: Tenant) -> float:
        """Below 1 for a tenant that has far more of the cache than another, whose steps it would slow."""
        present = self._recent | {each for each, tokens in self._used.items() if tokens}
        share = _share(tenant, present)
        has_over_its_share = self._used[tenant] > share * self._used.total()
        if has_over_its_share and self.load(tenant) >= FAR_MORE * min(map(self.load, present)):
            return max(share, _LEAST_RUNNING_SHARE)
        return 1


def _share(tenant: Tenant, among: Iterable[Tenant]) -> float:
    return tenant.weight / (tenant.weight + sum(other.weight for other in among if other != tenant))
