import secrets

import pytest

from tests.support import wire
from tests.support.harmony import final
from tests.support.operations import check_operations

pytestmark = pytest.mark.sglang


def test_the_operators_routes(embedded):
    check_operations(embedded)


def test_a_busy_engine_is_healthy_and_keeps_its_cache(embedded, replay):
    marker = replay.stage(final(" word" * 2000), pace=0.02)
    path, body = wire.request_for("chat-stream", f"{secrets.token_hex(4)} {marker}")
    with embedded.http.stream("POST", path, json=body):
        assert embedded.status("/health_generate") == 200
        assert wire.error_of(embedded.http.post("/flush_cache"))["code"] == "cache_not_flushed"
