import pytest

from scripts.soak import Soak


@pytest.mark.sglang
def test_a_short_soak(embedded, replay):
    soak = Soak(embedded, replay, streams=40, allowed_growth=100 << 20)  # The caches are still filling.
    soak.run(requests=600)
    assert soak.outcomes.total() == 600 and soak.outcomes["disconnected"] > 30
