"""Grammars as a client meets them, on an attached engine."""

import json

import pytest

from tests.support import cohere, servers, wire
from tests.support.constraints import STRING, closed_object
from tests.support.harmful_grammars import HARMFUL, SLOW_SCHEMA, answer_in
from tests.support.harmony import call, final
from tests.support.scripted_engine import ScriptedEngine

HI = [{"role": "user", "content": "Hi."}]
ANY_OBJECT = {"response_format": {"type": "json_object"}, "text": {"format": {"type": "json_object"}}}


@pytest.mark.slow
@pytest.mark.parametrize("name", HARMFUL)
def test_a_harmful_grammar_leaves_the_server_as_it_was(server, name):
    before = server.process.memory_info().rss
    assert wire.send(server.http, "responses", "Hi.", **HARMFUL[name]).status_code in (200, 400)
    assert wire.ask(server.http, "responses", "Hi.").text
    assert server.process.memory_info().rss - before < 100 << 20


@pytest.fixture
def impatient():
    with ScriptedEngine(cohere.model_folder("command3")) as engine:  # noqa: SIM117
        with servers.attached(engine, limits={"MAX_GRAMMAR_SECONDS": 0.05}) as server:
            yield server


@pytest.mark.slow
def test_a_schema_that_overruns_its_worker_is_refused_on_every_api(impatient):
    http, schema = impatient.http, closed_object(text=SLOW_SCHEMA)
    tool = {"name": "f", "strict": True}
    requests = {
        wire.CHAT: {"messages": HI, "tools": [{"type": "function", "function": tool | {"parameters": schema}}]},
        wire.RESPONSES: {"input": "Hi.", **answer_in(schema)},
        "/v1/messages": {
            "model": "gpt-oss",
            "max_tokens": 9,
            "messages": HI,
            "tools": [tool | {"input_schema": schema}],
        },
        "/v1/completions": {"prompt": "Hi.", "json_schema": json.dumps(schema)},
    }
    for path, body in requests.items():
        response = http.post(path, json=body)
        assert response.status_code == 400 and "takes over 0.05 s" in response.json()["error"]["message"]
    wire.post(http, wire.RESPONSES, input="Hi.", tools=wire.tools("responses", "f", parameters=schema))


@pytest.mark.parametrize("step", [1, 3, 50])
def test_a_matcher_that_gives_up_is_no_stop(engine, http, step):
    script = final('{"city": "Bonn"}')
    reply = wire.ask(http, "chat", engine.stage(script, step=step).marker, **ANY_OBJECT)
    assert (reply.text, reply.finish) == ('{"city": "Bonn"}', "stop")
    assert reply.raw["usage"]["completion_tokens"] == len(engine.encode(script))
    marker = engine.stage(script, step=step, gives_up_after=6).marker
    assert "could not be followed" in wire.error_of(wire.send(http, "chat", marker, **ANY_OBJECT))["message"]
    marker = engine.stage('{"city": "Bonn"}<|return|>', step=step, gives_up_after=2).marker
    refusal = http.post("/v1/completions", json={"prompt": marker, "json_schema": "{}"})
    assert "could not be followed" in wire.error_of(refusal)["message"]


@pytest.mark.parametrize("step", [1, 50])
def test_at_the_limit_a_stop_a_cut_and_giving_up_are_still_told_apart(engine, http, step):
    script = final('{"city": "Bonn"}')
    length = len(engine.encode(script))
    for limit, finish in (length, "stop"), (length - 1, "length"):
        reply = wire.ask(http, "chat", engine.stage(script, step=step).marker, max_tokens=limit, **ANY_OBJECT)
        assert (reply.finish, reply.raw["usage"]["completion_tokens"]) == (finish, limit)
    marker = engine.stage(script, step=step, gives_up_after=6).marker
    assert (
        "could not be followed" in wire.error_of(wire.send(http, "chat", marker, max_tokens=7, **ANY_OBJECT))["message"]
    )


@pytest.mark.slow
def test_an_engine_that_a_grammar_could_end_is_refused_at_the_start():
    with ScriptedEngine(cohere.model_folder("command3"), reasoning_parser="cohere_command4") as engine:  # noqa: SIM117
        with servers.started(*servers.attach_flags(engine)) as server:
            assert server.process.wait(60) == 1
            assert "Start it without --reasoning-parser" in server.log()


def test_a_clients_own_stop_token_still_ends_a_reply_under_a_grammar(engine, http):
    play = engine.stage(final('{"a": 1, "b": 2}'))
    reply = wire.ask(http, "chat", play.marker, stop_token_ids=engine.encode(","), **ANY_OBJECT)
    assert (reply.text, reply.finish) == ('{"a": 1', "stop")


def test_only_responses_enforces_a_function_without_strict(engine, http):
    def grammar(mode, **spec):
        play = engine.stage(call("find", '{"q":"a"}'))
        assert wire.ask(http, mode, play.marker, tools=wire.tools(mode, "find", **spec)).calls
        return play.requests[0]["sampling_params"].get("ebnf")

    assert grammar("responses") == grammar("responses", strict=True) is not None
    assert grammar("responses", strict=False) is grammar("chat") is None


def test_a_reply_goes_on_freely_when_the_matcher_gives_up_on_such_a_function(engine, http):
    script = engine.encode(call("find", '{"q":"Bonn"}'))
    begun, rest = script[:-3], script[-3:]
    play = engine.stage(begun, rest, turn_mark='{"q"', gives_up_after=len(begun))
    reply = wire.ask(http, "responses-stream", play.marker, tools=wire.tools("responses", "find"), max_output_tokens=90)
    assert reply.calls == [("find", '{"q":"Bonn"}')]
    first, second = play.requests
    assert second["input_ids"] == first["input_ids"] + begun
    assert second["sampling_params"]["max_new_tokens"] == 90 - len(begun)


def test_and_it_is_sent_again_when_the_engine_refuses_its_grammar(engine, http):
    play = engine.stage(final("Hello."), refusal="Failed to compile ebnf grammar")
    wire.error_of(wire.send(http, "responses", play.marker, tools=wire.tools("responses", "find")))
    assert ["ebnf" in request["sampling_params"] for request in play.requests] == [True, False]


@pytest.mark.slow
def test_xgrammar_is_loaded_at_start_up_and_refuses_what_it_cannot_hold():
    schema = closed_object(note={**STRING, "maxLength": 5000})
    with ScriptedEngine(cohere.model_folder("command3"), grammar_backend="xgrammar") as engine:  # noqa: SIM117
        with servers.attached(engine) as server:
            libraries = " ".join(each.path for child in server.process.children() for each in child.memory_maps())
            assert "xgrammar" in libraries and "libtorch" not in libraries
            error = wire.error_of(wire.send(server.http, "responses", "Hi.", **answer_in(schema)))
            assert error["param"] == "text.format.schema" and "--grammar-backend llguidance" in error["message"]
            play = engine.stage("<|START_RESPONSE|>Hi.<|END_RESPONSE|><|END_OF_TURN_TOKEN|>")
            tools = wire.tools("responses", "long", parameters=schema) + wire.tools("responses", "find")
            assert wire.ask(server.http, "responses", play.marker, tools=tools).text == "Hi."
            grammar = play.requests[0]["sampling_params"]["ebnf"]
            assert r'"\"q\""' in grammar and "note" not in grammar
