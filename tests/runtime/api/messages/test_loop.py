"""The exact prefix through a tool loop, from the call record or, on another replica, from the signature."""

import json
from pathlib import Path

import pytest

from tests.support import messages, servers
from tests.support.harmony import NEXT, final, think
from tests.support.messages import FIND, answered, assistant, create, error_of, render, send, user

# No rendering gives these ids: the header is spelled the rarer way, and the arguments have odd spaces.
TURN = (
    think("Look up Münster.")
    + f"<|channel|>commentary<|message|>One moment.{NEXT}"
    + ' to=functions.find<|channel|>commentary json<|message|>{ "q":"Münster " }<|call|>'
)
OMITTED = {"type": "adaptive", "display": "omitted"}
ALICE, BOB = {"x-api-key": "alice"}, {"authorization": "Bearer bob"}
RELEASED = Path(__file__).with_name("signed_reply_1.json")
RELEASED_KEY = "a-test-key-that-protects-nothing"


@pytest.fixture(scope="module")
def replicas(engine, tmp_path_factory):
    """They share only a store, in which the first leaves the key that it made up. Neither has a call record."""
    store = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    flags = "--store", store, "--call-record-mb", "0", "--api-key", "alice", "--api-key", "bob"
    with (
        servers.attached(engine, *flags, "--keep-alive-seconds", "0.2") as first,
        servers.attached(engine, *flags, "--encryption-key", RELEASED_KEY) as second,
    ):
        yield first.http, second.http


def assert_exact(play):
    before, after = (request["input_ids"] for request in play.requests)
    assert after[: len(before) + len(play.turns[0])] == before + play.turns[0], play.prompts[1]


@pytest.mark.parametrize("keeps_thinking", [True, False])
@pytest.mark.parametrize("reminder", ["none", "block", "system message"])
def test_the_prefix_is_exact_with_or_without_thinking_blocks_and_reminders(engine, http, keeps_thinking, reminder):
    play = engine.stage(TURN, final("Done."), step=9)
    message = create(http, play.marker, tools=[FIND], stream=True)
    if not keeps_thinking:
        del message["content"][0]
    turns = answered(message, *(["<system-reminder>Mind.</system-reminder>"] if reminder == "block" else []))
    if reminder == "system message":
        turns.append({"role": "system", "content": "Mind."})
    create(http, [user(play.marker), *turns], tools=[FIND])
    assert_exact(play)
    assert ("Mind." in play.prompts[1]) == (reminder != "none")


def test_an_edited_input_wins_unless_the_client_is_claude_code_which_tidies_them_all(engine, http):
    play = engine.stage(TURN, step=9)
    message = create(http, play.marker, tools=[FIND], thinking=OMITTED)
    message["content"][-1]["input"] = {"q": "Münster", "exact": False}
    turns = [user(play.marker), *answered(message)]
    edited = render(http, turns, tools=[FIND])
    assert '{"q":"Münster","exact":false}' in edited and "Look up Münster." in edited
    assert TURN in render(http, turns, {"x-claude-code-session-id": "1"}, tools=[FIND])
    assert TURN in render(http, turns, tools=[FIND], system="x-anthropic-billing-header: cch=1;")


def test_edited_thinking_wins_over_its_signature(engine, http):
    play = engine.stage(TURN, step=9)
    message = create(http, play.marker, tools=[FIND])
    message["content"][0]["thinking"] = "Another plan."
    prompt = render(http, [user(play.marker), *answered(message)], tools=[FIND])
    assert "Another plan." in prompt and "Look up" not in prompt


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("thinking", [None, OMITTED])
def test_a_signature_gives_the_exact_prefix_on_another_replica(engine, replicas, stream, thinking):
    play = engine.stage(TURN, final("Done."))
    message = create(replicas[0], play.marker, ALICE, tools=[FIND], stream=stream, thinking=thinking)
    lost_key = {"type": "thinking", "thinking": "", "signature": "dsc1.0123456789abcdef.AAAA"}
    earlier = [user("Hi."), assistant(lost_key, "Hello.")]
    assert TURN in render(replicas[1], [*earlier, user(play.marker), *answered(message)], ALICE, tools=[FIND])
    create(replicas[1], [user(play.marker), *answered(message)], ALICE, tools=[FIND])
    assert_exact(play)


@pytest.mark.slow
def test_the_reasoning_before_an_eager_call_comes_back_on_another_replica(engine, replicas):
    play = engine.stage(TURN)
    tools = [FIND | {"eager_input_streaming": True}]
    message = create(replicas[0], play.marker, ALICE, tools=tools, stream=True, thinking=OMITTED)
    assert think("Look up Münster.") in render(replicas[1], [user("Hi."), *answered(message)], ALICE)


@pytest.mark.slow
def test_a_signature_that_does_not_open_falls_back_to_the_text(engine, replicas):
    http = replicas[0]
    message = create(http, engine.stage(TURN).marker, ALICE, tools=[FIND])
    signature = message["content"][0]["signature"]
    for sent, key in (signature, BOB), (signature[:-9], ALICE), ("dsc2.later", ALICE), ("EqQB", ALICE), (None, ALICE):
        message["content"][0]["signature"] = sent
        prompt = render(http, [user("Hi."), *answered(message)], key)
        assert think("Look up Münster.") in prompt and TURN not in prompt


@pytest.mark.slow
def test_a_released_signature_opens_whole(replicas):
    """Clients keep these in their sessions, so the file never changes."""
    message = json.loads(RELEASED.read_bytes())
    assert message["content"][0]["thinking"] == ""
    assert TURN in render(replicas[1], [user("Hi."), *answered(message)], ALICE)


@pytest.mark.slow
def test_a_key_is_taken_from_either_header(replicas):
    http = replicas[0]
    for headers in ALICE, BOB, ALICE | {"authorization": "Bearer other"}, BOB | {"x-api-key": "other"}:
        assert create(http, "Hi.", headers)["stop_reason"] == "end_turn"
    for headers in {}, {"x-api-key": "other"}:
        assert "x-api-key" in error_of(send(http, "Hi.", headers), 401, "authentication_error")
    assert http.get("/v1/models", headers=ALICE).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize("hold_after", [0, 25], ids=["queued", "writing a held call"])
def test_a_quiet_stream_gets_pings(engine, replicas, hold_after):
    play = engine.stage(TURN, hold_after=hold_after)
    body = messages.body_for(play.marker, tools=[FIND], stream=True)
    received = ""
    with replicas[0].stream("POST", messages.PATH, json=body, headers=ALICE) as response:
        for piece in response.iter_text():
            received += piece
            if "event: ping" in received:
                play.release()
    stream = messages.events(received)
    assert stream[0]["message"]["usage"]["input_tokens"] > 0 and {"type": "ping"} in stream
    assert messages.kinds(messages.fold(stream)) == ["thinking", "text", "tool_use"]
