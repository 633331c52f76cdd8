"""Ties the lives of SGLang's processes to this one's."""

import asyncio
import contextlib
import ctypes
import multiprocessing.resource_tracker
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

import psutil

from runtime.errors import StartupError

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1


def die_with_parent_if_spawned() -> None:
    """SGLang does this too, but only after imports that take long enough for a `kill -9` to leave an orphan."""
    if "--multiprocessing-fork" in sys.orig_argv:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


async def in_parent_thread(start_children: Callable[[], T]) -> T:
    """Runs the function in a thread that never ends, since Linux sends the death signal when the parent thread does.

    Children inherit the thread's signal mask, so Ctrl-C or a SIGTERM to the whole group leaves them to the drain.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        outcome.set_running_or_notify_cancel()
        multiprocessing.resource_tracker.ensure_running()  # Starting it later would unblock the signals.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
        try:
            outcome.set_result(start_children())
        except Exception as error:
            outcome.set_exception(error)
        except SystemExit as stop:  # It would end this thread alone, and leave the server loading for ever.
            outcome.set_exception(StartupError(f"SGLang exited with {stop.code!r}"))
        threading.Event().wait()

    threading.Thread(target=run, name="engine-parent", daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def first_exit(pids: Iterable[int]) -> int:
    """Waits for any of the processes to end, and returns its id."""
    while True:
        for pid in pids:
            if not _is_running(pid):
                return pid
        await asyncio.sleep(0.5)


def kill_children() -> None:
    children = psutil.Process().children(recursive=True)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=10)


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
