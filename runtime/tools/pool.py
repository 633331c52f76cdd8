"""What outlives a response: containers, and sessions with tool servers."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from runtime.tools.outcome import ToolError


class Closable(Protocol):
    async def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


def private_key(owner: str, name: str) -> str:
    """Under another API key, the same name leads to something else."""
    return hashlib.sha256(f"{owner}\n{name}".encode()).hexdigest()


@dataclass(slots=True)
class _Slot(Generic[T]):
    value: T
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    expiry: asyncio.TimerHandle | None = None


class Pool(Generic[T]):
    """A member is closed when it has been idle for too long, or when it is the idlest and its place is needed."""

    def __init__(self, capacity: int, idle_seconds: float) -> None:
        self._capacity = capacity
        self._idle_seconds = idle_seconds
        self._slots: dict[str, _Slot[T]] = {}
        """The least recently used comes first."""
        self._closing: set[asyncio.Task[None]] = set()

    def __contains__(self, key: str) -> bool:
        return key in self._slots

    def __len__(self) -> int:
        return len(self._slots)

    @contextlib.asynccontextmanager
    async def use(self, key: str, create: Callable[[], T]) -> AsyncIterator[T]:
        """Users of one member take turns."""
        if key not in self._slots:
            self._make_room()
            self._slots[key] = _Slot(create())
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

    async def close(self) -> None:
        for key in list(self._slots):
            self._remove(key)
        await asyncio.gather(*self._closing)

    def _make_room(self) -> None:
        if len(self._slots) < self._capacity:
            return
        idlest = next((key for key, slot in self._slots.items() if not slot.users), None)
        if idlest is None:
            raise ToolError(f"all {self._capacity} of this tool's sessions are busy; try again later")
        self._remove(idlest)

    def _remove(self, key: str) -> None:
        slot = self._slots.pop(key)
        if slot.expiry:
            slot.expiry.cancel()
        task = asyncio.create_task(slot.value.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
