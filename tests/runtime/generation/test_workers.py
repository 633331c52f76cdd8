import asyncio
import threading
from unittest.mock import Mock

import pytest

from parsers.interruption import stop_if_unwanted
from runtime.errors import ApiError
from runtime.generation import workers
from runtime.generation.caller import Caller
from runtime.generation.workers import in_worker


async def test_an_ordinary_request_never_waits_for_large_ones():
    release = threading.Event()
    large = asyncio.gather(*(in_worker(Caller(request_bytes=4 << 20), release.wait) for _ in range(8)))
    try:
        assert await asyncio.wait_for(in_worker(Caller(request_bytes=300_000), lambda: "done"), 30) == "done"
    finally:
        release.set()
    await large


@pytest.mark.parametrize("leaves_after", [0, 3])
async def test_work_ends_at_its_next_check_once_the_caller_has_left(leaves_after):
    parts = []

    def work():
        for part in range(10):
            parts.append(part)
            stop_if_unwanted()

    with pytest.raises(ApiError, match="the client closed"):
        await in_worker(Caller(has_left=lambda: len(parts) >= leaves_after), work)
    assert len(parts) == leaves_after


async def test_work_from_many_tasks_is_all_done_once_even_if_some_are_cancelled():
    done = []

    async def work_in_a_row(number):
        for step in range(50):
            assert await in_worker(Caller(), lambda step=step: done.append((number, step)) or step) == step

    tasks = [asyncio.create_task(work_in_a_row(number)) for number in range(20)]
    await asyncio.sleep(0)
    for task in tasks[10:]:
        task.cancel()
    await asyncio.wait_for(asyncio.gather(*tasks[:10]), 30)
    assert len(set(done)) == len(done) and 500 <= len(done) <= 510


async def test_a_passing_shortage_of_threads_fails_only_the_work_that_met_it(monkeypatch):
    monkeypatch.setattr(workers, "_ORDINARY", workers._FairThreads(1, "worker"))
    with monkeypatch.context() as shortage:
        shortage.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("can't start new thread")))
        with pytest.raises(RuntimeError):
            await in_worker(Caller(), list)
    assert await asyncio.wait_for(in_worker(Caller(), lambda: "done"), 30) == "done"
