"""What a worker process does with a task that misbehaves."""

import functools
import os
import re
import signal
import time

import psutil
import pytest

from parsers.interruption import InterruptedWorkError, interrupted_when
from runtime.grammars.workers import WorkerEndedError, Workers
from tests.support.servers import eventually

BACKTRACKING = functools.partial(re.fullmatch, "(a+)+b", "a" * 80)


@pytest.fixture(scope="module")
def workers():
    return Workers(os.getpid)


def results(workers, *tasks, seconds=30):
    return [result for result, _ in workers.run(tasks, seconds)]


@pytest.mark.parametrize(
    "task",
    [functools.partial(signal.raise_signal, signal.SIGSEGV), BACKTRACKING, functools.partial(bytearray, 1 << 30)],
    ids=["crash", "time", "memory"],
)
def test_a_task_that_misbehaves_ends_only_its_own_worker(workers, task):
    running = workers.run([os.getpid, task], seconds_each=0.2)
    first, _ = next(running)
    with pytest.raises(WorkerEndedError):
        next(running)
    assert results(workers, os.getpid)[0] not in (first, os.getpid())


def test_a_worker_is_ended_when_its_caller_leaves(workers):
    running = workers.run([os.getpid, BACKTRACKING], seconds_each=300)
    worker, _ = next(running)
    leaves_at = time.monotonic() + 0.2
    with pytest.raises(InterruptedWorkError), interrupted_when(lambda: time.monotonic() > leaves_at):
        next(running)
    eventually(lambda: not psutil.pid_exists(worker))


def test_a_parent_that_was_killed_is_started_again(workers):
    parent = psutil.Process(results(workers, os.getppid)[0])
    parent.kill()
    eventually(lambda: parent.status() == psutil.STATUS_ZOMBIE)
    assert results(workers, os.getppid) != [parent.pid]
