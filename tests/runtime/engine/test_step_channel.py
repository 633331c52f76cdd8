import asyncio
import contextlib
import math
import os
import pickle

import msgspec
import pytest

from runtime.engine.base import Logprob, Prefill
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


async def exchange(send, allowed_peers=()):
    """The steps that arrive from one peer, up to the moment at which the listener has closed on it."""
    port, received = free_port(), []
    with contextlib.closing(await listen_for_steps(f"tcp://127.0.0.1:{port}", received.append, allowed_peers)):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(len(send).to_bytes(4) + send)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            writer.write_eof()
            await asyncio.wait_for(reader.read(), 30)
    return received


async def test_a_pickle_is_never_loaded(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert await exchange(pickle.dumps(MakesAFolder())) == []
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(("allowed", "count"), [((), 1), (["127.0.0.1"], 1), (["127.0.0.2", "::1"], 0)])
async def test_only_allowed_peers_are_heard(allowed, count):
    row = Row(1, [2], Prefill(3, 0), [Logprob(2, -math.inf, [4], [-1.5])], {"type": "stop"})
    assert await exchange(msgspec.msgpack.encode(Step([], [], [row])), allowed) == [Step([], [], [row])] * count


async def test_a_writer_connects_from_its_source_address():
    endpoint, received = f"tcp://127.0.0.1:{free_port()}", asyncio.Queue()
    with contextlib.closing(await listen_for_steps(endpoint, received.put_nowait, ["127.0.0.2"])):
        await asyncio.to_thread(StepWriter(endpoint, "127.0.0.2").write, Step([1], [2], []))
        assert await asyncio.wait_for(received.get(), 30) == Step([1], [2], [])


async def test_a_backlog_is_read_one_step_for_each_turn_of_the_loop(tmp_path):
    endpoint, turns, received = f"ipc://{tmp_path / 'steps'}", [0], []
    with contextlib.closing(await listen_for_steps(endpoint, lambda step: received.append((step.keys[0], turns[0])))):
        writer = StepWriter(endpoint)
        for key in range(50):
            writer.write(Step([key], [7], []))
        while len(received) < 50 and turns[0] < 1000:
            turns[0] += 1
            await asyncio.sleep(0)
    keys, turns_taken = zip(*received, strict=True)
    assert keys == tuple(range(50)) and len(set(turns_taken)) == 50
