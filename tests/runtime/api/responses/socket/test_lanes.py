"""Creates on a socket: continuing from memory, side by side, and refused."""

import json

import pytest

from tests.support import wire
from tests.support.harmony import call, final, think
from tests.support.responses import FIND, create, results, retrieve, stream, texts, user
from tests.support.servers import eventually
from tests.support.websocket import Socket, error_of
from tests.support.wire import RESPONSES

STEP = think("Look.") + call("find", '{ "q":  "é" }')
NOT_FOUND = 400, "previous_response_not_found"
TRIGGER = {"type": "compaction_trigger"}


def test_the_events_are_those_of_http(engine, http, socket):
    def outline(events):
        return [(event["type"], event["sequence_number"], event.get("delta"), list(event)) for event in events]

    marker = engine.stage(STEP).marker
    events = socket.stream(marker, tools=FIND, stream=True)
    assert outline(events) == outline(stream(http, marker, tools=FIND))
    assert wire.responses_stream(events).calls == [("find", '{ "q":  "é" }')]


@pytest.mark.parametrize("stores", [(False, False, False), (True, True, True), (False, True, False)])
def test_a_tool_loop_sends_only_its_new_items_and_extends_the_exact_prefix(engine, http, socket, stores):
    play = engine.stage(STEP, STEP, final("Found."))
    response, items = {"id": None}, play.marker
    for store in stores:
        response = socket.create(items, previous_response_id=response["id"], tools=FIND, store=store)
        assert http.get(f"{RESPONSES}/{response['id']}").status_code == (200 if store else 404)
        items = results(response)
    assert texts(response["output"]) == ["Found."]
    result = "<|start|>functions.find to=assistant<|channel|>commentary<|message|>RESULT<|end|><|start|>assistant"
    assert play.prompts[1:] == [prompt + STEP + result for prompt in play.prompts[:2]]


def test_stored_responses_pass_between_the_transports(engine, http, socket):
    play = engine.stage(final("Yes."))
    first = create(http, f"ONE {play.marker}")
    second = socket.create("TWO", previous_response_id=first["id"])
    third = socket.create("THREE", previous_response_id=second["id"], store=True)
    assert retrieve(http, third["id"]) == third
    create(http, "FOUR", previous_response_id=third["id"])
    assert all(word in play.prompts[-1] for word in ("ONE", "TWO", "THREE", "FOUR"))


def test_only_the_latest_of_a_lane_is_kept_and_only_on_its_connection(server, socket):
    first, second = socket.create("One."), socket.create("Two.")
    assert socket.refusal("Again.", previous_response_id=first["id"]) == NOT_FOUND
    with Socket(server) as other:
        assert other.refusal("Again.", previous_response_id=second["id"]) == NOT_FOUND
    assert socket.create("Again.", previous_response_id=second["id"])["status"] == "completed"


def test_a_continuation_that_fails_evicts_its_parent_but_a_fork_does_not(engine, socket):
    parent = socket.create("Hi.")["id"]
    assert socket.refusal("Hi.", previous_response_id=parent, stream_id="fork", temperature=9)[0] == 400
    dying = engine.stage(final("word " * 9), die_after=5).marker
    assert socket.create(dying, previous_response_id=parent)["status"] == "failed"
    assert socket.refusal("Hi.", previous_response_id=parent) == NOT_FOUND


def test_a_compaction_shortens_the_history_and_a_failed_one_leaves_it(engine, socket):
    parent = socket.create([user("OLD"), {"role": "assistant", "content": "Yes."}, user("Hi.")])["id"]
    empty, summary, after = engine.stage(" <|return|>"), engine.stage(" GIST<|return|>"), engine.stage(final("Yes."))
    said = [{"role": "assistant", "content": play.marker} for play in (empty, summary)]
    assert socket.create([said[0], TRIGGER], previous_response_id=parent)["status"] == "failed"
    compacted = socket.create([said[1], TRIGGER], previous_response_id=parent)
    socket.create(after.marker, previous_response_id=compacted["id"])
    assert "OLD" in summary.prompts[0] and "OLD" not in after.prompts[0] and "GIST" in after.prompts[0]


def test_a_lane_runs_in_order_while_other_lanes_go_on(engine, socket):
    root = socket.create("ROOT")["id"]
    held, queued, forked = engine.stage(final("1"), hold_after=0), engine.stage(final("2")), engine.stage(final("3"))
    socket.begun(held.marker, stream_id="a")
    socket.start(queued.marker, stream_id="a")
    fork = socket.stream(forked.marker, stream_id="b.2", previous_response_id=root)
    assert {event["stream_id"] for event in fork} == {"b.2"} and wire.responses_stream(fork).text == "3"
    assert "ROOT" in forked.prompts[0] and not queued.requests
    held.release()
    ends = [socket.until()[-1] for _ in range(2)]
    assert [(end["stream_id"], texts(end["response"]["output"])) for end in ends] == [("a", ["1"]), ("a", ["2"])]


def test_a_connection_has_32_lanes_and_runs_16_at_once(engine, socket):
    play = engine.stage(final("Yes."), hold_after=0, step=10)
    for number in range(32):
        socket.start(play.marker, stream_id=f"lane{number}")
    eventually(lambda: len(play.requests) == 16)
    refusal = socket.stream("Hi.", stream_id="one-more")[-1]
    assert (error_of(refusal), refusal["stream_id"]) == ((400, "websocket_stream_limit_reached"), "one-more")
    assert len(play.requests) == 16
    play.release()
    assert [socket.until()[-1]["type"] for _ in range(32)] == ["response.completed"] * 32


def test_the_creates_that_wait_are_bounded(engine, socket):
    socket.begun(engine.stage(final("Yes."), hold_after=0).marker)
    for _ in range(256):
        socket.start("Hi.")
    assert socket.refusal("Hi.") == (429, "rate_limit_exceeded")


def test_a_bad_message_gets_an_error_and_the_socket_goes_on(socket):
    create_with = {"type": "response.create", "input": "Hi."}
    for message, expected in [
        ("{", (400, "invalid_json")),
        ("[]", (400, "invalid_json")),
        (b"\xff", (400, "invalid_json")),
        ({"type": ["response.create"]}, (400, "invalid_request")),
        (create_with | {"input": 5}, (400, "invalid_request")),
        (create_with | {"previous_response_id": {}}, (400, "invalid_request")),
        (create_with | {"model": "another"}, (404, "model_not_found")),
        (create_with | {"background": True}, (400, "unsupported_parameter")),
        *((create_with | {"stream_id": name}, (400, "invalid_stream_id")) for name in ("", "a b", "a" * 257, 5)),
    ]:
        socket.connection.send(json.dumps(message) if isinstance(message, dict) else message)
        assert error_of(socket.receive()) == expected, message
    socket.connection.send(['{"type": "response.create",', ' "input": "In two fragments."}'])
    assert socket.until()[-1]["type"] == "response.completed"
