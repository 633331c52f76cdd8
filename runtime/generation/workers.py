"""Threads for the work that grows with a request, so that the event loop goes on streaming."""

import asyncio
import os
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from parsers.interruption import InterruptedWorkError, interrupted_when
from runtime.errors import client_left
from runtime.generation.caller import Caller
from runtime.tenants.tenant import Tenant

T = TypeVar("T")
_SMALL_REQUEST_BYTES = 1 << 16
_LARGE_REQUEST_BYTES = 1 << 20


class _FairThreads:
    """A thread that comes free takes the oldest work of the tenant that has the fewest threads for its weight."""

    def __init__(self, count: int, name: str) -> None:
        # On Linux niceness is a thread's own. When cores are short, streams and the scheduler come before a new prompt.
        self._threads = ThreadPoolExecutor(count, name, initializer=os.nice, initargs=(10,))
        self._lock = threading.Lock()
        self._waiting: dict[Tenant, deque[tuple[Callable[[], Any], Future[Any]]]] = {}
        self._running = Counter[Tenant]()

    def submit(self, tenant: Tenant, work: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()
        with self._lock:
            self._waiting.setdefault(tenant, deque()).append((work, outcome))
        self._threads.submit(self._run_next)
        return outcome

    def _run_next(self) -> None:
        with self._lock:
            tenant = min(self._waiting, key=lambda tenant: self._running[tenant] / tenant.weight)
            queue = self._waiting.pop(tenant)
            work, outcome = queue.popleft()
            if queue:
                self._waiting[tenant] = queue  # Among equals it now comes last.
            self._running[tenant] += 1
        try:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            del work, outcome  # An error's traceback holds this frame, and that cycle would keep the whole request.
            with self._lock:
                self._running -= Counter([tenant])


# Large requests queue among themselves, so ordinary ones never wait for them.
_ORDINARY = _FairThreads(4, "worker")
_LARGE = _FairThreads(2, "large-worker")


async def in_worker(caller: Caller, work: Callable[[], T]) -> T:
    """Work for a caller who has left is never started, and a rendering stops part way."""

    def while_wanted() -> T:
        with interrupted_when(caller.has_left):
            return work()

    threads = _ORDINARY if caller.request_bytes < _LARGE_REQUEST_BYTES else _LARGE
    try:
        return await asyncio.wrap_future(threads.submit(caller.tenant, while_wanted))
    except InterruptedWorkError:
        raise client_left() from None


async def in_worker_unless_small(caller: Caller, work: Callable[[], T], *, opens_seals: bool = False) -> T:
    """For work in proportion to the request's size, which for most takes less time than a change of thread.

    What is sealed is compressed, so work that `opens_seals` may be long however small the request is.
    """
    if caller.request_bytes < _SMALL_REQUEST_BYTES and not opens_seals:
        return work()
    return await in_worker(caller, work)
