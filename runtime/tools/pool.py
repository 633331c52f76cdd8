"""What outlives a response: containers, and sessions with tool servers."""

import asyncio
import contextlib
import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from runtime.tools.outcome import ToolError


class Closable(Protocol):
    async def close(self) -> None: ...


T = TypeVar("T", bound=Closable)
_PATIENCE_SECONDS = 120


def private_key(owner: str, name: str) -> str:
    """Under another tenant, the same name leads to something else. What comes before the dot is the tenant's."""
    return f"{_digest(owner)[:12]}.{_digest(f'{owner} {name}')[:48]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _tenant_of(key: str) -> str:
    return key.rpartition(".")[0]


@dataclass(slots=True)
class _Slot(Generic[T]):
    value: T
    weight: float
    """Its tenant's."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    expiry: asyncio.TimerHandle | None = None


class Pool(Generic[T]):
    """A member is closed when it has been idle for too long, or when its place is needed.

    That place is taken from the tenant that has the most for its weight. If all of those are busy, that tenant's own
    request is refused, and another's waits for one of them.
    """

    def __init__(self, capacity: int, idle_seconds: float) -> None:
        self._capacity = capacity
        self._idle_seconds = idle_seconds
        self._slots: dict[str, _Slot[T]] = {}
        """The least recently used comes first."""
        self._one_is_idle = asyncio.Event()
        self._closing: set[asyncio.Task[None]] = set()

    def __contains__(self, key: str) -> bool:
        return key in self._slots

    def __len__(self) -> int:
        return len(self._slots)

    @contextlib.asynccontextmanager
    async def use(self, key: str, create: Callable[[], T], weight: float = 1) -> AsyncIterator[T]:
        """Users of one member take turns."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while key not in self._slots and not self._make_room(_tenant_of(key), weight):
                    self._one_is_idle.clear()
                    await self._one_is_idle.wait()
        except TimeoutError:
            raise self._all_busy() from None
        if key not in self._slots:
            self._slots[key] = _Slot(create(), weight)
        slot = self._slots[key]
        slot.users += 1
        if slot.expiry:
            slot.expiry.cancel()
        try:
            async with slot.turn:
                yield slot.value
        finally:
            slot.users -= 1
            if not slot.users and key in self._slots:
                self._slots[key] = self._slots.pop(key)
                slot.expiry = asyncio.get_running_loop().call_later(self._idle_seconds, self._remove, key)
                self._one_is_idle.set()

    async def close(self) -> None:
        for key in list(self._slots):
            self._remove(key)
        await asyncio.gather(*self._closing)

    def _make_room(self, tenant: str, weight: float) -> bool:
        """Whether there is room now. Raises if it is no use to wait."""
        if len(self._slots) < self._capacity:
            return True
        counts = Counter([tenant, *map(_tenant_of, self._slots)])
        weights = {_tenant_of(key): slot.weight for key, slot in self._slots.items()} | {tenant: weight}
        loads = {each: count / weights[each] for each, count in counts.items()}
        if counts[tenant] == 1:  # However light it is, a tenant may have one.
            del loads[tenant]
        highest = max(loads.values())
        for key, slot in self._slots.items():
            if not slot.users and loads[_tenant_of(key)] == highest:
                self._remove(key)
                return True
        if loads.get(tenant) == highest:
            raise self._all_busy()
        return False

    def _all_busy(self) -> ToolError:
        return ToolError(f"all {self._capacity} of this tool's sessions are busy; try again later")

    def _remove(self, key: str) -> None:
        slot = self._slots.pop(key)
        if slot.expiry:
            slot.expiry.cancel()
        task = asyncio.create_task(slot.value.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
