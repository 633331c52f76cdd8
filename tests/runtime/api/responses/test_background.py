import json

import pytest

from tests.support import servers, wire
from tests.support.harmony import final, think
from tests.support.responses import create, ended, live, refusal, resume, retrieve, texts, until
from tests.support.servers import eventually
from tests.support.wire import RESPONSES

TEXT = "word " * 20
DELTA = "response.output_text.delta"


@pytest.fixture
def play(engine):
    held = engine.stage(think() + final(TEXT), hold_after=16)
    yield held
    held.release()


def test_it_answers_at_once_and_is_polled_to_its_end(http, play):
    started = create(http, play.marker, background=True)
    assert (started["status"], started["background"], started["output"]) == ("in_progress", True, [])
    assert retrieve(http, started["id"]) == started
    play.release()
    assert wire.responses_reply(ended(http, started["id"])).text == TEXT


def test_a_stream_resumes_while_it_runs_and_from_any_point_after_it_has_ended(http, play):
    with live(http, input=play.marker, background=True) as events:
        head = until(events, DELTA)
    response_id = head[0]["response"]["id"]
    with live(http, f"{RESPONSES}/{response_id}?stream=true&starting_after={len(head) - 1}") as events:
        play.release()
        whole = [*head, *events]
    assert wire.responses_stream(whole).text == TEXT and not play.aborts
    assert resume(http, response_id) == whole
    for after in 0, 9, len(whole) - 2, len(whole) - 1, len(whole) + 5:
        assert resume(http, response_id, starting_after=after) == whole[after + 1 :]


def test_the_sdk_resumes_a_stream(server, play):
    responses = server.sdk().responses
    started = responses.create(model="gpt-oss", input=play.marker, background=True)
    with responses.stream(response_id=started.id, starting_after=5) as events:
        play.release()
        assert next(iter(events)).sequence_number == 6
        assert events.get_final_response().output_text == TEXT


def test_cancel_stops_the_engine_ends_the_stream_and_keeps_the_output_so_far(http, play):
    with live(http, input=play.marker, background=True) as events:
        url = f"{RESPONSES}/{until(events, DELTA)[0]['response']['id']}"
        cancelled = http.post(f"{url}/cancel").json()
        *_, last = events
    assert (cancelled["status"], cancelled["output"][-1]["status"]) == ("cancelled", "incomplete")
    assert texts(cancelled["output"])[-1].startswith("word")
    assert (last["type"], last["response"]) == ("response.incomplete", cancelled)
    assert http.post(f"{url}/cancel").json() == http.get(url).json() == cancelled
    eventually(lambda: play.aborts)


def test_cancelling_an_ended_response_changes_nothing(http):
    response = ended(http, create(http, "Hi.", background=True)["id"])
    assert http.post(f"{RESPONSES}/{response['id']}/cancel").json() == response


def test_deleting_a_running_response_stops_the_engine(http, play):
    with live(http, input=play.marker, background=True) as events:
        url = f"{RESPONSES}/{until(events, DELTA)[0]['response']['id']}"
        assert http.delete(url).status_code == 200
        assert list(events)[-1]["response"]["status"] == "cancelled"
    assert http.get(url).status_code == 404
    eventually(lambda: play.aborts)


def test_only_a_background_response_is_cancelled_or_resumed(http):
    url = f"{RESPONSES}/{create(http, 'Hi.')['id']}"
    assert [refusal(reply)[0] for reply in (http.post(f"{url}/cancel"), http.get(f"{url}?stream=true"))] == [400, 400]


@pytest.mark.slow
def test_a_drain_lets_background_responses_finish_and_fails_those_that_outlast_it(engine, play, tmp_path):
    store = "--store", f"sqlite:///{tmp_path}/store.db"
    endless = engine.stage(final(TEXT), hold_after=8)
    with servers.attached(engine, *store, "--drain-seconds", 5) as server:
        ids = [create(server.http, each.marker, background=True)["id"] for each in (play, endless)]
        server.process.terminate()
        eventually(lambda: server.status("/ready") == 503)
        assert retrieve(server.http, ids[0])["status"] == "in_progress"
        play.release()
        assert server.process.wait(30) == 0
    with servers.attached(engine, *store) as server:
        assert wire.responses_stream(resume(server.http, ids[0])).text == TEXT
        failed = retrieve(server.http, ids[1])
        assert failed["status"] == "failed" and "shut down" in failed["error"]["message"]


def test_its_tokens_are_logged_once_when_it_ends(server, http, play):
    started = create(http, play.marker, background=True)
    play.release()

    def lines():
        return [
            json.loads(line) for line in server.log().splitlines() if started["id"] in line and '/responses"' in line
        ]

    eventually(lambda: len(lines()) == 2)
    assert [(line["method"], line.get("output_tokens")) for line in lines()] == [
        ("POST", None),
        ("BACKGROUND", len(play.turns[0])),
    ]
