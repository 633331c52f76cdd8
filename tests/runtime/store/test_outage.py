"""PostgreSQL goes away, and comes back."""

import asyncio

import pytest

from runtime.store import database as store_database
from runtime.store.database import Database, StoreUnavailableError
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


async def test_a_database_that_stops_answering_times_out_and_is_used_again(postgres, monkeypatch):
    database = Database(postgres.new_database())
    await database.migrate()
    with monkeypatch.context() as patch, postgres.frozen():
        patch.setattr(store_database, "TIMEOUT_SECONDS", 0.3)
        for transaction in database.write, database.read:
            with pytest.raises(StoreUnavailableError):
                async with asyncio.timeout(30), transaction():
                    pass
    async with database.write() as connection:
        assert (await connection.exec_driver_sql("SELECT count(*) FROM responses")).scalar() == 0
    await database.close()


async def test_a_replica_that_hangs_in_a_transaction_loses_its_lock(postgres, monkeypatch):
    url = postgres.new_database()
    healthy, hung = Database(url), Database(url)
    await healthy.migrate()
    monkeypatch.setitem(store_database._POSTGRESQL_SETTINGS, "idle_in_transaction_session_timeout", 1000)
    deleted = None

    async def hang_while_the_other_deletes():
        nonlocal deleted
        async with hung.write(), healthy.write(exclusive=True) as connection:
            deleted = await connection.exec_driver_sql("DELETE FROM responses")

    with pytest.raises(StoreUnavailableError):
        await hang_while_the_other_deletes()
    assert deleted.rowcount == 0
    await asyncio.gather(healthy.close(), hung.close())
