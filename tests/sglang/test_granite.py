"""Granite 4.0 350M on the real engine. Nothing is scripted or forced: the model decides when to call."""

import json

import pytest

from tests.support import data, real_engine, servers, wire
from tests.support.hosted import CODE, answered, kinds, logs
from tests.support.tools import path_with_bubblewrap

pytestmark = pytest.mark.sglang
FLAGS = ["--dtype", "float32", "--max-running-requests", 4, "--max-total-tokens", 4096]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FORECASTS = {"Paris": "17 degrees and rainy", "Tokyo": "29 degrees and sunny"}


@pytest.fixture(scope="module")
def granite():
    """CI has time for one engine with these weights, so every test that needs them belongs in this module."""
    model = "--model-path", data.hub_folder(data.GRANITE)
    environment = real_engine.ENVIRONMENT | path_with_bubblewrap()
    with servers.started(*model, *real_engine.CPU, *FLAGS, "--python-sandbox", env=environment) as server:
        server.wait_until_up(seconds=real_engine.START_SECONDS)
        yield server


def test_start_up_names_the_family(granite):
    assert "of the hermes family" in granite.log()
    assert "chat template" not in granite.log()


def test_a_tool_loop_under_auto_is_prefilled_once(granite):
    tools = wire.tools("chat", "get_weather", description="Get the current weather in a city.", parameters=CITY)
    options = {"tools": tools, "temperature": 0, "max_tokens": 80, "stream_options": {"include_usage": True}}
    turns = [{"role": "user", "content": "What is the weather in Paris and in Tokyo?"}]
    first = wire.ask(granite.http, "chat-stream", turns, **options)
    calls = [(name, json.loads(arguments)) for name, arguments in first.calls]
    assert calls == [("get_weather", {"city": city}) for city in FORECASTS]
    assert (first.text, first.finish) == ("", "tool_calls")

    deltas = [choice["delta"] for chunk in first.raw for choice in chunk["choices"]]
    ids = [part["id"] for delta in deltas for part in delta.get("tool_calls", ()) if "id" in part]
    sent_back = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for call_id, (name, arguments) in zip(ids, first.calls, strict=True)
    ]
    turns.append({"role": "assistant", "tool_calls": sent_back})
    for call_id, forecast in zip(ids, FORECASTS.values(), strict=True):
        turns.append({"role": "tool", "tool_call_id": call_id, "content": forecast})
    second = wire.ask(granite.http, "chat-stream", turns, **options)
    assert second.finish == "stop" and "17" in second.text and "29" in second.text

    seen = first.raw[-1]["usage"]["total_tokens"] - 1  # The stop token was sampled, and never read.
    assert second.raw[-1]["usage"]["prompt_tokens_details"]["cached_tokens"] >= seen
    assert granite.metric("descant_repairs_total") == 0


def test_it_solves_a_sum_in_the_sandbox_and_is_prefilled_once(granite):
    question = "What is the sum of the integers from 1 to 4321? Use the python tool."
    body = {"input": question, "tools": [CODE]}
    first_prompt_tokens = wire.post(granite.http, f"{wire.RESPONSES}/input_tokens", **body).json()["input_tokens"]
    response = answered(granite.http, question, tools=[CODE], temperature=0, max_output_tokens=80)
    total = str(sum(range(4322)))
    assert kinds(response) == ["code_interpreter_call", "message"] and logs(response) == [f"{total}\n"]
    assert total in response["output"][-1]["content"][0]["text"].replace(",", "")
    assert response["usage"]["input_tokens_details"]["cached_tokens"] > first_prompt_tokens
