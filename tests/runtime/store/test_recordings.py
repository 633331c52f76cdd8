"""The recorder and its store, with no server."""

import asyncio
import random
import time
import tracemalloc
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from parsers.tokens.vocabulary import token_ids
from runtime.generation import recorder as recorder_module
from runtime.generation.caller import Caller
from runtime.generation.recorder import Recorder, with_tokens
from runtime.generation.step_report import StepReport
from runtime.sessions.lineage import Lineage, Strand
from runtime.sessions.prefixes import PromptChecksums
from runtime.store.database import StoreUnavailableError
from runtime.store.recordings import RecordingStore
from runtime.store.schema import recorded_chains, recorded_steps
from runtime.telemetry.metrics import Metrics
from runtime.tenants.tenant import Tenant

OTHER_VOCABULARY = SimpleNamespace(fingerprint="other")


class Session:
    def __init__(self, recorder, name, owner="a"):
        self.recorder, self.caller, self.strand = recorder, Caller(Tenant(owner, owner)), Strand(name)
        self.rng, self.tokens, self.prompts, self.last = random.Random(name), [], [], None

    def step(self, new_tokens=100):
        self.tokens += [self.rng.randrange(200_000) for _ in range(new_tokens)]
        step = Lineage().extend(self.strand, PromptChecksums(token_ids(self.tokens), ""))
        report = StepReport(self.caller, step, self.last, "chat")
        report.end("stop", None)
        self.recorder.add(report, SimpleNamespace(fingerprint="first"))
        self.last = self.caller.last_step = step
        self.prompts.append(list(self.tokens))


@pytest.fixture
def store(database):
    return RecordingStore(database, 3600, 1 << 30)


@pytest.fixture
def metrics():
    return Metrics()


@pytest.fixture
def recorder(store, metrics):
    return Recorder(store, metrics)


async def names(store, owner=None):
    return [session["session"] for session in await store.list_sessions(owner, None, None, 1000)]


async def prompts_of(store, name, chosen=slice(None)):
    (session,) = await store.list_sessions(None, name, None, 2)
    _, steps = await store.list_steps(None, session["id"], None, 1000)
    stored = [await store.get_step(None, session["id"], step["id"]) for step in steps[chosen]]
    return [with_tokens(step, OTHER_VOCABULARY)["prompt"]["ids"] for step in stored]


async def total(store, column):
    return await store.database.run(lambda connection: connection.scalar(sa.select(column)), "read")


async def test_a_step_takes_the_room_of_what_is_new_though_its_start_changes(store, recorder):
    session = Session(recorder, "long")
    session.step(100_000)
    for number in range(30):
        session.tokens[40:45] = [number] * (number % 7)
        session.step(1000)
    await recorder.write_waiting()
    assert await total(store, sa.func.sum(recorded_chains.c.bytes)) < 4 * len(session.tokens)
    assert await prompts_of(store, "long", slice(None, None, 15)) == session.prompts[::15]


async def test_a_long_session_has_several_chains_and_goes_on_after_a_deletion(store, recorder, monkeypatch):
    monkeypatch.setattr(recorder_module, "_LONGEST_CHAIN", 4)
    session = Session(recorder, "long")
    for number in range(10):
        session.step()
        if number % 3 == 0:
            await recorder.write_waiting()
    assert await prompts_of(store, "long") == session.prompts
    assert await total(store, sa.func.count(recorded_chains.c.id)) == 3

    (listed,) = await store.list_sessions("a", None, None, 2)
    await store.delete_session("a", listed["id"])
    session.step()
    await recorder.write_waiting()
    assert await prompts_of(store, "long") == session.prompts[-1:]
    assert await total(store, sa.func.count(recorded_steps.c.id)) == 1


async def test_steps_that_are_lost_are_counted_and_later_ones_still_open(store, recorder, metrics, monkeypatch):
    async def fail(_):
        raise StoreUnavailableError

    session = Session(recorder, "gap")
    session.step()
    await recorder.write_waiting()
    with monkeypatch.context() as outage:
        outage.setattr(store, "add", fail)
        session.step()
        with pytest.raises(StoreUnavailableError):
            await recorder.write_waiting()
    session.step()
    with monkeypatch.context() as backlog:
        backlog.setattr(recorder_module, "_MOST_WAITING_TOKENS", 1500)
        session.step()
    session.step()
    await recorder.write_waiting()
    assert (await prompts_of(store, "gap"), metrics.unrecorded_steps) == (session.prompts[::2], 2)


async def test_a_flood_that_fills_the_queue_costs_another_tenant_no_step(store, recorder, metrics, monkeypatch):
    monkeypatch.setattr(recorder_module, "_MOST_WAITING_TOKENS", 6000)
    for number in range(20):
        Session(recorder, f"flood-{number}").step()
    Session(recorder, "quiet", "b").step()
    await recorder.write_waiting()
    assert (await names(store, "b"), metrics.unrecorded_steps) == (["quiet"], 10)


async def test_past_the_size_the_tenant_that_has_most_loses_its_oldest(store, recorder):
    store.most_bytes = 100_000
    Session(recorder, "quiet", "b").step(2000)
    for number in range(40):
        Session(recorder, f"flood-{number:02}").step(2000)
        await recorder.write_waiting()
    kept = await names(store, "a")
    assert await names(store, "b") == ["quiet"]
    assert kept == [f"flood-{39 - number:02}" for number in range(len(kept))]
    assert 90_000 < await total(store, sa.func.sum(recorded_chains.c.bytes)) <= 100_000


async def test_an_old_session_is_hidden_and_then_erased(store, recorder, monkeypatch):
    Session(recorder, "old").step()
    await recorder.write_waiting()
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    Session(recorder, "new").step()
    await recorder.write_waiting()
    assert await names(store) == ["new"]
    await store.purge()
    assert await total(store, sa.func.count(recorded_steps.c.id)) == 1


async def test_pages_leave_nothing_out(store, recorder):
    for number in range(5):
        session = Session(recorder, f"s{number}")
        for _ in range(5):
            session.step()
    await recorder.write_waiting()
    sessions = await store.list_sessions("a", None, None, 5)
    assert await store.list_sessions("a", None, sessions[1]["id"], 2) == sessions[2:4]
    _, steps = await store.list_steps("a", sessions[0]["id"], None, 5)
    assert (await store.list_steps("a", sessions[0]["id"], steps[1]["id"], 2))[1] == steps[2:4]


async def test_a_session_that_goes_on_loses_its_old_steps(store, recorder, monkeypatch):
    session, start = Session(recorder, "slow"), time.time()
    for half_hours in range(4):
        monkeypatch.setattr(time, "time", lambda seconds=half_hours * 1801: start + seconds)
        session.step()
        await recorder.write_waiting()
    await store.purge()
    assert await prompts_of(store, "slow") == session.prompts[2:]


async def test_reading_a_step_loads_a_bounded_part_of_its_session(store, recorder, monkeypatch):
    monkeypatch.setattr(recorder_module, "_MOST_CHAIN_BYTES", 20_000)
    session = Session(recorder, "unrelated")
    for number in range(20):
        session.tokens.clear()
        session.step(2000)
        if number % 10 == 9:
            await recorder.write_waiting()
    assert await prompts_of(store, "unrelated") == session.prompts
    assert await total(store, sa.func.max(recorded_chains.c.bytes)) < 32_000


async def test_lists_leave_connections_for_other_reads(store, monkeypatch):
    run, running, counts = store.database.run, [], []

    async def counted(work, access):
        running.append(work)
        counts.append(len(running))
        try:
            return await run(work, access)
        finally:
            running.remove(work)

    monkeypatch.setattr(store.database, "run", counted)
    await asyncio.gather(*(names(store) for _ in range(4)))
    assert counts == [1] * 4


async def test_a_session_of_many_chains_is_deleted_in_short_transactions(store, recorder, monkeypatch):
    for _ in range(70):
        Session(recorder, "many").step(1)
    await recorder.write_waiting()
    (session,) = await store.list_sessions("a", None, None, 2)
    run, accesses = store.database.run, []
    monkeypatch.setattr(store.database, "run", lambda work, access: accesses.append(access) or run(work, access))
    await store.delete_session("a", session["id"])
    assert (accesses.count("exclusive"), await names(store)) == (3, [])


def test_short_prompts_stay_within_the_memory_for_prompts(monkeypatch):
    monkeypatch.setattr("runtime.sessions.lineage._PROMPTS_BYTES", 1 << 20)
    lineage = Lineage()
    tracemalloc.start()
    for _ in range(3000):
        lineage.follow("a", None, [], PromptChecksums(token_ids(range(20)), ""), None)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 1 << 20
