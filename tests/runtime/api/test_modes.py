"""What holds alike on Chat and Responses, streaming or not."""

import pytest

from tests.support import wire
from tests.support.harmony import call, final, think
from tests.support.servers import eventually


@pytest.mark.parametrize("mode", wire.MODES)
def test_reasoning_and_a_call_come_back_as_written(engine, http, mode):
    play = engine.stage(think("查一下。") + call("find", '{"q": "Münster 🦆"}'))
    reply = wire.ask(http, mode, play.marker, tools=wire.tools(mode, "find"))
    assert (reply.reasoning, reply.text, reply.finish) == ("查一下。", "", "tool_calls")
    assert reply.calls == [("find", '{"q": "Münster 🦆"}')]


@pytest.mark.parametrize("mode", wire.MODES)
def test_a_stop_string_ends_the_answer_and_not_the_reasoning(engine, http, mode):
    script = think("Count to three now.") + final("one two three now four five")
    play = engine.stage(script, hold_after=len(engine.encode(script)) - 2)
    reply = wire.ask(http, mode, play.marker, stop=["three now"])
    assert (reply.reasoning, reply.text, reply.finish) == ("Count to three now.", "one two ", "stop")
    assert eventually(lambda: play.aborts) == 1


@pytest.mark.parametrize("mode", wire.MODES)
def test_a_stop_string_leaves_arguments_alone(engine, http, mode):
    play = engine.stage(call("find", '{"q":"a"}'))
    assert wire.ask(http, mode, play.marker, stop='"', tools=wire.tools(mode, "find")).calls == [("find", '{"q":"a"}')]


@pytest.mark.parametrize("mode", wire.MODES)
def test_the_engines_refusal_comes_before_the_stream_opens(engine, http, mode):
    error = wire.error_of(wire.send(http, mode, engine.stage("", refusal="It is too long.").marker))
    assert error["code"] == "engine_refused" and "It is too long." in error["message"]


@pytest.mark.parametrize("mode", wire.MODES)
def test_an_engine_failure_is_an_error_and_never_a_short_answer(engine, http, mode):
    response = wire.send(http, mode, engine.stage(final("word " * 50), die_after=20).marker)
    if not mode.endswith("stream"):
        assert wire.error_of(response, 502)["type"] == "server_error"
        return
    *earlier, last = wire.events(response)
    assert "the engine failed" in last.get("response", last)["error"]["message"]
    assert not any(choice["finish_reason"] for chunk in earlier for choice in chunk.get("choices", ()))


@pytest.mark.parametrize("mode", wire.MODES)
def test_a_prompt_past_the_context_is_refused_in_openais_words(http, mode):
    error = wire.error_of(wire.send(http, mode, " a" * 140_000))
    assert error["code"] == "context_length_exceeded" and "maximum context length is 131066" in error["message"]
