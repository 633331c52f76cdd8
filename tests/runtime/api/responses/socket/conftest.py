import pytest

from tests.support.websocket import Socket


@pytest.fixture
def socket(server):
    with Socket(server) as opened:
        yield opened
