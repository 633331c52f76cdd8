"""The workers that run the tests draw ports at the same time, and must never get each other's servers."""

import socket

import pytest

from tests.support.servers import free_port


def test_a_port_is_not_drawn_again_before_its_server_starts():
    promised = {free_port() for _ in range(20)}
    for _ in range(5000):  # The kernel draws from about 7,000 ports, so ports that were let go would come up.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            assert listener.getsockname()[1] not in promised


def test_a_port_refuses_connections_until_its_server_starts():
    address = "127.0.0.1", free_port()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
    with socket.create_server(address), socket.create_connection(address) as connection:
        assert connection.getpeername() == address
