"""Small requests that would grow large, and requests that stall or are abandoned. None may hurt the server."""

import contextlib
import json
import random
import re
import socket
import sqlite3
import string
from pathlib import Path

import pytest

from tests.support import servers, sockets, wire
from tests.support.harmony import final, think
from tests.support.responses import CONVERSATIONS, SEALED, create, refusal, retrieve, texts, user
from tests.support.servers import eventually
from tests.support.wire import RESPONSES

pytestmark = pytest.mark.slow
LIMITS = {"MAX_STALLED_SECONDS": 2, "MAX_HISTORY_BYTES": 4 << 20, "MAX_HISTORY_VALUES": 100_000}
LIMITS |= {"MAX_PAGE_BYTES": 1 << 20, "MAX_HELD_LOGPROBS": 128 * 21 * 200}
LARGE_TEXT = "word " * 20_000


@pytest.fixture(scope="module")
def server(engine):
    with servers.attached(engine, "--max-concurrent-requests", 4, limits=LIMITS) as running:
        yield running
        assert "Traceback" not in running.log()


@contextlib.contextmanager
def memory_within(server, mebibytes):
    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) >> 10

    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # Sets the peak back to the present size.
    before = peak()
    yield
    assert peak() - before < mebibytes


def stored_bytes(server, *tables):
    with contextlib.closing(sqlite3.connect(server.home / "descant" / "responses.db")) as store:
        return sum(store.execute(f"SELECT total(length(entry)) FROM {table}").fetchone()[0] for table in tables)


def new_conversation(http, *contents):
    conversation = wire.post(http, CONVERSATIONS, items=list(map(user, contents))).json()["id"]
    return conversation, f"{CONVERSATIONS}/{conversation}/items"


@pytest.mark.parametrize(("path", "field"), [(RESPONSES, "input"), (CONVERSATIONS, "items")])
def test_references_count_as_what_they_stand_for(server, http, path, field):
    _, items = new_conversation(http, LARGE_TEXT)
    references = [{"id": http.get(items).json()["first_id"]}] * 20_000
    with memory_within(server, 100):
        error = wire.error_of(http.post(path, json={field: references}), 413)
    assert "refers to" in error["message"] and "64 MiB" in error["message"]


def test_sealed_reasoning_counts_as_what_it_holds(engine, server, http):
    response = create(http, engine.stage(think(LARGE_TEXT) + final("Yes."), step=1000).marker, **SEALED)
    sealed = {"type": "reasoning", "encrypted_content": response["output"][0]["encrypted_content"]}
    with memory_within(server, 300):
        assert refusal(http.post(RESPONSES, json={"input": [sealed] * 10_000}))[0] == 413


def test_a_name_that_every_result_repeats_counts_each_time(server, http):
    made = {"type": "function_call", "call_id": "1", "name": LARGE_TEXT, "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "1", "output": ""}
    with memory_within(server, 100):
        reply = http.post(RESPONSES, json={"input": [made, *[result] * 2000]})
    assert refusal(reply)[1] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("text", "count", "limit"), [(LARGE_TEXT, 45, "4 MiB"), ("," * 60_000, 2, "100000")], ids=["bytes", "values"]
)
def test_a_stored_history_has_limits(http, text, count, limit):
    conversation, _ = new_conversation(http, *[text] * count)
    reply = http.post(RESPONSES, json={"input": "Hi.", "conversation": conversation, "truncation": "auto"})
    assert limit in wire.error_of(reply, 413)["message"]


def test_a_page_reads_only_its_own_items_and_is_cut_short_when_they_are_large(server, http):
    _, items = new_conversation(http, *(f"{number} {LARGE_TEXT}" for number in range(500)))
    wire.post(http, items, items=[user(LARGE_TEXT)] * 500)
    with memory_within(server, 30):
        first = http.get(items, params={"limit": 100, "order": "asc"}).json()
        second = http.get(items, params={"limit": 1, "order": "asc", "after": first["last_id"]}).json()
        assert http.get(f"{items}/{second['last_id']}").json() == second["data"][0]
    assert first["has_more"] and [int(text.split()[0]) for text in texts(first["data"] + second["data"])] == [
        *range(11)
    ]


def test_a_conversation_that_drops_its_oldest_items_is_not_stored_again(server, http):
    conversation, items = new_conversation(http, *(f"{number} {'word ' * 1000}" for number in range(20)))
    first = create(http, "Hi.", conversation=conversation)
    before = stored_bytes(server, "history", "conversation_items")
    for _ in range(5):
        http.delete(f"{items}/{http.get(items, params={'order': 'asc'}).json()['first_id']}")
        create(http, "Hi.", conversation=conversation)
    assert stored_bytes(server, "history", "conversation_items") - before < 5000
    assert len(http.get(f"{RESPONSES}/{first['id']}/input_items?limit=100").json()["data"]) == 21


def test_logprobs_are_listed_but_are_no_part_of_a_history(engine, server, http):
    conversation, items = new_conversation(http)
    before = stored_bytes(server, "history", "conversation_items")
    first = create(http, engine.stage(final("word " * 200), step=50).marker, conversation=conversation, top_logprobs=20)
    assert stored_bytes(server, "history", "conversation_items") - before < 5000
    second = create(http, "Go on.", previous_response_id=first["id"])
    (message,) = first["output"]
    assert len(message["content"][0]["logprobs"]) == 201 and retrieve(http, first["id"]) == first
    assert http.get(items).json()["data"][0] == message
    assert http.get(f"{RESPONSES}/{second['id']}/input_items").json()["data"][1] == message


def test_many_choices_with_logprobs_are_sent_in_pieces_and_end_at_the_limit(engine, server, http):
    play = engine.stage(final(" word" * 300), step=50)
    with memory_within(server, 100):
        reply = wire.post(http, wire.CHAT, messages=[user(play.marker)], n=128, logprobs=True, top_logprobs=20)
    assert reply.headers["transfer-encoding"] == "chunked"
    endings = {(len(each["logprobs"]["content"]), each["finish_reason"]) for each in reply.json()["choices"]}
    assert endings == {(200 - 3, "length")}  # The header's three tokens have none.


def test_work_stops_for_clients_that_have_left(server):
    chance, logged = random.Random(0), len(server.log())
    with contextlib.ExitStack() as connections:
        for _ in range(4):
            letters = "".join(chance.choices(string.ascii_lowercase, k=4_000_000))
            connections.enter_context(sockets.connect(server)).sendall(
                sockets.post_bytes(RESPONSES, {"input": letters})
            )
        eventually(lambda: server.metric("descant_running_requests") == 4)
    eventually(lambda: server.log()[logged:].count("\n") == 4, 60)
    assert [json.loads(line)["status"] for line in server.log()[logged:].splitlines()] == [499] * 4


@pytest.mark.parametrize("path", [wire.CHAT, "/v1/render", f"{RESPONSES}/input_tokens", CONVERSATIONS])
def test_an_upload_holds_a_place_and_loses_it_when_it_stalls(server, path):
    with sockets.connect(server) as connection:
        connection.settimeout(20)
        connection.sendall(sockets.post_bytes(path, {"input": LARGE_TEXT})[:-5])
        eventually(lambda: server.metric("descant_running_requests") == 1)
        status, body = sockets.read_reply(connection)
        assert status == 408 and "2 s behind 4096 bytes a second" in json.loads(body)["error"]["message"]
        assert connection.recv(1) == b""
    assert server.metric("descant_running_requests") == 0


@pytest.mark.parametrize("sent", [20, 100], ids=["in the headers", "in the body"])
def test_a_trickle_does_not_keep_a_connection(server, sent):
    request = sockets.post_bytes(wire.CHAT, {"input": LARGE_TEXT}, *[f"X: {'a' * 100}"] * (sent == 20))
    with sockets.connect(server) as connection:
        connection.settimeout(0.3)
        connection.sendall(request[:sent])
        for byte in request[sent : sent + 60]:
            with contextlib.suppress(socket.timeout):
                assert connection.recv(12) in (b"", b"HTTP/1.1 408")
                return
            connection.sendall(bytes([byte]))
    pytest.fail("the server was still waiting")
