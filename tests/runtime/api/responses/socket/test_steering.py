"""Steers and interrupts."""

import pytest

from tests.support import wire
from tests.support.harmony import NEXT, call, final, think
from tests.support.responses import FIND, SEALED, results, texts, user
from tests.support.servers import eventually
from tests.support.wire import RESPONSES

THOUGHT = think("One two three.")
STEP = THOUGHT + call("find", '{ "q":  "x" }')


def steer(socket, response_id, words, **more):
    """Returns the answer to it."""
    socket.send("steer", previous_response_id=response_id, input=words, **more)
    return socket.until("response.steer.accepted", "response.steer.failed")[-1]


def said(text):
    return f"<|start|>user<|message|>{text}<|end|>"


@pytest.mark.parametrize("step", [1, 100], ids=["a-token-a-step", "all-in-one-step"])
def test_the_item_is_finished_and_a_successor_has_the_steers_in_order(engine, socket, step):
    play, after = engine.stage(THOUGHT + final("Never sent."), hold_after=0, step=step), engine.stage(final("Yes."))
    settings = {"instructions": "Be brief.", "max_output_tokens": 99, "metadata": {"a": "b"}}
    socket.start(play.marker, stream_id="lane", **settings, **SEALED)
    events = socket.until("response.in_progress")
    original = events[0]["response"]["id"]
    events += [steer(socket, original, "FIRST"), steer(socket, original, [user(after.marker)])]
    play.release()
    events += socket.until()

    assert [event["type"] for event in events[2:4]] == ["response.steer.accepted"] * 2
    assert wire.responses_stream(events).reasoning == "One two three." and "Never" not in str(events)
    assert events[-1]["response"]["incomplete_details"] == {"reason": "steered"}
    following = socket.until()
    assert {event["stream_id"] for event in events + following} == {"lane"}
    successor = following[-1]["response"]
    assert successor["previous_response_id"] == original and settings.items() <= successor.items()
    kept = THOUGHT.removesuffix("<|start|>assistant")
    assert after.prompts == [f"{play.prompts[0]}{kept}{said('FIRST')}{said(after.marker)}<|start|>assistant"]
    assert after.requests[0]["sampling_params"]["max_new_tokens"] == 99


@pytest.mark.parametrize("is_late", [False, True])
def test_a_response_that_finishes_first_stays_completed_and_has_a_successor(engine, socket, is_late):
    play, after = engine.stage(final("Done."), hold_after=None if is_late else 0), engine.stage(final("Yes."))
    original = socket.begun(play.marker)
    if is_late:
        assert socket.until()[-1]["type"] == "response.completed"
    assert steer(socket, original, after.marker)["type"] == "response.steer.accepted"
    play.release()
    if not is_late:
        assert socket.until()[-1]["type"] == "response.completed"
    assert socket.until()[-1]["response"]["previous_response_id"] == original and "Done." in after.prompts[0]


def test_after_calls_the_steer_waits_for_their_results_and_follows_them(engine, socket):
    patch = "<|channel|>commentary to=functions.patch<|message|>+x<|call|>"
    generated = THOUGHT + call("find", '{ "q":  "x" }', NEXT) + patch
    tools = [*FIND, {"type": "custom", "name": "patch"}]
    play = engine.stage(generated, final("Yes."), hold_after=0)
    original = socket.begun(play.marker, tools=tools)
    accepted = steer(socket, original, "STEER")
    play.release()
    ended, pending = socket.until()[-1], socket.receive()
    _, function_call, custom_call = ended["response"]["output"]
    assert ended["type"] == "response.completed"
    assert pending == {
        "type": "response.steer.pending",
        "sequence_number": ended["sequence_number"] + 1,
        "steer": accepted["steer"],
        "reason": "waiting_for_required_input",
        "required_input": [
            {"type": "function_call_output", "call_id": function_call["call_id"], "name": "find"},
            {"type": "custom_tool_call_output", "call_id": custom_call["call_id"]},
        ],
    }
    socket.create([*results(ended["response"]), user("OWN")], previous_response_id=original, tools=tools)
    assert play.prompts[1].startswith(f"{play.prompts[0]}{generated}<|start|>functions.find")
    assert play.prompts[1].endswith(f"RESULT<|end|>{said('STEER')}{said('OWN')}<|start|>assistant")


def test_a_create_that_is_already_waiting_takes_the_steer(engine, socket):
    play = engine.stage(STEP, final("Yes."), hold_after=0)
    original = socket.begun(play.marker, tools=FIND)
    socket.start("OWN", previous_response_id=original)
    steer(socket, original, "STEER")
    play.release()
    socket.until()
    assert socket.until()[0]["type"] == "response.created"
    assert play.prompts[1].endswith(f"{said('STEER')}{said('OWN')}<|start|>assistant")


@pytest.mark.parametrize("cause", ["the-response-fails", "the-successor-is-refused", "the-lane-goes-elsewhere"])
def test_an_accepted_steer_that_finds_no_successor_is_given_back(engine, socket, cause):
    output = STEP if cause == "the-lane-goes-elsewhere" else final("Yes.")
    play = engine.stage(output, hold_after=0, die_after=2 if cause == "the-response-fails" else None)
    image = [{"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]}]
    words = image if cause == "the-successor-is-refused" else "STEER"
    accepted = steer(socket, socket.begun(play.marker, tools=FIND), words)
    play.release()
    socket.until()
    if cause == "the-lane-goes-elsewhere":
        socket.create("Something else.")
    failed = socket.receive()
    assert failed["steer"] == accepted["steer"] | {"input": words}
    assert (failed["type"], failed["error"]["code"]) == ("response.steer.failed", "successor_creation_failed")
    assert socket.create("Hi.")["status"] == "completed"


def test_why_a_steer_is_refused(engine, socket):
    def refusal(response_id, words="STEER", **more):
        failed = steer(socket, response_id, words, **more)
        assert failed["steer"] == {"previous_response_id": response_id, "input": words}
        return failed["error"]["code"]

    assert refusal(socket.create("Hi.", generate=False)["id"]) == "steering_not_supported"
    ended = socket.create("Hi.")["id"]
    running = socket.begun(engine.stage(final("Yes."), hold_after=0).marker)
    assert refusal(ended) == "response_already_completed"
    for words in [], 5, [{"role": "developer", "content": "X"}], [user("X") | {"id": "1"}], [user([{"type": "text"}])]:
        assert refusal(running, words) == "invalid_input"
    assert {steer(socket, running, "STEER")["type"] for _ in range(32)} == {"response.steer.accepted"}
    assert refusal(running) == "too_many_pending_steers"


def test_an_interrupt_discards_the_partial_item_and_the_rest_can_be_continued(engine, server, socket):
    play = engine.stage(THOUGHT + call("find", '{"q": "' + "word " * 50 + '"}'), hold_after=30)
    aborts = server.metric("descant_aborts_total", reason="interrupted")
    socket.start(play.marker, tools=FIND, store=True, include=["reasoning.encrypted_content"])
    events = socket.until("response.function_call_arguments.delta")
    response_id = events[0]["response"]["id"]
    socket.send("interrupt", response_id=response_id, mode="discard_partial_items")
    events += socket.until()

    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    accepted, discarded, done, last = events[-4:]
    assert (accepted["type"], accepted["response_id"]) == ("response.interrupt.accepted", response_id)
    assert (discarded["type"], discarded["output_index"]) == ("response.output_item.interrupted", 1)
    assert last["response"]["incomplete_details"] == {"reason": "interrupted"}
    assert last["response"]["output"] == [done["item"]] and texts([done["item"]]) == ["One two three."]
    assert server.http.get(f"{RESPONSES}/{response_id}").json() == last["response"]
    assert eventually(lambda: play.aborts) and server.metric("descant_aborts_total", reason="interrupted") == aborts + 1

    for target, code in (response_id, "response_not_active"), ("resp_other", "response_not_found"):
        socket.send("interrupt", response_id=target)
        failed = socket.receive()
        assert (failed["type"], failed["response_id"]) == ("response.interrupt.failed", target)
        assert failed["error"]["code"] == code
    after = engine.stage(final("Yes."))
    socket.create(after.marker, previous_response_id=response_id)
    assert "One two three." in after.prompts[0] and "word" not in after.prompts[0]


def test_an_interrupted_compaction_replaces_nothing(engine, socket):
    summary, after = engine.stage(" GIST" * 9 + "<|return|>", hold_after=3), engine.stage(final("Yes."))
    socket.start([user("OLD"), {"role": "assistant", "content": summary.marker}, {"type": "compaction_trigger"}])
    response_id = socket.until("response.compaction.compacting")[0]["response"]["id"]
    socket.send("interrupt", response_id=response_id)
    assert socket.until()[-1]["response"]["output"] == []
    socket.create(after.marker, previous_response_id=response_id)
    assert "OLD" in after.prompts[0]
