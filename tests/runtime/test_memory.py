"""Full collections are rare, so whatever a request leaves in a reference cycle stays for hours, prompt and all."""

import asyncio
import contextlib
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from parsers.tokens.vocabulary import token_ids
from runtime.engine.base import EngineRequest
from runtime.engine.embedded import EmbeddedEngine
from runtime.engine.parameters import SamplingParameters
from runtime.engine.remote import RemoteEngine
from runtime.generation.choices.choice import Choice, ChoiceOptions
from runtime.generation.choices.output import Listener
from tests.support import garbage, messages, servers, sockets, wire
from tests.support.harmony import call, final, think
from tests.support.responses import FIND, results, user
from tests.support.servers import eventually
from tests.support.websocket import Socket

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


@pytest.mark.parametrize("stream", [False, True])
def test_messages_requests_are_freed_as_they_end(engine, uncollected, stream):
    garbage.collect(uncollected)
    script = think() + call("find", '{"q": "' + "word " * 20 + '"}')
    for tool in messages.FIND, messages.FIND | {"eager_input_streaming": True}:
        fields = {"tools": [tool], "stream": stream}
        message = messages.create(uncollected.http, engine.stage(script).marker, **fields)
        messages.create(uncollected.http, [messages.user("Hi."), *messages.answered(message)], **fields)
        for trouble in {"refusal": "not this one"}, {"die_after": 25}:
            assert (
                "the engine" in messages.send(uncollected.http, engine.stage(script, **trouble).marker, **fields).text
            )
    messages.error_of(messages.send(uncollected.http, [messages.user({"type": "hologram"})], stream=stream))
    play = engine.stage(script, hold_after=25)
    with sockets.connect(uncollected) as connection:
        connection.sendall(sockets.post_bytes(messages.PATH, messages.body_for(play.marker, **fields)))
        eventually(lambda: play.requests)
    eventually(lambda: play.aborts and not uncollected.metric("descant_running_requests"))
    assert garbage.collect(uncollected) == {}


def test_a_socket_and_its_responses_are_freed_as_they_end(engine, uncollected):
    """Through a tool loop, a compaction, each kind of refusal, a steer, an interrupt and a disconnect."""
    garbage.collect(uncollected)
    with Socket(uncollected) as socket:
        called = socket.create(engine.stage(call("find", "{}")).marker, tools=FIND)
        summarised = results(called, engine.stage(" Gist.<|return|>").marker)
        socket.create([*summarised, {"type": "compaction_trigger"}], previous_response_id=called["id"])
        socket.create([user(engine.stage(" <|return|>").marker), {"type": "compaction_trigger"}])
        for fields in {"temperature": "hot"}, {"stream_id": ""}, {"previous_response_id": "none"}:
            socket.refusal("Hi.", **fields)
        socket.refusal("word " * 140_000)
        play = engine.stage(think("Hm.") + final("Yes."), hold_after=0)
        endless = engine.stage(final("word " * 50), hold_after=9)
        steered = socket.begun(play.marker)
        socket.send("steer", previous_response_id=steered, input=[])
        socket.send("steer", previous_response_id=steered, input=endless.marker)
        socket.until("response.steer.accepted")
        play.release()
        socket.until()
        socket.send("interrupt", response_id=socket.until("response.output_text.delta")[0]["response"]["id"])
        socket.until()
        socket.begun(endless.marker)
    eventually(lambda: not uncollected.metric("descant_open_websockets"))
    assert garbage.collect(uncollected) == {}


async def embedded_engine():
    engine = EmbeddedEngine(Mock(), stall_timeout=1, grammar_backend="llguidance")
    engine._schedulers = SimpleNamespace(generate=lambda *_: asyncio.Event().wait())
    return engine


async def router_that_takes_no_aborts():
    @contextlib.asynccontextmanager
    async def post(path, **_):
        if path == "generate":
            await asyncio.Event().wait()
        yield SimpleNamespace(ok=False)

    engine = RemoteEngine("http://127.0.0.1", None, 100)
    await engine.close()
    engine._session = SimpleNamespace(post=post)
    return engine


@pytest.mark.parametrize("new_engine", [embedded_engine, router_that_takes_no_aborts])
def test_a_choice_whose_task_is_cancelled_is_freed(new_engine):
    async def submit_and_abort():
        engine, choice = await new_engine(), Choice(0, Mock(), Listener(), ChoiceOptions(Mock()), Mock())
        abort = engine.submit(EngineRequest(token_ids([1]), SamplingParameters()), choice)
        await asyncio.sleep(0.01)
        abort()
        choice.break_off()
        await asyncio.sleep(0.01)
        return weakref.ref(choice)

    receiver = asyncio.run(submit_and_abort())
    assert receiver() is None
