"""Threads for the work that grows with a request, so that the event loop goes on streaming."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from parsers.interruption import InterruptedWorkError, interrupted_when
from runtime.errors import client_left
from runtime.generation.caller import Caller

T = TypeVar("T")
_SMALL_REQUEST_BYTES = 1 << 16
_LARGE_REQUEST_BYTES = 1 << 20


def _threads(count: int, name: str) -> ThreadPoolExecutor:
    """On Linux niceness is a thread's own. When cores are short, streams and the scheduler come before a new prompt."""
    return ThreadPoolExecutor(count, name, initializer=os.nice, initargs=(10,))


# Large requests queue among themselves, so ordinary ones never wait for them.
_ORDINARY = _threads(4, "worker")
_LARGE = _threads(2, "large-worker")


async def in_worker(caller: Caller, work: Callable[[], T]) -> T:
    """Work for a caller who has left is never started, and a rendering stops part way."""

    def while_wanted() -> T:
        with interrupted_when(caller.has_left):
            return work()

    threads = _ORDINARY if caller.request_bytes < _LARGE_REQUEST_BYTES else _LARGE
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, while_wanted)
    except InterruptedWorkError:
        raise client_left() from None


async def in_worker_unless_small(caller: Caller, work: Callable[[], T], *, opens_seals: bool = False) -> T:
    """For work in proportion to the request's size, which for most takes less time than a change of thread.

    What is sealed is compressed, so work that `opens_seals` may be long however small the request is.
    """
    if caller.request_bytes < _SMALL_REQUEST_BYTES and not opens_seals:
        return work()
    return await in_worker(caller, work)
