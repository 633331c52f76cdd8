import threading
from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")
_ENTRY_OVERHEAD = 400


class SizedLru(Generic[K, V]):
    """A thread-safe cache, bounded by the bytes that its entries are said to take."""

    def __init__(self, capacity: int) -> None:
        self._free = self._capacity = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: K, value: V, size: int) -> None:
        size += _ENTRY_OVERHEAD
        if size > self._capacity:
            return
        with self._lock:
            if replaced := self._entries.pop(key, None):
                self._free += replaced[1]
            self._entries[key] = value, size
            self._free -= size
            while self._free < 0:
                self._free += self._entries.popitem(last=False)[1][1]
