"""A socket under the same keys, limits, slow-client rules, drain and metrics as HTTP."""

import json
import signal

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode

from tests.support import servers, sockets, wire
from tests.support.harmony import final
from tests.support.servers import eventually
from tests.support.websocket import Socket, error_of
from tests.support.wire import RESPONSES

KEY = {"Authorization": "Bearer alice"}
HANDSHAKE = (
    f"GET {RESPONSES} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: WebSocket\r\n"
    "Authorization: Bearer alice\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
).encode()


@pytest.fixture(scope="module")
def strict_server(engine):
    flags = "--api-key", "alice", "--cors-origin", "https://app.example", "--max-body-mb", 1
    flags += "--max-concurrent-requests", 2, "--keep-alive-seconds", 0.4
    with servers.attached(engine, *flags, limits={"MAX_STALLED_SECONDS": 2}) as server:
        yield server


@pytest.fixture
def strict(strict_server):
    """Without the sockets of the test before."""
    eventually(lambda: not strict_server.metric("descant_open_websockets"))
    return strict_server


def refusal_of(server, **options):
    with pytest.raises(InvalidStatus) as refused, Socket(server, **options):
        pass
    return refused.value.response.status_code, json.loads(refused.value.response.body)["error"]["code"]


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.receive()
    return closed.value.rcvd.code


def bare_socket(server, **options):
    connection = sockets.connect(server, **options)
    connection.sendall(HANDSHAKE)
    assert connection.recv(1000).startswith(b"HTTP/1.1 101")
    return connection


def frame(**fields):
    return Frame(Opcode.TEXT, json.dumps({"type": "response.create"} | fields).encode()).serialize(mask=True)


def test_a_get_without_an_upgrade_is_told_so(http):
    """Behind a proxy that drops the upgrade, this status makes Codex fall back to HTTP at once."""
    assert wire.error_of(http.get(RESPONSES), 426)["code"] == "upgrade_required"
    half_a_handshake = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert wire.error_of(http.get(RESPONSES, headers=half_a_handshake))["code"] == "invalid_handshake"


def test_a_page_needs_the_servers_own_origin(server):
    for origin in "https://elsewhere.example", "null", "http://127.0.0.1:1":
        assert refusal_of(server, origin=origin) == (403, "origin_not_allowed")
    with Socket(server, origin=server.url) as socket:
        assert socket.create("Hi.")["status"] == "completed"


def test_each_create_is_logged_and_counted(server):
    refusals = server.metric("descant_refusals_total", code="previous_response_not_found")
    with Socket(server, additional_headers={"x-request-id": "this-socket"}) as socket:
        assert socket.connection.response.headers["x-request-id"] == "this-socket"
        response = socket.create("Hi.")
        socket.refusal("Hi.", previous_response_id="resp_none")
        assert server.metric("descant_open_websockets")

    def lines():
        found = [json.loads(line) for line in server.log().splitlines() if "this-socket" in line]
        return len(found) == 3 and found

    logged = eventually(lines)
    assert [(line["method"], line["status"]) for line in logged] == [("WS", 200), ("WS", 400), ("GET", 101)]
    assert (logged[0]["response_id"], logged[0]["outcome"]) == (response["id"], "stop")
    assert server.metric("descant_refusals_total", code="previous_response_not_found") == refusals + 1


@pytest.mark.parametrize("is_polite", [True, False])
def test_a_close_aborts_what_runs_and_drops_what_waits(engine, server, is_polite):
    play = engine.stage(final("word " * 9), hold_after=5)
    with bare_socket(server) as connection:
        connection.sendall(b"".join(frame(input=play.marker, stream_id=lane) for lane in "aab"))
        eventually(lambda: len(play.requests) == 2)
        if is_polite:
            connection.sendall(Frame(Opcode.CLOSE, b"").serialize(mask=True))
            eventually(lambda: play.aborts == 2)
    eventually(lambda: play.aborts == 2 and not server.metric("descant_open_websockets"))
    assert len(play.requests) == 2 and "Traceback" not in server.log()


@pytest.mark.slow
def test_the_handshake_needs_a_key_and_may_come_from_a_listed_origin(strict):
    assert refusal_of(strict) == (401, "invalid_api_key")
    with Socket(strict, additional_headers=KEY, origin="https://app.example") as socket:
        stored = socket.create("Hi.", store=True)
    assert strict.http.get(f"{RESPONSES}/{stored['id']}", headers=KEY).json() == stored


@pytest.mark.slow
def test_responses_and_sockets_are_held_to_the_limit_on_requests(engine, strict):
    marker = engine.stage(final("Yes."), hold_after=0).marker
    with Socket(strict, additional_headers=KEY) as socket, Socket(strict, additional_headers=KEY):
        assert refusal_of(strict, additional_headers=KEY) == (429, "rate_limit_exceeded")
        socket.begun(marker, stream_id="a")
        socket.begun(marker, stream_id="b")
        assert socket.refusal(marker) == (429, "rate_limit_exceeded")


@pytest.mark.slow
def test_what_a_connection_keeps_is_held_to_the_limit_on_a_body(strict):
    """An item's id takes room, and no tokens."""
    large = [{"role": "user", "content": "Hi.", "id": "a" * 400_000}]
    with Socket(strict, additional_headers=KEY) as socket:
        first = socket.create(large, stream_id="a")
        second = socket.create(large, stream_id="b")
        assert socket.refusal("Hi.", previous_response_id=first["id"]) == (400, "previous_response_not_found")
        third = socket.create(large, previous_response_id=second["id"])
        assert socket.refusal(large, previous_response_id=third["id"]) == (413, "request_too_large")
        socket.start("a" * 2**20)
        assert close_code(socket) == 1009


@pytest.mark.slow
def test_a_quiet_socket_is_pinged_and_a_stalled_upload_is_closed(strict):
    with bare_socket(strict) as connection:
        assert connection.recv(2) == Frame(Opcode.PING, b"").serialize(mask=False)
        connection.sendall(frame(input="Hi.")[:-3])
        eventually(lambda: b"upload is too slow" in connection.recv(1000))


@pytest.mark.slow
def test_a_client_that_reads_nothing_is_dropped(engine, strict):
    play = engine.stage(final("word " * 60_000), step=1000, hold_after=50_000)
    with bare_socket(strict, receive_buffer=4096) as connection:
        connection.sendall(frame(input=play.marker))
        eventually(lambda: play.aborts, 30)
    assert strict.metric("descant_aborts_total", reason="slow_client") == 1


@pytest.mark.slow
def test_a_connection_ends_after_its_last_response_when_it_is_old_or_the_server_drains(engine):
    def ends_with(socket, expected):
        assert [error_of(socket.receive()), close_code(socket)] == [expected, 1001]

    too_old, shutting_down = (400, "websocket_connection_limit_reached"), (503, "shutting_down")
    with servers.attached(engine, limits={"MAX_SOCKET_SECONDS": 3}) as server:
        for expected in too_old, shutting_down:
            play = engine.stage(final("Yes."), hold_after=0)
            with Socket(server) as busy, Socket(server) as idle:
                busy.begun(play.marker)
                if expected == shutting_down:
                    server.process.send_signal(signal.SIGTERM)
                ends_with(idle, expected)
                assert busy.refusal("Hi.", stream_id="late") == expected
                play.release()
                assert busy.until()[-1]["type"] == "response.completed"
                ends_with(busy, expected)
        assert server.process.wait(30) == 0 and "Traceback" not in server.log()
