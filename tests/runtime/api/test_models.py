"""Served names, LoRA adapters and priority. LoRA needs CUDA, so these check what reaches the engine."""

import pytest

from tests.support import wire
from tests.support.harmony import final

BODIES = {
    "/v1/chat/completions": lambda text: {"messages": [{"role": "user", "content": text}]},
    "/v1/messages": lambda text: {"messages": [{"role": "user", "content": text}], "max_tokens": 99},
    "/v1/responses": lambda text: {"input": text},
    "/v1/completions": lambda text: {"prompt": text},
}
every_api = pytest.mark.parametrize("path", BODIES)


@pytest.fixture(autouse=True)
def _adapters(engine):
    engine.adapters = {"sql": "/adapters/sql", "org/law:v2": "org/law"}
    yield
    engine.adapters = {}


def sent(engine, http, path, **body):
    """The reply's model, and the request that reached the engine."""
    play = engine.stage(final("Yes."))
    return wire.post(http, path, **BODIES[path](play.marker), **body).json()["model"], play.requests[0]


@every_api
@pytest.mark.parametrize(
    ("body", "name", "adapter"),
    [
        ({}, "gpt-oss", None),
        ({"model": "default", "lora_path": ""}, "gpt-oss", None),
        ({"model": "house:large"}, "house:large", None),
        ({"model": "gpt-oss:sql"}, "gpt-oss:sql", "sql"),
        ({"model": "house:large:org/law:v2"}, "house:large:org/law:v2", "org/law:v2"),
        ({"model": "sql"}, "sql", "sql"),
        ({"lora_path": "sql"}, "gpt-oss", "sql"),
        ({"model": "default:sql", "lora_path": "org/law:v2"}, "default:sql", "sql"),
    ],
    ids=str,
)
def test_a_name_chooses_the_adapter(engine, http, path, body, name, adapter):
    model, request = sent(engine, http, path, **body)
    assert (model, request.get("lora_path")) == (name, adapter)


@every_api
@pytest.mark.parametrize("body", [{"model": "art"}, {"model": "gpt-oss:art"}, {"lora_path": "art"}], ids=str)
def test_an_unknown_adapter_is_a_404_before_any_stream(http, path, body):
    response = http.post(path, json=BODIES[path]("Hi.") | body | {"stream": True})
    assert response.status_code == 404 and "art" in response.json()["error"]["message"]


def test_completions_take_an_adapter_for_each_prompt(engine, http):
    plays = [engine.stage("Yes.") for _ in range(2)]
    body = {"prompt": [play.marker for play in plays], "n": 2}
    wire.post(http, "/v1/completions", lora_path=[None, "sql"], **body)
    assert [[request.get("lora_path") for request in play.requests] for play in plays] == [[None] * 2, ["sql"] * 2]
    assert wire.error_of(http.post("/v1/completions", json=body | {"lora_path": ["sql"]}))["param"] == "lora_path"


def test_every_generation_of_a_response_has_the_adapter_and_priority(engine, http):
    play = engine.stage(final("A summary."))
    body = {"input": play.marker, "model": "gpt-oss:sql", "priority": 3}
    wire.post(http, "/v1/responses", generate=False, **body)
    wire.post(http, "/v1/responses/compact", **body)
    assert [(request["lora_path"], request["priority"]) for request in play.requests] == [("sql", 3)] * 2


@every_api
@pytest.mark.parametrize(("priority", "passed"), [(-5, -5), (0, 0), (None, None), ("high", None), (2**63, None)])
def test_priority_is_passed_on(engine, http, path, priority, passed):
    assert sent(engine, http, path, priority=priority)[1].get("priority") == passed


def test_the_list_has_the_names_and_the_adapters_that_the_engine_has_now(engine, http):
    cards = http.get("/v1/models").json()["data"]
    assert [(card["id"], card["root"], card["parent"]) for card in cards] == [
        ("gpt-oss", "gpt-oss", None),
        ("house:large", "house:large", None),
        ("sql", "/adapters/sql", "gpt-oss"),
        ("org/law:v2", "org/law", "gpt-oss"),
    ]
    assert [http.get(f"/v1/models/{card['id']}").json() for card in cards] == cards
    engine.adapters = {"new": "/adapters/new"}
    assert sent(engine, http, "/v1/completions", model="new")[1]["lora_path"] == "new"
    assert http.get("/v1/models/gpt-oss:sql").status_code == 404
