"""The server's side of the processes that `worker` describes. All of it blocks, so it is for threads."""

import contextlib
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import psutil

from parsers.interruption import stop_if_unwanted
from runtime.errors import ApiError

T = TypeVar("T")
_POLL_SECONDS = 0.05


class WorkerEndedError(Exception):
    """A task crashed its worker, or passed a limit."""


class Workers:
    def __init__(self, load: Callable[[], object]) -> None:
        """`load` runs once, before any worker is forked. Like a task, it has to be fit to pickle."""
        self._load = load
        self._lock = threading.Lock()
        self._parent: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None

    def run(self, tasks: Sequence[Callable[[], T]], seconds_each: float) -> Generator[tuple[T, float], None, None]:
        """Each task's result, with the CPU seconds that all have taken so far. Closing the iterator ends the worker."""
        connection, workers_end = multiprocessing.Pipe()
        with connection:
            try:
                with workers_end:
                    self._fork(workers_end)
                worker = psutil.Process(_receive(connection))
            except (EOFError, OSError, psutil.NoSuchProcess) as error:
                raise ApiError(503, "grammars_unavailable", "no process could be started to read grammars") from error
            try:
                connection.send((tasks, seconds_each))
                for _ in tasks:
                    yield _receive(connection)
            except (EOFError, OSError):
                raise WorkerEndedError from None
            finally:
                with contextlib.suppress(psutil.NoSuchProcess):
                    worker.kill()

    def wait_until_loaded(self) -> None:
        list(self.run([], seconds_each=0))

    def _fork(self, workers_end: Connection) -> None:
        with self._lock:
            if self._parent is None or self._parent.poll() is not None:
                self._start_parent()
            assert self._requests
            socket.send_fds(self._requests, [b"."], [workers_end.fileno()])

    def _start_parent(self) -> None:
        self._requests, parents_end = socket.socketpair()
        with parents_end:
            self._parent = subprocess.Popen(
                [sys.executable, "-P", "-m", "runtime.grammars.worker", str(parents_end.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[parents_end.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""},
                start_new_session=True,  # Ctrl-C leaves it to serve the drain.
            )
        assert self._parent.stdin
        with self._parent.stdin as stdin:
            pickle.dump(self._load, stdin)


def _receive(connection: Connection) -> Any:
    while not connection.poll(_POLL_SECONDS):
        stop_if_unwanted()
    return connection.recv()
