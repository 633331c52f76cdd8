import httpx
import pytest

from tests.support import hosted, servers, wire
from tests.support.dialogue import APIS, Dialogue, logged, long_text
from tests.support.harmony import final

pytestmark = pytest.mark.slow
CALL = "<|channel|>commentary to=functions.find <|constrain|>json<|message|>{}<|call|>"


def get(server, path="", key="none", **query):
    return server.http.get(f"/v1/sessions{path}", params=query, headers={"Authorization": f"Bearer {key}"})


def recorded(server, name, count, key="none"):
    """The session, once it has that many steps."""

    def find():
        return [each for each in get(server, key=key, session=name).json()["data"] if each["steps"] == count]

    (session,) = servers.eventually(find)
    return get(server, f"/{session['id']}", key).json()


def opened(server, session):
    return [get(server, f"/{session['id']}/steps/{step['id']}").json() for step in session["data"]]


@pytest.mark.parametrize("api", APIS)
def test_each_step_has_the_exact_tokens_and_what_the_log_says(server, engine, api):
    play = engine.stage(CALL, CALL, final("Grüße 🙂"))
    dialogue = Dialogue(server, api, long_text() + play.marker)
    lines = [dialogue.step(), dialogue.step()]
    dialogue.system = "Be briefer."
    lines.append(dialogue.step())

    session = recorded(server, lines[0]["session"], 3)
    steps = opened(server, session)
    assert (session["misses"], session["tenant"]) == (1, "key-1")
    assert [step["prompt"]["ids"] for step in steps] == [request["input_ids"] for request in play.requests]
    assert [[output["ids"] for output in step["outputs"]] for step in steps] == [[turn] for turn in play.turns]
    assert "".join(steps[2]["outputs"][0]["pieces"]) == final("Grüße 🙂")
    assert [step["previous_step"] for step in steps] == [None, steps[0]["id"], steps[1]["id"]]
    names = (
        "request_id",
        "response_id",
        "prompt_tokens",
        "cached_tokens",
        "output_tokens",
        "outcome",
        "miss",
        "queue_ms",
    )
    for step, line in zip(steps, lines, strict=True):
        assert [step[name] for name in names] == [line.get(name) for name in names]
        stages = [step[f"{stage}_ms"] for stage in ("prepare", "queue", "prefill", "decode")]
        assert min(stages) >= 0 and sum(stages) <= line["duration_ms"] + 1


def test_a_request_with_hosted_tools_has_a_step_for_each_generation(server, engine, desk):
    play = engine.stage(hosted.desk_call("say", text="a"), final("Done."))
    response = wire.post(server.http, wire.RESPONSES, input=play.marker, tools=[hosted.mcp(desk)], store=False)
    first, second = recorded(server, logged(server, response.headers["x-request-id"])["session"], 2)["data"]
    assert (second["previous_step"], second["request_id"]) == (first["id"], first["request_id"])


def test_every_choice_and_a_second_try_are_kept(server, engine):
    play = engine.stage("<|channel|>analysis<|message|>Hm.<|return|>", under_grammar=final("Yes."))
    (step,) = opened(server, recorded(server, Dialogue(server, "chat", play.marker).step(n=2)["session"], 1))
    outputs = sorted(step["outputs"], key=lambda output: output["choice"])
    assert [(each["choice"], each["ids"]) for each in outputs] == [
        (choice, ids) for choice in (0, 1) for ids in (play.turns[0], engine.encode(final("Yes.")))
    ]
    assert outputs[0]["lead_in"] is None and step["repairs"]["empty_turn"] == 2
    assert step["prompt"]["ids"] + outputs[1]["lead_in"]["ids"] == play.requests[-1]["input_ids"]


def test_a_step_that_failed_is_kept_as_far_as_it_got(server, engine):
    play = engine.stage(final("One two three."), die_after=4)
    response = server.http.post("/v1/completions", json={"prompt": play.marker})
    (step,) = opened(server, recorded(server, logged(server, response.headers["x-request-id"])["session"], 1))
    assert (step["outcome"], step["outputs"][0]["ids"]) == ("engine_failed", play.turns[0][:4])


def test_a_tenant_has_only_its_own_and_the_admin_all(server):
    for key in "none", "other":
        Dialogue(server, "chat", "Hi.", {"session-id": "same-name", "Authorization": f"Bearer {key}"}).step()
    own, others = (recorded(server, "same-name", 1, key) for key in ("none", "other"))
    paths = f"/{others['id']}", f"/{others['id']}/steps/{others['data'][0]['id']}"
    assert [get(server, path).status_code for path in paths] == [404, 404]
    assert get(server, f"/{own['id']}/steps/{others['data'][0]['id']}").status_code == 404
    assert get(server, after=others["id"]).status_code == 404
    assert server.http.delete(f"/v1/sessions{paths[0]}").status_code == 404
    assert [get(server, path, "admin").status_code for path in paths] == [200, 200]
    assert {each["tenant"] for each in get(server, key="admin", session="same-name").json()["data"]} == {
        "key-1",
        "key-2",
    }
    assert get(server, key="wrong").status_code == 401
    assert server.http.get("/v1/models", headers={"Authorization": "Bearer admin"}).status_code == 401

    assert server.http.delete(f"/v1/sessions/{own['id']}").json()["deleted"]
    assert [each["id"] for each in get(server, key="admin", session="same-name").json()["data"]] == [others["id"]]


@pytest.mark.parametrize("path", ["/%00", "/rec_0/steps/%00", "?after=%00", "/" + "x" * 500])
def test_an_id_that_cannot_exist_is_a_404(server, path):
    assert server.http.get(f"/v1/sessions{path}").status_code == 404


def test_each_prompt_of_a_request_is_a_step_of_its_session_with_its_own_end(server, engine):
    quick, slow = engine.stage("Hi.<|return|>", step=10), engine.stage("One two three four five six", pause=0.1)
    response = wire.post(server.http, "/v1/completions", prompt=[quick.marker, slow.marker], max_tokens=5)
    steps = recorded(server, logged(server, response.headers["x-request-id"])["session"], 2)["data"]
    ends = {step["outcome"]: step["queue_ms"] + step["prefill_ms"] + step["decode_ms"] for step in steps}
    assert ends["stop"] < ends["length"]


def test_a_step_whose_client_left_before_the_first_token_is_kept(server, engine):
    play = engine.stage(final("Hi."), hold_after=0)
    path, body = wire.request_for("chat", play.marker)
    with pytest.raises(httpx.ReadTimeout):
        server.http.post(path, json=body, headers={"session-id": "left"}, timeout=1)
    (step,) = opened(server, recorded(server, "left", 1))
    assert (step["outcome"], step["output_tokens"], step["decode_ms"]) == ("disconnect", 0, 0)


def test_a_deletion_takes_the_steps_that_have_yet_to_be_written(server):
    dialogue = Dialogue(server, "chat", "Hi.", {"session-id": "regretted"})
    dialogue.step()
    session = recorded(server, "regretted", 1)
    dialogue.step()
    assert server.http.delete(f"/v1/sessions/{session['id']}").json()["deleted"]
    recorded(server, Dialogue(server, "chat", "A later one.").step()["session"], 1)
    assert get(server, session="regretted").json()["data"] == []
