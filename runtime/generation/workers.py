"""Threads for the work that grows with a request, so that the event loop goes on streaming."""

import asyncio
import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from parsers.interruption import InterruptedWorkError, interrupted_when
from runtime.errors import client_left
from runtime.generation.caller import Caller
from runtime.tenants.tenant import Tenant

T = TypeVar("T")
_SMALL_REQUEST_BYTES = 1 << 16
_LARGE_REQUEST_BYTES = 1 << 20


@dataclass(slots=True)
class _Task:
    caller: Caller
    work: Callable[[], Any]
    done: asyncio.Future[None]
    result: Any = None
    error: BaseException | None = None

    def run(self) -> None:
        try:
            if not self.done.cancelled():
                with interrupted_when(self.caller.has_left):
                    self.result = self.work()
        except BaseException as error:
            self.error = error

    def report(self) -> None:
        """On the event loop."""
        if self.done.cancelled():
            self.error = None  # Its traceback holds this task, and that cycle would keep the whole request.
        else:
            self.done.set_result(None)


class _FairThreads:
    """A thread that comes free takes the oldest work of the tenant that has the fewest threads for its weight.

    New work wakes the thread that ran last, whose memory is still in the CPU's caches. A `ThreadPoolExecutor` wakes
    each in turn, which adds 7% to an agent's step.
    """

    def __init__(self, count: int, name: str) -> None:
        self._name = name
        self._unstarted = count
        self._lock = threading.Lock()
        self._waiting: dict[Tenant, deque[_Task]] = {}
        self._running: list[Tenant] = []
        self._idle: list[threading.Lock] = []
        """Each idle thread waits for its own lock to be released."""

    def submit(self, task: _Task) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().release()
            elif self._unstarted:
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()  # The system may refuse.
                self._unstarted -= 1
            self._waiting.setdefault(task.caller.tenant, deque()).append(task)

    def _serve(self) -> None:
        # On Linux niceness is a thread's own. When cores are short, streams and the scheduler come before a new prompt.
        with contextlib.suppress(OSError):
            os.nice(10)
        woken = threading.Lock()
        while True:
            woken.acquire()
            self._run_next(woken)

    def _run_next(self, woken: "threading.Lock") -> None:
        with self._lock:
            if not self._waiting:  # Another thread has taken the work.
                self._idle.append(woken)
                return
            tenant = min(self._waiting, key=lambda tenant: self._running.count(tenant) / tenant.weight)
            queue = self._waiting.pop(tenant)
            task = queue.popleft()
            if queue:
                self._waiting[tenant] = queue  # Among equals it now comes last.
            self._running.append(tenant)
        task.run()
        with self._lock:
            self._running.remove(tenant)
            if self._waiting:
                woken.release()
            else:
                self._idle.append(woken)
        # This comes last, or the loop would wake only to wait for the GIL. It raises if the loop has closed.
        with contextlib.suppress(RuntimeError):
            task.done.get_loop().call_soon_threadsafe(task.report)


# Large requests queue among themselves, so ordinary ones never wait for them.
_ORDINARY = _FairThreads(4, "worker")
_LARGE = _FairThreads(2, "large-worker")


async def in_worker(caller: Caller, work: Callable[[], T]) -> T:
    """Work for a caller who has left is never started, and a rendering stops part way."""
    task = _Task(caller, work, asyncio.get_running_loop().create_future())
    (_ORDINARY if caller.request_bytes < _LARGE_REQUEST_BYTES else _LARGE).submit(task)
    try:
        await task.done
        if task.error:
            raise client_left() if isinstance(task.error, InterruptedWorkError) else task.error
    finally:
        task.error = None  # As in `report`.
    result: T = task.result
    return result


async def in_worker_unless_small(caller: Caller, work: Callable[[], T], *, opens_seals: bool = False) -> T:
    """For work in proportion to the request's size, which for most takes less time than a change of thread.

    What is sealed is compressed, so work that `opens_seals` may be long however small the request is.
    """
    if caller.request_bytes < _SMALL_REQUEST_BYTES and not opens_seals:
        return work()
    return await in_worker(caller, work)
