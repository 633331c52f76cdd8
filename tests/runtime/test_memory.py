"""Full collections are rare, so whatever a request leaves in a reference cycle stays for hours, prompt and all."""

import asyncio
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from runtime.engine.base import EngineRequest
from runtime.engine.embedded import EmbeddedEngine
from tests.support import garbage, servers, sockets, wire
from tests.support.harmony import call, final, think
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def uncollected(engine):
    with servers.started(*servers.attach_flags(engine), command=garbage.COMMAND) as server:
        server.wait_until_up()
        yield server


def answer(engine, server, mode):
    assert wire.ask(server.http, mode, engine.stage(think("Hm.") + final("Yes.")).marker).text == "Yes."


def forced_call(engine, server, mode):
    play = engine.stage(think("Hm.") + call("find", "{}"))
    assert wire.ask(server.http, mode, play.marker, tools=wire.tools(mode, "find"), tool_choice="required").calls


def disconnect(engine, server, mode):
    play = engine.stage(final("word " * 50), hold_after=9)
    with sockets.connect(server) as connection:
        connection.sendall(sockets.post_bytes(*wire.request_for(mode, play.marker)))
        eventually(lambda: play.requests)
    eventually(lambda: play.aborts)


def bad_field(engine, server, mode):
    wire.error_of(wire.send(server.http, mode, "Hi.", temperature="hot"))


def long_prompt(engine, server, mode):
    wire.error_of(wire.send(server.http, mode, "word " * 140_000))


def engine_refusal(engine, server, mode):
    wire.error_of(wire.send(server.http, mode, engine.stage(final("No."), refusal="not this one").marker))


def engine_failure(engine, server, mode):
    assert (
        b"the engine failed"
        in wire.send(server.http, mode, engine.stage(final("word " * 50), die_after=9).marker).content
    )


@pytest.mark.parametrize("mode", wire.MODES)
@pytest.mark.parametrize(
    "act", [answer, forced_call, disconnect, bad_field, long_prompt, engine_refusal, engine_failure]
)
def test_a_request_is_freed_as_it_ends(engine, uncollected, mode, act):
    garbage.collect(uncollected)
    act(engine, uncollected, mode)
    eventually(lambda: not uncollected.metric("descant_running_requests"))
    assert garbage.collect(uncollected) == {}


def test_the_embedded_engine_frees_an_aborted_request():
    class Receiver:
        pass

    async def submit_and_abort():
        engine, receiver = EmbeddedEngine(Mock(), stall_timeout=1), Receiver()
        engine._schedulers = SimpleNamespace(generate=lambda *_: asyncio.Event().wait())
        abort = engine.submit(EngineRequest([1], {}), receiver)
        await asyncio.sleep(0.01)
        abort()
        await asyncio.sleep(0.01)
        return weakref.ref(receiver), abort

    receiver, _abort_kept_by_its_choice = asyncio.run(submit_and_abort())
    assert receiver() is None
