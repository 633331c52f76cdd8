import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Clock(Protocol):
    def time(self) -> float: ...

    def call_later(self, delay: float, callback: Callable[[], None]) -> None: ...


class LoopClock:
    """Real time, and the timers of the event loop that is running."""

    def time(self) -> float:
        return time.monotonic()

    def call_later(self, delay: float, callback: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_later(delay, callback)
