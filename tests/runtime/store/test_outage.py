"""The database goes away, hangs or falls behind."""

import asyncio
import contextlib
import sqlite3
import threading
import time

import pytest
import sqlalchemy as sa
from sqlalchemy.util import await_only

from runtime.store import database as store_database
from runtime.store import postgresql
from runtime.store.database import Database, StoreUnavailableError
from runtime.store.keys import KeyStore
from tests.support import servers, wire
from tests.support.harmony import call, final, think
from tests.support.responses import CONVERSATIONS, FIND, SEALED, create, ended, live, refusal, results, until, user
from tests.support.servers import eventually
from tests.support.wire import RESPONSES

pytestmark = pytest.mark.slow
TEXT = "word " * 20


def assert_only_the_store_is_missing(engine, server):
    http = server.http
    needing = [
        http.post(RESPONSES, json={"input": "Hi.", "stream": True}),
        http.post(RESPONSES, json={"input": "Hi.", "store": False, "previous_response_id": "resp_1"}),
        http.get(f"{RESPONSES}/resp_1"),
        http.post(CONVERSATIONS),
    ]
    for reply in needing:
        assert refusal(reply)[:2] == (503, "store_unavailable") and "Retry-After" in reply.headers
    play = engine.stage(think("MY-PLAN") + call("find", "{}"), final("Found."))
    first = create(http, play.marker, tools=FIND, **SEALED)
    items = [user(play.marker), *first["output"], *results(first)]
    assert wire.ask(http, "responses-stream", items, tools=FIND, **SEALED).text == "Found."
    assert wire.ask(http, "chat", "Hi.").text == "Hello."
    assert server.status("/ready") == server.status("/health") == 200


def test_an_outage_stops_only_what_needs_the_store(engine, postgres):
    with servers.started(*servers.attach_flags(engine), "--store", postgres.new_database()) as server:
        http = server.http
        with postgres.stopped():
            server.wait_until_up()
            assert_only_the_store_is_missing(engine, server)
        before = create(http, "Hi.")
        play = engine.stage(final(TEXT), hold_after=8)
        waiting = create(http, play.marker, background=True)["id"]
        with live(http, input=play.marker) as events:
            until(events, "response.output_text.delta")
            with postgres.stopped():
                assert_only_the_store_is_missing(engine, server)
                play.release()
                *_, last = events
        assert last["type"] == "response.failed" and "store" in last["response"]["error"]["message"]
        assert wire.responses_reply(ended(http, waiting)).text == TEXT
        assert create(http, "Go on.", previous_response_id=before["id"])["status"] == "completed"
        eventually(lambda: "The store is back" in server.log().rpartition("The store is unavailable")[2])


def count(connection):
    return connection.exec_driver_sql("SELECT count(*) FROM responses").scalar()


async def test_a_database_that_stops_answering_fails_its_whole_queue_and_is_used_again(postgres, monkeypatch):
    database = Database(postgres.new_database())
    await database.migrate()
    with monkeypatch.context() as patch, postgres.frozen():
        patch.setattr(store_database, "TIMEOUT_SECONDS", 0.5)
        queue = [database.run(count, access) for access in ["read", "write"] * 100]
        failures = await asyncio.gather(*queue, return_exceptions=True)
    assert {type(failure) for failure in failures} == {StoreUnavailableError}
    assert await asyncio.gather(*(database.run(count, "write") for _ in range(30))) == [0] * 30
    await database.close()


async def test_a_queue_that_outlasts_the_timeout_is_no_outage_while_it_moves(tmp_path, monkeypatch):
    def slow_count(connection):
        time.sleep(0.05)
        return count(connection)

    database = Database(f"sqlite:///{tmp_path}/store.db")
    await database.migrate()
    monkeypatch.setattr(store_database, "TIMEOUT_SECONDS", 2)
    assert await asyncio.gather(*(database.run(slow_count, "write") for _ in range(50))) == [0] * 50
    await database.close()


async def test_a_replica_that_hangs_in_a_transaction_loses_its_lock(postgres, monkeypatch):
    url, counts = postgres.new_database(), []
    healthy, hung = Database(url), Database(url)
    await hung.migrate()
    await hung.close()  # Its next connection has the shorter timeout.
    await healthy.migrate()
    monkeypatch.setitem(postgresql.SETTINGS, "idle_in_transaction_session_timeout", "'1s'")
    with pytest.raises(StoreUnavailableError):
        await hung.run(lambda _: counts.append(await_only(healthy.run(count, "exclusive"))), "write")
    assert counts == [0]
    await asyncio.gather(healthy.close(), hung.close())


async def test_a_write_that_timed_out_on_a_locked_file_never_commits(tmp_path, monkeypatch):
    database = Database(f"sqlite:///{tmp_path}/store.db")
    keys = KeyStore(database)
    await database.migrate()
    with contextlib.closing(sqlite3.connect(tmp_path / "store.db")) as other_program, monkeypatch.context() as patch:
        other_program.execute("BEGIN IMMEDIATE")
        patch.setattr(store_database, "TIMEOUT_SECONDS", 0.2)
        with pytest.raises(StoreUnavailableError):
            await keys.publish("refused", "secret")
    await keys.publish("later", "secret")
    assert [await keys.find("refused"), await keys.find("later")] == [None, "secret"]
    await database.close()


async def test_a_write_whose_commit_has_begun_is_waited_for(tmp_path, monkeypatch):
    def commit_slowly(connection):
        sa.event.listen(connection, "commit", lambda _: time.sleep(1.5))
        return "written"

    database = Database(f"sqlite:///{tmp_path}/store.db")
    await database.migrate()
    monkeypatch.setattr(store_database, "TIMEOUT_SECONDS", 1)
    assert await database.run(commit_slowly, "write") == "written"
    await database.close()


def test_a_turn_that_failed_on_a_locked_file_stays_out_of_its_conversation(engine):
    with servers.attached(engine) as server:
        conversation = wire.post(server.http, CONVERSATIONS).json()["id"]
        play = engine.stage(final(TEXT), hold_after=8)
        with (
            live(server.http, input=play.marker, conversation=conversation) as events,
            contextlib.closing(sqlite3.connect(server.home / "descant" / "responses.db")) as other_program,
        ):
            until(events, "response.output_text.delta")
            other_program.execute("BEGIN IMMEDIATE")
            # This takes the writer's thread first, so the turn is still waiting for the file when it is given up.
            threading.Thread(target=server.http.post, args=[CONVERSATIONS]).start()
            time.sleep(2)
            play.release()
            *_, last = events
        assert last["type"] == "response.failed"
        wire.post(server.http, f"{CONVERSATIONS}/{conversation}/items", items=[user("Again.")])
        assert len(server.http.get(f"{CONVERSATIONS}/{conversation}/items").json()["data"]) == 1
