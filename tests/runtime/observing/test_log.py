"""The log ties a session's requests together, and says how long each waited and why it missed the cache."""

import copy

import pytest

from tests.support import servers, wire
from tests.support.dialogue import APIS, Dialogue, logged, long_text
from tests.support.harmony import call, final, think
from tests.support.scripted_engine import shared_length

pytestmark = pytest.mark.slow
CALL = "<|channel|>commentary to=functions.find <|constrain|>json<|message|>{}<|call|>"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("reply", [CALL, final("Done.")], ids=["call", "answer"])
def test_a_session_outlasts_a_change_of_instructions_and_the_miss_says_where(server, engine, api, reply):
    play = engine.stage(reply)
    dialogue = Dialogue(server, api, long_text() + play.marker)
    first, second = dialogue.step(), dialogue.step()
    dialogue.system = "Be briefer."
    third, fourth = dialogue.step(), dialogue.step()

    assert len({line["session"] for line in (first, second, third, fourth)}) == 1
    assert ["miss" in line for line in (first, second, third, fourth)] == [False, False, True, False]
    shared = shared_length(play.requests[1]["input_ids"], play.requests[2]["input_ids"])
    assert (third["miss"]["cause"], third["miss"]["parted_at"]) == ("history_changed", shared)
    assert third["miss"]["tokens"] == pytest.approx(third["prompt_tokens"] - shared, abs=128)
    assert (fourth["response_id"], fourth["model"]) == (dialogue.reply["id"], dialogue.reply["model"])


def test_an_eviction_parts_nowhere(server, engine):
    dialogue = Dialogue(server, "chat", long_text() + engine.stage(CALL).marker)
    dialogue.step()
    engine.cache.clear()
    miss = dialogue.step()["miss"]
    assert (miss["cause"], miss["parted_at"]) == ("evicted", None)


@pytest.mark.parametrize("reply", [CALL, final("Hello.")], ids=["call", "answer"])
def test_sessions_that_begin_alike_stay_apart(server, engine, reply):
    question = long_text() + engine.stage(reply).marker
    one, other = Dialogue(server, "chat", question), Dialogue(server, "chat", question)
    one.step(), other.step()
    one.turns.append({"role": "user", "content": long_text(5)})
    other.turns.append({"role": "user", "content": long_text(5)})
    rounds = [(one.step()["session"], other.step()["session"]) for _ in range(2)]
    assert rounds[0] == rounds[1] and len(set(rounds[0])) == 2


def test_a_bare_prompt_is_known_by_its_prefix(server):
    def session_of(prompt):
        response = wire.post(server.http, "/v1/completions", prompt=prompt, max_tokens=2)
        return logged(server, response.headers["x-request-id"])["session"]

    start = long_text()
    assert session_of(start) == session_of(f"{start} and so on") != session_of(long_text())


@pytest.mark.parametrize("header", ["session-id", "session_id", "X-Claude-Code-Session-Id", "x-session-affinity"])
def test_a_header_names_the_session_of_a_refusal_too(server, header):
    assert Dialogue(server, "chat", "Hi.", {header: "0199-aB"}).step()["session"] == "0199-aB"
    refused = server.http.post(wire.CHAT, json={}, headers={header: "0199-aB"})
    assert logged(server, refused.headers["x-request-id"])["session"] == "0199-aB"


def test_a_header_that_is_text_stays_out_of_the_log(server):
    names = {Dialogue(server, "chat", "Hi.", {"session-id": "my secret plan"}).step()["session"] for _ in range(2)}
    assert len(names) == 1 and "secret plan" not in server.log()


def test_a_sub_agent_is_compared_with_its_own_last_prompt(server, engine):
    play, headers = engine.stage(CALL), {"session-id": "with-helper"}
    main, helper = (Dialogue(server, "messages", long_text() + play.marker, headers) for _ in range(2))
    main.step(), helper.step()
    main.turns[0]["content"] = main.turns[0]["content"][:700] + long_text() + play.marker
    shared = main.step()["miss"]["parted_at"]
    assert shared == shared_length(play.requests[0]["input_ids"], play.requests[2]["input_ids"])


def test_a_named_session_has_a_position_when_nothing_else_ties_two_requests(server, engine):
    play = engine.stage(final("Hello."))
    dialogue = Dialogue(server, "chat", long_text() + play.marker, {"session-id": "edited"})
    dialogue.step()
    dialogue.turns[0]["content"] = long_text() + play.marker
    assert dialogue.step()["miss"]["parted_at"] == shared_length(*(request["input_ids"] for request in play.requests))


def test_the_wait_counts_the_engines_queue_and_not_its_prefill(server, engine, monkeypatch):
    monkeypatch.setattr(engine, "queue_seconds", 0.1)
    line = Dialogue(server, "chat", engine.stage(final("Hi."), pause=0.3, step=100).marker).step()
    assert 100 <= line["queue_ms"] <= line["first_token_ms"] - 190


def test_repairs_are_counted_by_kind(server, engine):
    play = engine.stage("<|channel|>analysis<|message|>Hm.<|return|>", under_grammar=final("Yes."))
    assert Dialogue(server, "chat", play.marker).step()["repairs"]["empty_turn"] == 1


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_an_earlier_turn_keeps_its_spelling_when_its_reasoning_is_left_out(server, engine, api):
    play = engine.stage(think("Hm.") + call("find", '{"q": "x"}'), final("Done."))
    dialogue = Dialogue(server, api, play.marker)
    fields = {"store": False} if api == "responses" else {}
    dialogue.step(**fields), dialogue.step(**fields)
    for item in dialogue.turns:
        if "arguments" in item:
            item["arguments"] = '{"q":"x"}'
    whole = copy.deepcopy(dialogue.turns)
    dialogue.step(**fields)
    if api == "messages":
        assert whole[1]["content"].pop(0)["signature"]
    else:
        assert whole.pop(1)["encrypted_content"]
    dialogue.turns = whole
    dialogue.step(**fields)
    assert play.prompts[2] == play.prompts[3]


@pytest.mark.parametrize("headers", [{}, {"session-id": "retried"}], ids=["recognised", "named"])
def test_a_retry_is_compared_with_the_last_prompt_that_was_prefilled(server, engine, headers):
    play = engine.stage(CALL)
    dialogue = Dialogue(server, "chat", long_text() + play.marker, headers)
    first = dialogue.step()
    dialogue.system, play.refusal = "Be briefer.", "The queue is full."
    with pytest.raises(AssertionError, match="queue is full"):
        dialogue.step()
    play.refusal = None
    retry = dialogue.step()
    shared = shared_length(play.requests[0]["input_ids"], play.requests[2]["input_ids"])
    assert (retry["session"], retry["miss"]["parted_at"]) == (first["session"], shared)


def test_both_lines_of_a_background_response_name_the_model(server):
    request_id = wire.post(server.http, wire.RESPONSES, input="Hi.", background=True).headers["x-request-id"]
    servers.eventually(lambda: server.log().count(request_id) == 2)
    assert ['"model":"gpt-oss"' in line for line in server.log().splitlines() if request_id in line] == [True, True]
