import random
import tracemalloc
import zlib

import pytest

from runtime.store.event_batches import pack, unpack


@pytest.mark.parametrize("seed", range(10))
def test_events_of_any_size_come_back_from_any_point(seed):
    chance = random.Random(seed)
    sizes = chance.choices([0, 1, 300, 70_000, 200_000], k=12)
    events = [(f"event.{number}", b'"%b"' % chance.randbytes(size).hex().encode()) for number, size in enumerate(sizes)]
    batches = [pack(0, events[:7]), pack(5, events[5:]), pack(12, [])]
    start = chance.randrange(7)
    assert unpack(batches, start) == events[start:]


def test_a_batch_is_never_expanded_whole():
    data = random.Random(0).randbytes(1 << 18).hex().encode()
    batch = pack(0, [("large", data)] * 20)
    tracemalloc.start()
    try:
        assert unpack([batch], 19) == [("large", data)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * len(data)


def test_a_batch_that_is_cut_short_is_an_error():
    batch = pack(0, [("only", b'"some text"')])
    with pytest.raises(zlib.error, match="cut short"):
        unpack([batch._replace(frames=batch.frames[:-6])], 0)
