"""Clients that leave, and clients that speak HTTP unusually."""

import functools
import json
from unittest.mock import Mock

import pytest

from runtime.limits import MAX_HEAD_BYTES, MAX_STALLED_SECONDS, MAX_UNREAD_BYTES
from runtime.transport.connection import Connection
from tests.support import sockets, wire
from tests.support.harmony import final
from tests.support.servers import eventually

HI = {"messages": [{"role": "user", "content": "Hi."}]}


def send_head_then_body(connection, request):
    """The body goes out once the server is waiting for it."""
    head, _, body = request.partition(b"\r\n\r\n")
    connection.sendall(head + b"\r\nExpect: 100-continue\r\n\r\n")
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(body)


@pytest.mark.parametrize("padding", [0, 70_000], ids=["small", "past-uvicorns-buffer"])
@pytest.mark.parametrize("mode", wire.MODES)
def test_a_disconnect_aborts_every_choice(engine, server, mode, padding):
    play, count = engine.stage(final("word " * 50), hold_after=9), 3 if mode.startswith("chat") else 1
    with sockets.connect(server) as connection:
        request = sockets.post_bytes(*wire.request_for(mode, play.marker, n=count, unknown="a" * padding))
        send_head_then_body(connection, request)
        eventually(lambda: len(play.requests) == count)
    assert eventually(lambda: play.aborts == count)


def test_a_disconnect_in_the_queue_aborts_the_prompt_and_starts_no_other_choice(engine, server):
    play = engine.stage(final("word"), hold_after=0)
    with sockets.connect(server) as connection:
        connection.sendall(sockets.post_bytes(*wire.request_for("chat-stream", play.marker, n=3)))
        eventually(lambda: play.requests)
    eventually(lambda: play.aborts)
    assert len(play.requests) == 1
    assert server.metric("descant_aborts_total", reason="disconnect")


def test_a_disconnect_during_the_upload_frees_the_place(server):
    with sockets.connect(server) as connection:
        send_head_then_body(connection, sockets.post_bytes(wire.CHAT, HI)[:-5])
        places = server.metric("descant_running_requests")
    assert eventually(lambda: server.metric("descant_running_requests") < places)


def test_a_connection_serves_more_requests_after_a_stream(server):
    with sockets.connect(server) as connection:
        for stream in True, False, True:
            connection.sendall(sockets.post_bytes(wire.CHAT, HI | {"stream": stream}))
            status, body = sockets.read_reply(connection)
            assert status == 200 and b"Hello" in body


def test_an_offer_to_upgrade_is_declined_and_the_body_is_read(server):
    """Java's HttpClient offers HTTP/2 in this way on every plain connection."""
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAAAAIAAAAB"
    request = sockets.post_bytes(wire.CHAT, HI, *offer)
    with sockets.connect(server) as connection:
        for send in connection.sendall, functools.partial(send_head_then_body, connection):
            send(request)
            status, body = sockets.read_reply(connection)
            assert status == 200 and wire.chat_reply(json.loads(body)).text == "Hello."


def test_headers_past_the_limit_are_refused(server):
    with sockets.connect(server) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX-Long: ".ljust(MAX_HEAD_BYTES + 1, b"a"))
        assert sockets.read_reply(connection) == (400, b"The request's headers are larger than 1 MiB.")


@pytest.mark.parametrize(
    ("backlog", "written", "read", "dropped_after"),
    [
        (100_000, 100, 0, MAX_STALLED_SECONDS),
        (100_000, 0, 0, MAX_STALLED_SECONDS),
        (MAX_UNREAD_BYTES, 100, 99, 3),
        (100_000, 100, 1, None),
        (10 * MAX_UNREAD_BYTES, 100, 101, None),
    ],
    ids=["stalled", "stalled-on-a-whole-reply", "far-behind", "slow", "catching-up-on-one-large-event"],
)
def test_which_readers_are_dropped(backlog, written, read, dropped_after):
    """`written` and `read` are bytes a second."""
    connection = Connection.__new__(Connection)
    connection.flow, connection.loop, connection.streamed_bytes = Mock(), Mock(), 0
    connection.transport = Mock(get_write_buffer_size=lambda: backlog)
    connection.pause_writing()
    seconds = 0
    while not connection.transport.abort.called and seconds < 2 * MAX_STALLED_SECONDS:
        delay, check, *arguments = connection.loop.call_later.call_args.args
        seconds, backlog = seconds + delay, backlog + written - read
        connection.streamed_bytes += written
        check(*arguments)
    assert (seconds if connection.was_dropped else None) == dropped_after
