"""Anthropic's Python SDK."""

import importlib

import pydantic
import pytest

from tests.clients.snippets import edited
from tests.support import messages, pages
from tests.support.harmony import call, final, think

pytestmark = pytest.mark.slow

EAGER = messages.FIND | {"eager_input_streaming": True}


@pytest.fixture
def anthropic(monkeypatch):
    """It takes seconds to import, which the other tests shouldn't pay for."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return importlib.import_module("anthropic")


@pytest.fixture
def client(anthropic, server):
    """It checks every reply and event against its own types."""
    with anthropic.Anthropic(base_url=server.url, api_key="a", max_retries=0, _strict_response_validation=True) as sdk:
        yield sdk


def test_the_documented_loop_has_the_exact_prefix_at_each_step(anthropic, engine, server, capsys):
    steps = [think(f"Ask for {city}.") + call("weather", f'{{ "city":"{city}" }}') for city in ("Oslo", "Tromsø")]
    play = engine.stage(*steps, think() + final("Sunny 🦆"))
    (snippet,) = pages.code_blocks(pages.section("messages.md", "`anthropic` SDK"))
    exec(edited(edited(snippet, "http://127.0.0.1:30000", server.url), "Oslo?", play.marker), {})
    assert capsys.readouterr().out == "Sunny 🦆\n"
    first, second, third = (request["input_ids"] for request in play.requests)
    for before, generated, after in (first, play.turns[0], second), (second, play.turns[1], third):
        assert after[: len(before + generated)] == before + generated


@pytest.mark.parametrize("arguments", ['{"q": "a\\nb", "n": [1]}', '{"q": "a" b"}', '{"q": "a', "[1]", "q=1"])
@pytest.mark.parametrize("tool", [messages.FIND, EAGER], ids=["held", "eager"])
def test_no_arguments_make_it_raise(client, engine, tool, arguments):
    body = messages.body_for(engine.stage(think() + call("find", arguments)).marker, tools=[tool], model="default")
    with client.messages.stream(**body) as stream:
        streamed = stream.get_final_message()
    for message in streamed, client.messages.create(**body):
        tool_input = message.content[-1].input
        assert tool_input == {"q": "a\nb", "n": [1]} or tool_input["INVALID_JSON"] == arguments


def test_it_parses_an_answer_and_counts_its_prompt(client, engine):
    class Product(pydantic.BaseModel):
        product: int

    play = engine.stage(think() + final('{"product": 42}'))
    prompt = {"model": "default", "messages": [messages.user(play.marker)], "output_format": Product}
    message = client.messages.parse(max_tokens=99, **prompt)
    assert message.parsed_output == Product(product=42)
    assert "product" in play.requests[0]["sampling_params"]["ebnf"]
    usage = message.usage
    assert client.messages.count_tokens(**prompt).input_tokens == usage.input_tokens + usage.cache_read_input_tokens


def test_it_raises_its_own_errors(anthropic, client, engine):
    with pytest.raises(anthropic.NotFoundError, match="not served here") as refusal:
        client.messages.create(**messages.body_for("Hi.", model="gpt-5"))
    assert refusal.value.request_id
    body = messages.body_for(engine.stage(final("word " * 50), die_after=9).marker, model="default")
    with pytest.raises(anthropic.APIStatusError, match="the engine failed"), client.messages.stream(**body) as stream:
        stream.until_done()
