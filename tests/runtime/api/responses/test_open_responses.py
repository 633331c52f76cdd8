"""Each situation that the Open Responses compliance suite tries, held to the specification's published types.

Those types predate steering, so its events are checked here by their fields. The one situation that gpt-oss doesn't
allow is an image, which tests/runtime/api/test_formats.py gives to models that take one.
"""

import openresponses_types.types as spec
import pytest

from tests.support import wire
from tests.support.event_types import OPEN_EVENTS
from tests.support.harmony import NEXT, call, final, think
from tests.support.responses import FIND, create, results, stream, texts, user
from tests.support.websocket import Socket
from tests.support.wire import RESPONSES

pytestmark = pytest.mark.slow

COMPACT = f"{RESPONSES}/compact"
ANSWER = think() + final("Yes.")


@pytest.fixture
def http(open_server):
    return open_server.http


@pytest.fixture
def socket(open_server):
    with Socket(open_server) as opened:
        yield opened


def assistant(text, **more):
    return {"type": "message", "role": "assistant", "content": text} | more


def completed(response):
    assert spec.ResponseResource.model_validate(response).status == "completed" and response["output"]
    return response


def checked(events):
    """Returns the response."""
    for event in events:
        if not event["type"].startswith("response.steer."):
            OPEN_EVENTS[event["type"]].model_validate(event)
    assert events[-1]["type"] == f"response.{events[-1]['response']['status']}"
    return events[-1]["response"]


def error_code(events):
    (event,) = events
    spec.WebSocketErrorEvent.model_validate(event)
    return event["error"]["code"]


@pytest.mark.parametrize(
    "earlier",
    [
        [],
        [{"type": "message", "role": "system", "content": "Speak in rhyme."}],
        [user("I live in Münster."), assistant("A fine town.")],
        [assistant("Let me count.", phase="commentary"), assistant("There are nine.", phase="final_answer")],
    ],
    ids=["a-question", "a-system-message", "several-turns", "phases"],
)
def test_a_history_is_read_and_answered(engine, http, earlier):
    play = engine.stage(ANSWER)
    completed(create(http, [*earlier, user(play.marker)], model="gpt-oss"))
    assert all(message["content"] in play.prompts[0] for message in earlier)


def test_output_messages_have_their_phase(engine, http):
    play = engine.stage(f"<|channel|>commentary<|message|>One moment.{NEXT}{ANSWER}")
    output = completed(create(http, play.marker))["output"]
    assert [item["phase"] for item in output if item["type"] == "message"] == ["commentary", "final_answer"]


def test_a_function_is_called(engine, http):
    response = completed(create(http, engine.stage(think() + call("find", "{}")).marker, tools=FIND))
    assert response["output"][-1]["type"] == "function_call"


def test_a_response_streams(engine, http):
    completed(checked(stream(http, engine.stage(ANSWER).marker)))


def test_a_socket_answers_one_create_after_another_with_nothing_between(engine, socket):
    for store in True, False, False:
        events = socket.stream(engine.stage(ANSWER).marker, store=store)
        assert events[0]["type"] == "response.created"
        completed(checked(events))


def test_an_unstored_response_is_continued_on_its_socket_and_on_no_other(engine, open_server, socket):
    play = engine.stage(ANSWER)
    first = checked(socket.stream(f"EARLIER {play.marker}"))
    with Socket(open_server) as other:
        assert error_code(other.stream("Go on.", previous_response_id=first["id"])) == "previous_response_not_found"
        completed(checked(other.stream("Start again.")))
    completed(checked(socket.stream("Go on.", previous_response_id=first["id"])))
    assert "EARLIER" in play.prompts[1]


def test_a_previous_response_that_never_was_is_not_found(socket):
    assert error_code(socket.stream("Go on.", previous_response_id="resp_never")) == "previous_response_not_found"


def test_a_result_for_no_call_fails_and_evicts_the_parent(socket):
    parent = checked(socket.stream("Hi."))["id"]
    stray = {"type": "function_call_output", "call_id": "call_never", "output": "RESULT"}
    assert error_code(socket.stream([stray], previous_response_id=parent)) == "invalid_request"
    assert error_code(socket.stream("Go on.", previous_response_id=parent)) == "previous_response_not_found"


@pytest.mark.parametrize("ending", [[], [user("Shorten this.")]], ids=["after-an-answer", "after-a-question"])
def test_a_compacted_window_starts_a_chain_on_a_socket(engine, http, socket, ending):
    summary, play = engine.stage(" GIST<|return|>"), engine.stage(ANSWER)
    history = [user(summary.marker), assistant("Noted."), *ending]
    compacted = wire.post(http, COMPACT, model="gpt-oss", input=history, prompt_cache_key="any").json()
    spec.CompactResource.model_validate(compacted)
    assert [item["type"] for item in compacted["output"]] == ["compaction"]
    completed(checked(socket.stream([*compacted["output"], user(play.marker)], tools=[])))
    assert "GIST" in play.prompts[0]


def test_a_compaction_needs_its_model(http):
    assert wire.error_of(http.post(COMPACT, json={"input": "Hi."}))["param"] == "model"


def test_a_compaction_in_a_stream_has_only_the_specifications_events(engine, http):
    items = [user(engine.stage(" GIST<|return|>").marker), {"type": "compaction_trigger"}]
    completed(checked(stream(http, items)))


def test_a_steer_gets_a_successor_with_the_same_settings(engine, socket):
    play, after = engine.stage(ANSWER, hold_after=0), engine.stage(final("Steered."))
    settings = {"instructions": "Obey.", "max_output_tokens": 500, "max_tool_calls": 2, "metadata": {"a": "b"}}
    socket.send("steer", previous_response_id=socket.begun(play.marker, **settings), input=after.marker)
    accepted = socket.receive()
    play.release()
    original, successor = checked(socket.until()), completed(checked(socket.until()))
    assert accepted["type"] == "response.steer.accepted"
    assert accepted["steer"]["previous_response_id"] == successor["previous_response_id"] == original["id"]
    assert original["incomplete_details"] == {"reason": "steered"} and texts(successor["output"]) == ["Steered."]
    for name in *settings, "model", "tools", "tool_choice", "text", "store":
        assert successor[name] == original[name]


def test_a_steer_waits_for_a_forced_calls_result_and_takes_that_creates_settings(engine, socket):
    play, after = engine.stage(think() + call("find", "{}"), hold_after=0), engine.stage(final("Steered."))
    original_id = socket.begun(play.marker, tools=FIND, tool_choice={"type": "function", "name": "find"})
    socket.send("steer", previous_response_id=original_id, input=after.marker)
    accepted = socket.receive()
    play.release()
    original, pending = completed(checked(socket.until())), socket.receive()
    assert (pending["type"], pending["steer"]) == ("response.steer.pending", accepted["steer"])
    assert [stub["call_id"] for stub in pending["required_input"]] == [original["output"][-1]["call_id"]]
    settings = {"instructions": "Use the result.", "tools": [], "tool_choice": "none"}
    successor = completed(checked(socket.stream(results(original), previous_response_id=original_id, **settings)))
    assert settings.items() <= successor.items() and texts(successor["output"]) == ["Steered."]


@pytest.mark.parametrize(
    ("fields", "code"),
    [({"previous_response_id": "resp_never"}, "response_not_found"), ({"model": "gpt-oss"}, "invalid_input")],
)
def test_a_steer_that_is_refused_comes_back(engine, socket, fields, code):
    steer = {"previous_response_id": socket.begun(engine.stage(ANSWER, hold_after=0).marker), "input": "Turn."} | fields
    socket.send("steer", **steer)
    failed = socket.receive()
    assert failed.keys() == {"type", "sequence_number", "steer", "error"} and failed["type"] == "response.steer.failed"
    assert failed["steer"] == {"previous_response_id": steer["previous_response_id"], "input": "Turn."}
    assert (failed["error"]["type"], failed["error"]["code"]) == ("invalid_request_error", code)
