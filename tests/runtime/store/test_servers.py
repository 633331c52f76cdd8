"""Real servers on each database: replicas, owners, crashes and what gets written."""

import contextlib
import sqlite3
from dataclasses import dataclass

import openai
import pytest

from runtime.store.schema import metadata
from tests.support import postgres as postgresql
from tests.support import servers, wire
from tests.support.harmony import call, final, think
from tests.support.responses import (
    CONVERSATIONS,
    FIND,
    SEALED,
    create,
    ended,
    live,
    refusal,
    results,
    resume,
    retrieve,
    stream,
    until,
    user,
    with_key,
)
from tests.support.servers import eventually
from tests.support.wire import RESPONSES

pytestmark = pytest.mark.slow
TEXT = "word " * 20
DELTA = "response.output_text.delta"


@dataclass
class Replicas:
    url: str
    one: servers.Server
    other: servers.Server

    def rows(self):
        return [row for table in metadata.tables for row in self.query(f"SELECT * FROM {table} ORDER BY 1, 2")]

    def size(self):
        return sum(len(value) for row in self.rows() for value in row if isinstance(value, bytes | str))

    def query(self, statement):
        if self.url.startswith("postgresql:"):
            return postgresql.query(self.url, statement)
        with contextlib.closing(sqlite3.connect(self.url.removeprefix("sqlite:///"))) as connection:
            return connection.execute(statement).fetchall()


def replica(engine, url, *flags):
    return servers.started(*servers.attach_flags(engine), "--store", url, "--api-key", "alice", "bob", *flags)


def ready(server):
    server.wait_until_up()
    server.http.headers["Authorization"] = "Bearer alice"
    return server


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def replicas(request, engine, tmp_path_factory):
    """Two servers that start at once on an empty store. Each makes a sealing key of its own."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    with replica(engine, url) as one, replica(engine, url) as other:
        yield Replicas(url, ready(one), ready(other))


@pytest.fixture
def held(engine):
    play = engine.stage(final(TEXT), hold_after=8)
    yield play
    play.release()


def test_replicas_that_start_at_once_both_have_the_store(replicas):
    for server in replicas.one, replicas.other:
        assert retrieve(server.http, create(server.http, "Hi.")["id"])["status"] == "completed"
        assert "store is unavailable" not in server.log()


@pytest.mark.parametrize("carrier", ["previous_response_id", "conversation", "references", "sealed"])
def test_another_replica_continues_a_tool_loop_to_the_token(engine, replicas, carrier):
    play = engine.stage(think("MY-PLAN") + call("find", '{ "q":"x" }'), final("Found."))
    body = {"tools": FIND} | (SEALED if carrier == "sealed" else {})
    if carrier == "conversation":
        body["conversation"] = wire.post(replicas.other.http, CONVERSATIONS).json()["id"]
    first = create(replicas.one.http, play.marker, **body)
    earlier = {
        "references": [user(play.marker), *({"id": item["id"]} for item in first["output"])],
        "sealed": [user(play.marker), first["output"][0] | {"content": None}, first["output"][1]],
    }
    if carrier == "previous_response_id":
        body["previous_response_id"] = first["id"]
    create(replicas.other.http, earlier.get(carrier, []) + results(first), **body)
    seen = play.requests[0]["input_ids"] + play.turns[0]
    assert play.requests[1]["input_ids"][: len(seen)] == seen


def test_another_replica_has_a_response_by_the_time_of_its_last_event(replicas):
    for _ in range(10):
        with live(replicas.one.http, input="Hi.") as events:
            response = until(events, "response.completed")[-1]["response"]
            assert retrieve(replicas.other.http, response["id"]) == response


def test_another_replica_follows_a_running_stream(replicas, held):
    with live(replicas.one.http, input=held.marker, background=True) as events:
        head = until(events, DELTA)
    response_id = head[0]["response"]["id"]
    with live(replicas.other.http, f"{RESPONSES}/{response_id}?stream=true&starting_after={len(head) - 1}") as events:
        head += until(events, DELTA)
        held.release()
        whole = [*head, *events]
    assert wire.responses_stream(whole).text == TEXT
    assert resume(replicas.one.http, response_id) == resume(replicas.other.http, response_id) == whole


def test_a_running_response_renews_its_lease(replicas, held):
    response_id = create(replicas.one.http, held.marker, background=True)["id"]
    lease = f"SELECT lease_until FROM responses WHERE id = '{response_id}'"
    first = replicas.query(lease)
    eventually(lambda: replicas.query(lease) > first, 30)
    held.release()
    assert ended(replicas.other.http, response_id)["status"] == "completed"


def test_another_replica_cancels(replicas, held):
    with live(replicas.one.http, input=held.marker, background=True) as events:
        response_id = until(events, DELTA)[0]["response"]["id"]
        cancelled = replicas.other.http.post(f"{RESPONSES}/{response_id}/cancel").json()
        assert cancelled["status"] == "cancelled" and list(events)[-1]["response"] == cancelled
    eventually(lambda: held.aborts)


def test_a_stream_followed_elsewhere_ends_in_an_error_when_its_response_is_deleted(replicas, held):
    responses = replicas.other.sdk("alice").responses
    response_id = create(replicas.one.http, held.marker, background=True)["id"]
    events = responses.retrieve(response_id, stream=True)
    assert next(events).type == "response.created"
    responses.delete(response_id)
    with pytest.raises(openai.APIError, match="no response with id"):
        list(events)
    eventually(lambda: held.aborts)


def test_stored_state_is_visible_only_to_the_key_that_made_it(engine, replicas, held):
    alice = replicas.one.http
    conversation = wire.post(alice, CONVERSATIONS, items=[user("Secret.") | {"id": "msg_own"}]).json()["id"]
    response = create(alice, engine.stage(think() + final("Yes.")).marker, include=SEALED["include"])
    running = create(alice, held.marker, background=True)
    requests = [
        *((method, f"{RESPONSES}/{response['id']}", None) for method in ("GET", "DELETE")),
        ("GET", f"{RESPONSES}/{response['id']}/input_items", None),
        ("GET", f"{RESPONSES}/{response['id']}/prompt", None),
        ("GET", f"{RESPONSES}/{running['id']}?stream=true", None),
        ("POST", f"{RESPONSES}/{running['id']}/cancel", None),
        *((method, f"{CONVERSATIONS}/{conversation}", {"metadata": {}}) for method in ("GET", "POST", "DELETE")),
        *((method, f"{CONVERSATIONS}/{conversation}/items", {"items": []}) for method in ("GET", "POST")),
        *((method, f"{CONVERSATIONS}/{conversation}/items/msg_own", None) for method in ("GET", "DELETE")),
    ]
    for path in RESPONSES, f"{RESPONSES}/input_tokens", "/v1/render":
        uses = [{"previous_response_id": response["id"]}, {"conversation": conversation}]
        uses += [{"input": [{"id": item_id}]} for item_id in ("msg_own", response["output"][0]["id"])]
        requests += [("POST", path, {"input": "Hi."} | use) for use in uses]
    with contextlib.closing(with_key(replicas.one, "bob")) as bob:
        for method, path, body in requests:
            assert refusal(bob.request(method, path, json=body))[:2] == (404, "not_found"), (method, path, body)
        sealed = bob.post(RESPONSES, json={"input": [user("Hi."), response["output"][0]]})
        assert refusal(sealed)[:2] == (400, "invalid_encrypted_content")
    assert retrieve(alice, response["id"]) == response
    assert alice.get(f"{CONVERSATIONS}/{conversation}/items/msg_own").status_code == 200
    assert retrieve(alice, running["id"])["status"] == "in_progress"
    alice.post(f"{RESPONSES}/{running['id']}/cancel")


def test_items_that_share_an_id_are_all_listed(replicas):
    items = [user(str(number)) | {"id": "msg_same"} for number in range(5)]
    conversation = wire.post(replicas.one.http, CONVERSATIONS, items=items).json()["id"]
    listed = replicas.one.sdk("alice").conversations.items.list(conversation, limit=2)
    assert [item.content[0].text for item in listed] == ["4", "3", "2", "1", "0"]


def test_store_false_writes_nothing(engine, replicas):
    http, marker = replicas.one.http, engine.stage(think() + call("find", "{}")).marker
    earlier = create(http, "Hi.")["id"]
    before = replicas.rows()
    create(http, marker, tools=FIND, **SEALED)
    stream(http, marker, tools=FIND, store=False, previous_response_id=earlier)
    assert replicas.rows() == before


@pytest.mark.parametrize("background", [False, True])
def test_nothing_is_written_per_token(engine, replicas, background):
    play = engine.stage(final("word " * 400), hold_after=8)
    with live(replicas.one.http, input=play.marker, background=background) as events:
        until(events, DELTA)
        rows, size = len(replicas.rows()), replicas.size()
        play.hold_after = 303
        for _ in range(299):
            until(events, DELTA)
        assert replicas.size() == size
        play.release()
        until(events, "response.completed")
    assert len(replicas.rows()) == rows + 1 + background  # The answer, and one row for all the events.


@pytest.mark.parametrize(("resends", "turns"), [(False, 200), (True, 60)], ids=["previous_response_id", "resent"])
def test_a_long_chain_takes_linear_space(replicas, resends, turns):
    sizes, items, response = [replicas.size()], [], {"id": None}
    for number in range(1, turns + 1):
        items = [*(items if resends else ()), user(f"Turn {number:03}. {TEXT}")]
        http = (replicas.one, replicas.other)[number % 2].http
        response = create(http, items, previous_response_id=None if resends else response["id"])
        items += response["output"]
        if number % (turns // 2) == 0:
            sizes.append(replicas.size())
    assert sizes[2] - sizes[1] == pytest.approx(sizes[1] - sizes[0], rel=0.02)
    assert sizes[2] - sizes[0] < turns * 3000
    listed = replicas.one.sdk("alice").responses.input_items.list(response["id"], limit=100)
    assert len(list(listed)) == 2 * turns - 1


def test_after_a_kill_what_was_acknowledged_stays_and_what_ran_has_failed(engine, replicas, held):
    with replica(engine, replicas.url) as victim:
        http = ready(victim).http
        running = create(http, held.marker, background=True)["id"]
        with live(http, input=held.marker) as foreground, live(http, input="Hi.") as finishing:
            streaming = until(foreground, DELTA)[0]["response"]["id"]
            acknowledged = until(finishing, "response.completed")[-1]["response"]
            victim.process.kill()
    http = replicas.other.http
    assert retrieve(http, acknowledged["id"]) == acknowledged
    for response_id in running, streaming:
        response = retrieve(http, response_id)
        assert response["status"] == "failed" and "stopped" in response["error"]["message"]
    numbered = [(event["sequence_number"], event["type"]) for event in resume(http, running)]
    assert numbered == [(0, "response.created"), (1, "response.failed")]
    assert [event["sequence_number"] for event in resume(http, running, starting_after=6)] == [7]


def test_retention_is_settable_and_expired_rows_are_removed(engine, tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    with replica(engine, url, "--retention-days", 1 / 86400, "--conversation-retention-days", 1 / 86400) as server:
        store, http = Replicas(url, server, server), ready(server).http
        empty = store.rows()
        paths = f"{RESPONSES}/{create(http, 'Hi.')['id']}", f"{CONVERSATIONS}/{http.post(CONVERSATIONS).json()['id']}"
        eventually(lambda: store.rows() == empty)
        assert [http.get(path).status_code for path in paths] == [404, 404]


def test_a_conversation_outlives_its_responses_however_long_it_rests(engine, tmp_path):
    with replica(engine, f"sqlite:///{tmp_path}/store.db", "--retention-days", 1 / 86400) as server:
        http = ready(server).http
        conversation = http.post(CONVERSATIONS).json()["id"]
        create(http, "Hi.", conversation=conversation)
        with contextlib.closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as store:
            store.execute("UPDATE conversations SET used_at = used_at - 400 * 86400")
            eventually(lambda: not store.execute("SELECT * FROM responses").fetchall())
        assert len(http.get(f"{CONVERSATIONS}/{conversation}/items").json()["data"]) == 2
