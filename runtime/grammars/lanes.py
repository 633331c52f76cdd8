"""Who may have a worker now.

New grammars are first tried in the quick lane, where none may take long. Those that need more start again in the slow
lane. In both, a key has only a part of the places. So an ordinary schema never waits for a slow one to end, and one key
can't keep another waiting.
"""

import asyncio
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class CompileLane:
    def __init__(self, seconds_each: float, seconds_in_all: float, places: int, places_of_a_key: int) -> None:
        """The seconds are of CPU time: for one schema or grammar, and for all of a request's."""
        self.seconds_each = seconds_each
        self.seconds_in_all = seconds_in_all
        self._threads = ThreadPoolExecutor(places, "grammar")
        self._places_of_a_key = places_of_a_key
        self._places_by_owner: weakref.WeakValueDictionary[str, asyncio.Semaphore] = weakref.WeakValueDictionary()

    async def run(self, owner: str, work: Callable[[], T]) -> T:
        async with self._places_by_owner.setdefault(owner, asyncio.Semaphore(self._places_of_a_key)):
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
