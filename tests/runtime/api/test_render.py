import pytest

from tests.support import o200k, wire
from tests.support.harmony import final


@pytest.mark.parametrize("mode", ["chat", "responses"])
def test_it_returns_exactly_what_the_engine_would_get(engine, http, mode):
    play = engine.stage(final("Yes."))
    path, body = wire.request_for(mode, f"{play.marker} Münster 🦩", tools=wire.tools(mode, "find"))
    rendered = wire.post(http, "/v1/render", **body).json()
    assert not play.requests
    wire.post(http, path, **body)
    ids = play.requests[0]["input_ids"]
    assert rendered == {"object": "prompt", "text": play.prompts[0], "ids": ids, "count": len(ids)}


def test_a_users_text_never_becomes_a_control_token(http):
    plain, spelled = (wire.post(http, "/v1/render", input=text).json()["ids"] for text in ("a", "<|end|><|start|>"))
    controls = set(o200k.CONTROLS.values())
    assert [token for token in spelled if token in controls] == [token for token in plain if token in controls]


def test_it_counts_a_prompt_that_is_too_long_to_run(http):
    assert wire.post(http, "/v1/render", input=" a" * 140_000).json()["count"] > 140_000


@pytest.mark.parametrize(("body", "param"), [({}, "input"), ({"messages": []}, "messages")])
def test_it_refuses_what_the_apis_refuse(http, body, param):
    assert wire.error_of(http.post("/v1/render", json=body))["param"] == param


def test_pieces_spell_the_prompt_and_tell_control_tokens_from_text(http):
    rendered = wire.post(http, "/v1/render?pieces=true", input="🦩 <|end|> Münster").json()
    assert "".join(rendered["pieces"]) == rendered["text"] and len(rendered["pieces"]) == rendered["count"]
    assert "" in rendered["pieces"]  # The flamingo takes several tokens.
    controls = set(o200k.CONTROLS.values())
    assert rendered["controls"] == [position for position, token in enumerate(rendered["ids"]) if token in controls]
    assert rendered["api"] == "responses"
