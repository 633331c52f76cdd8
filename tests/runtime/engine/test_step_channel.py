import asyncio
import contextlib

import pytest

from runtime.engine.step import Row, Step
from runtime.engine.step_channel import StepWriter, listen_for_steps
from tests.support.servers import free_port


@pytest.mark.parametrize("scheme", ["ipc", "tcp"])
async def test_each_ranks_steps_arrive_whole_and_in_order(scheme, tmp_path):
    (reserved := tmp_path / "steps").touch()
    endpoint = f"ipc://{reserved}" if scheme == "ipc" else f"tcp://127.0.0.1:{free_port()}"
    sizes = [0, 1, 200_000, 3, 70_000, 1]
    sent = [[Step([rank], [7], [Row(9, list(range(size)), None, None, None)]) for size in sizes] for rank in (0, 1)]
    received = asyncio.Queue()

    def send(steps):
        writer = StepWriter(endpoint)
        for step in steps:
            writer.write(step)

    with contextlib.closing(await listen_for_steps(endpoint, received.put_nowait)):
        await asyncio.gather(*(asyncio.to_thread(send, steps) for steps in sent))
        steps = [await asyncio.wait_for(received.get(), 30) for _ in range(2 * len(sizes))]
    assert [[step for step in steps if step.keys == [rank]] for rank in (0, 1)] == sent
