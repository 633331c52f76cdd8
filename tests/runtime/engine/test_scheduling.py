import pytest

from runtime.engine.scheduling import Scheduling

HOST = {"enable_hierarchical_cache": True, "hicache_ratio": 3.0, "hicache_write_policy": "write_through"}


@pytest.mark.parametrize(
    ("info", "tokens"),
    [
        ({}, 1000),
        ({"hicache_ratio": 2.0}, 1000),
        ({"disable_radix_cache": True}, 0),
        ({"disaggregation_mode": "decode"}, 0),
        (HOST, 3000),
        (HOST | {"hicache_write_policy": "write_back"}, 4000),
        (HOST | {"internal_states": [{"hicache_ratio": 0.5}]}, 1000),
        (HOST | {"hicache_size": 50, "internal_states": [{"memory_usage": {"kvcache": 10e9 / 2**30}}]}, 5000),
    ],
)
def test_what_the_cache_holds(info, tokens):
    assert Scheduling.read({"max_total_num_tokens": 1000} | info).cache_tokens == pytest.approx(tokens, abs=1)


@pytest.mark.parametrize(("chunk", "batch"), [(2048, 2048), (-1, 16_384), (None, 16_384)])
def test_a_batch_is_a_chunk_unless_chunking_is_off(chunk, batch):
    assert Scheduling.read({"chunked_prefill_size": chunk, "max_prefill_tokens": 16_384}).batch_tokens == batch
