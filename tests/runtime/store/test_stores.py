"""The stores on their own, on both databases."""

import asyncio
import json
import secrets
import time

import pytest
import sqlalchemy as sa

from runtime.allowance import Allowance
from runtime.errors import ApiError
from runtime.limits import MAX_MESSAGES
from runtime.store import conversations as conversation_store
from runtime.store import history as stored_history
from runtime.store import responses as response_store
from runtime.store import schema
from runtime.store.conversations import ConversationStore
from runtime.store.entries import Entry
from runtime.store.event_batches import pack
from runtime.store.history import Snapshot, StoredHistory
from runtime.store.responses import ConversationTurn, ResponseStore

DAY = 86400


@pytest.fixture
def store(database):
    return ResponseStore(database, 30 * DAY)


@pytest.fixture
def conversations(database):
    return ConversationStore(database, 30 * DAY)


def said(*texts):
    return [Entry({"type": "message", "id": None, "content": text}) for text in texts]


def contents(entries):
    return [entry.item["content"] for entry in entries]


async def history_of(store, response_id):
    return (await store.history(await store.find("owner", response_id))).unpack()


async def body_of(store, response_id):
    return json.loads(await store.body(await store.find("owner", response_id)))


async def items_in(conversations, conversation_id):
    return (await conversations.history("owner", conversation_id)).unpack()


async def begin(store, *texts, after=None, **fields):
    """`after` is a response's id, or a history that has been read."""
    body = {"id": f"resp_{secrets.token_hex(8)}", "status": "in_progress"} | fields
    earlier = await history_of(store, after) if isinstance(after, str) else after or StoredHistory("owner")
    return body, await store.begin(body, earlier.extended(said(*texts)))


async def turn(store, *texts, after=None):
    """The last text is the answer."""
    body, history = await begin(store, *texts[:-1], after=after)
    await store.end(body | {"status": "completed"}, history.extended(said(texts[-1])), None, None)
    return body["id"]


async def transcript(store, response_id):
    return contents((await history_of(store, response_id)).entries)


async def conversation_of(conversations, *texts):
    """`conv_1`, whose items are named `msg_` and their text."""
    entries = [entry.with_id(text) for entry, text in zip(said(*texts), texts, strict=True)]
    await conversations.create("owner", {"id": "conv_1"}, entries)
    return await items_in(conversations, "conv_1")


async def count(database, table):
    return await database.run(lambda own: own.scalar(sa.select(sa.func.count()).select_from(table)), "read")


async def update(database, table, row_id, **values):
    await database.run(lambda own: own.execute(sa.update(table).filter_by(id=row_id).values(**values)), "write")


async def test_any_text_comes_back_as_it_went_in(store):
    text = "NUL \0, emoji 🦆, quote ' and 100%"
    assert await transcript(store, await turn(store, text, text)) == [text, text]


async def test_deleting_an_early_response_leaves_later_histories_whole(store, database):
    first = await turn(store, "q1", "a1")
    left, right = await turn(store, "q2", "a2", after=first), await turn(store, "q3", "a3", after=first)
    await store.delete("owner", first)
    assert await transcript(store, left) == ["q1", "a1", "q2", "a2"]
    await store.delete("owner", left)
    assert await transcript(store, right) == ["q1", "a1", "q3", "a3"]
    assert await count(database, schema.history) == 4
    await store.delete("owner", right)
    assert await count(database, schema.history) == 0


async def test_deleting_a_late_response_leaves_the_earlier_one_whole(store, database):
    first = await turn(store, "q1", "a1")
    await store.delete("owner", await turn(store, "q2", "a2", after=first))
    assert await transcript(store, first) == ["q1", "a1"]
    assert await count(database, schema.history) == 2


async def test_a_history_deleted_while_it_is_being_continued_is_stored_again(store):
    first = await turn(store, "q1", "a1")
    history = (await history_of(store, first)).extended(said("q2"))
    await store.delete("owner", first)
    await store.begin({"id": "resp_next"}, history)
    assert await transcript(store, "resp_next") == ["q1", "a1", "q2"]


async def test_an_expired_response_is_gone_and_later_histories_stay_whole(store, database):
    first = await turn(store, "q1", "a1")
    branches = [await turn(store, "q2", answer, after=first) for answer in ("a2", "b2", "c2")]
    for response_id in first, *branches[1:]:
        await update(database, schema.responses, response_id, created_at=time.time() - 31 * DAY)
    with pytest.raises(ApiError, match="no response"):
        await store.find("owner", first)
    await store.purge()
    assert await transcript(store, branches[0]) == ["q1", "a1", "q2", "a2"]
    assert (await count(database, schema.responses), await count(database, schema.history)) == (1, 4)


@pytest.mark.slow
async def test_the_longest_history_is_stored_read_and_deleted(store, database):
    for _ in range(8):  # PostgreSQL settles on its plans now, while the tables are tiny.
        await store.delete("owner", await turn(store, "q2", "a2", after=await turn(store, "q1", "a1")))
    texts = [str(number) for number in range(MAX_MESSAGES)]
    response_id = await turn(store, *texts)
    assert await transcript(store, response_id) == texts
    await store.delete("owner", response_id)
    assert await count(database, schema.history) == 2


async def test_turns_and_deletions_at_once_on_one_history_lose_nothing(store):
    async def extend_and_delete(number):
        first = await turn(store, "q1", "a1")
        second = await turn(store, "q2", f"a{number}", after=first)
        await store.delete("owner", first)
        seen = await transcript(store, second)
        await store.delete("owner", second)
        return seen

    seen = await asyncio.gather(*map(extend_and_delete, range(12)))
    assert seen == [["q1", "a1", "q2", f"a{number}"] for number in range(12)]


async def test_a_repeated_commit_adds_its_turn_once(store, conversations):
    await conversations.create("owner", {"id": "conv_1"}, [])
    body, history = await begin(store, "q", conversation={"id": "conv_1"})
    commit = body | {"status": "completed"}, history, None, ConversationTurn(Snapshot("conv_1", 1), history.entries)
    await asyncio.gather(*(store.end(*commit) for _ in range(4)))
    assert contents((await items_in(conversations, "conv_1")).entries) == ["q"]


async def test_a_response_deleted_while_running_stays_deleted(store, database):
    body, history = await begin(store, "q")
    await store.delete("owner", body["id"])
    await store.end(body | {"status": "completed"}, history, pack(0, [("event", b"{}")]), None)
    assert [await count(database, table) for table in (schema.responses, schema.history)] == [0, 0]


async def test_a_lapsed_lease_fails_the_response_for_good(store, database, monkeypatch):
    monkeypatch.setattr(response_store, "_GRACE_SECONDS", 0)
    body, history = await begin(store, "q")
    await update(database, schema.responses, body["id"], runner="elsewhere/1", lease_until=time.time() - 1)
    failed = await body_of(store, body["id"])
    assert (failed["status"], failed["error"]["code"]) == ("failed", "server_error")
    assert (await store.replica_requests([body["id"]]))[body["id"]].cancel
    assert await store.end(body | {"status": "completed"}, history, None, None) == failed
    assert (await body_of(store, body["id"])) == failed


async def test_a_runner_may_renew_a_lease_that_lapsed_in_an_outage(store, database, monkeypatch):
    body, _ = await begin(store, "q")
    await update(database, schema.responses, body["id"], runner="elsewhere/1", lease_until=time.time() - 1)
    monkeypatch.setattr(response_store, "sleep", lambda _: store.renew_leases([body["id"]]))
    assert (await body_of(store, body["id"]))["status"] == "in_progress"


async def test_events_are_read_from_any_point_across_batches(store):
    body, history = await begin(store, "q")
    frames = [("event", b"%d" % number) for number in range(7)]
    await store.add_events(body["id"], pack(0, frames[:2]))
    await store.add_events(body["id"], pack(2, frames[2:3]))
    await store.add_events(body["id"], pack(2, frames[2:5]))  # As after a commit that was never confirmed.
    await store.end(body | {"status": "completed"}, history, pack(5, frames[5:]), None)
    assert [await store.events(body["id"], start) for start in range(9)] == [frames[start:] for start in range(9)]


async def test_a_conversation_expires_only_when_it_has_long_gone_unchanged(store, conversations, database):
    for name in "idle", "busy":
        await conversations.create("owner", {"id": name}, [said(name)[0].with_id(name)])
        await update(database, schema.conversations, name, used_at=time.time() - 29 * DAY)
    await conversations.add("owner", "busy", [said("more")[0].with_id("more")])
    weekly = ConversationStore(database, 7 * DAY)
    with pytest.raises(ApiError, match="no conversation"):
        await weekly.get("owner", "idle")
    await weekly.purge()
    assert contents((await items_in(weekly, "busy")).entries) == ["busy", "more"]
    assert list(await store.items("owner", ["msg_idle", "msg_busy"], Allowance("", 1000, 1000))) == ["msg_busy"]


async def test_a_response_keeps_the_items_that_it_read_until_it_is_deleted(store, conversations, database):
    first = await turn(store, "q1", "a1", after=await conversation_of(conversations, "old", "new"))
    await conversations.delete_item("owner", "conv_1", "msg_old")
    second = await turn(store, "q2", "a2", after=await items_in(conversations, "conv_1"))
    third = await turn(store, "q3", "a3", after=second)
    await conversations.delete("owner", "conv_1")
    with pytest.raises(ApiError, match="no conversation"):
        await conversations.get("owner", "conv_1")
    assert await transcript(store, first) == ["old", "new", "q1", "a1"]

    await store.delete("owner", first)
    await store.delete("owner", second)
    assert await transcript(store, third) == ["new", "q2", "a2", "q3", "a3"]
    assert await count(database, schema.conversation_items) == 1

    await store.delete("owner", third)
    assert not any([await count(database, table) for table in schema.metadata.sorted_tables])


async def test_an_item_that_no_response_read_is_erased_at_once(store, conversations, database):
    await turn(store, "q", "a", after=await conversation_of(conversations, "read"))
    await conversations.add("owner", "conv_1", [said("unread")[0].with_id("unread")])
    await conversations.delete_item("owner", "conv_1", "msg_unread")
    assert await count(database, schema.conversation_items) == 1


async def test_an_item_deleted_just_after_it_was_read_stays_in_the_response(store, conversations):
    read = await conversation_of(conversations, "old", "new")
    await conversations.delete_item("owner", "conv_1", "msg_old")
    assert await transcript(store, await turn(store, "q", "a", after=read)) == ["old", "new", "q", "a"]


async def test_an_expired_conversation_leaves_its_responses_whole(store, conversations, database):
    response_id = await turn(store, "q", "a", after=await conversation_of(conversations, "old"))
    await update(database, schema.conversations, "conv_1", used_at=time.time() - 31 * DAY)
    await conversations.purge()
    assert await transcript(store, response_id) == ["old", "q", "a"]


async def test_a_history_past_the_limit_is_refused_and_not_read_to_its_end(store, conversations, monkeypatch):
    texts = [letter * 100 for letter in "abcdefghij"]
    await conversation_of(conversations, *texts)
    response = await store.find("owner", await turn(store, *texts))
    for module in response_store, conversation_store, stored_history:
        monkeypatch.setattr(module, "MAX_HISTORY_BYTES", 500)
    for packed in await store.history(response), await conversations.history("owner", "conv_1"):
        assert 500 < packed.size < 800
        with pytest.raises(ApiError, match="the stored history is larger than"):
            packed.unpack()
