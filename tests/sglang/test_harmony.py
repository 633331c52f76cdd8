"""Harmony through the real scheduler and radix cache."""

import json
import secrets
import shutil

import pytest

from tests.support import o200k, real_engine, servers, wire
from tests.support.harmony import call, final, think
from tests.support.servers import eventually

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = wire.tools("chat", "get_weather", description="The weather in a city now.", parameters=CITY)


def weather_loop(server, question):
    """Two choices of a call, then two of the answer that follows its result."""
    messages = [{"role": "user", "content": question}]

    def two_choices():
        chunks = wire.events(wire.post(server.http, wire.CHAT, messages=messages, tools=TOOLS, n=2, stream=True))
        return [wire.chat_stream(chunks, index) for index in range(2)]

    calls = two_choices()
    name, arguments = calls[0].calls[0]
    made = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
    messages.append({"role": "assistant", "reasoning": calls[0].reasoning, "tool_calls": [made]})
    messages.append({"role": "tool", "tool_call_id": "call_1", "content": "17 °C, rain"})
    return calls, two_choices()


@pytest.mark.sglang
def test_a_tool_loop_with_two_choices(embedded, replay):
    marker = replay.stage(think("查天气。") + call("get_weather", '{"city":"Münster 🦆"}'), think() + final("17 °C ☔"))
    calls, answers = weather_loop(embedded, marker)
    assert (
        calls
        == [wire.Reply("查天气。", "", [("get_weather", '{"city":"Münster 🦆"}')], "tool_calls", calls[0].raw)] * 2
    )
    assert answers == [wire.Reply("Think.", "17 °C ☔", [], "stop", answers[0].raw)] * 2


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no CUDA device")
def test_the_same_loop_on_gpt_oss_20b():
    with servers.started("--model-path", "openai/gpt-oss-20b", env={"HF_HUB_OFFLINE": "0"}) as server:
        server.wait_until_up(seconds=3600)
        calls, answers = weather_loop(server, "What is the weather in Münster? Use the tool, and keep the umlaut.")
    for choice in calls:
        assert choice.reasoning and choice.finish == "tool_calls"
        assert "Münster" in json.loads(choice.calls[0][1])["city"]
    assert all("17" in choice.text and choice.finish == "stop" for choice in answers)


@pytest.mark.sglang
def test_a_client_that_returns_only_the_calls_never_prefills_a_token_twice(embedded, replay):
    other_spelling = " to=functions.get_weather<|channel|>commentary json<|message|>"
    steps = [
        think(f"Step {step}: 下一个。") + other_spelling + f'{{ "city" :"Münster {step}"}}<|call|>'
        for step in range(10)
    ]
    messages, seen = [{"role": "user", "content": replay.stage(*steps, final("Done."))}], 0
    for _ in range(11):
        reply = wire.post(embedded.http, wire.CHAT, messages=messages, tools=TOOLS).json()
        # The last token of a generation is never fed back, so it has no place in the cache. A page is one token.
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= seen - 1
        seen = reply["usage"]["total_tokens"]
        for made in reply["choices"][0]["message"].get("tool_calls", ()):
            made["function"]["arguments"] = json.dumps(json.loads(made["function"]["arguments"]))
            messages.append({"role": "assistant", "content": None, "tool_calls": [made]})
            messages.append({"role": "tool", "tool_call_id": made["id"], "content": "Rain."})
    assert (len(messages), reply["choices"][0]["message"]["content"]) == (21, "Done.")


@pytest.mark.sglang
def test_a_cache_salt_keeps_prefixes_apart(embedded, replay):
    marker, one, other = replay.stage(final("Hi.")), secrets.token_hex(), secrets.token_hex()
    usages = [wire.ask(embedded.http, "responses", marker, cache_salt=salt).raw["usage"] for salt in (one, one, other)]
    assert [usage["input_tokens_details"]["cached_tokens"] for usage in usages] == [0, usages[0]["input_tokens"] - 1, 0]


@pytest.mark.sglang
def test_sglangs_own_metrics_see_a_first_token_before_the_request_ends(embedded, replay):
    names = "time_to_first_token", "e2e_request_latency", "inter_token_latency"

    def counts():
        return [embedded.metric(f"sglang:{name}_seconds_count") for name in names]

    first_tokens, ends, gaps = counts()
    script = final("word " * 100)
    messages = [{"role": "user", "content": replay.stage(script, pace=0.04)}]
    with embedded.http.stream("POST", wire.CHAT, json={"messages": messages, "stream": True}) as response:
        assert counts() == [first_tokens + 1, ends, gaps]
        response.read()
    eventually(lambda: counts() == [first_tokens + 1, ends + 1, gaps + len(o200k.encode(script)) - 1])


@pytest.mark.sglang
def test_choices_share_their_prefill(embedded, replay):
    before = embedded.metric("sglang:cached_tokens_total")
    reply = wire.ask(embedded.http, "chat", replay.stage(final("Hi.")), n=4, cache_salt=secrets.token_hex())
    shared = 3 * (reply.raw["usage"]["prompt_tokens"] - 1)
    eventually(lambda: embedded.metric("sglang:cached_tokens_total") - before == shared)


@pytest.mark.sglang
@pytest.mark.parametrize("path", [wire.CHAT, wire.RESPONSES])
def test_a_disconnect_empties_the_engine(embedded, replay, path):
    turns = [{"role": "user", "content": replay.stage(think("on and " * 20_000), pace=0.01)}]
    with embedded.http.stream("POST", path, json={"messages": turns, "input": turns, "n": 3, "stream": True}) as reply:
        lines = reply.iter_lines()
        next(line for line in lines if " and" in line)
        eventually(lambda: real_engine.requests_in_engine(embedded))
    eventually(lambda: not real_engine.requests_in_engine(embedded), 30)


@pytest.mark.sglang
def test_logprobs_and_logit_bias_come_from_the_sampler(embedded):
    (token,) = o200k.encode(" duck")
    asked = {"reasoning_effort": "none", "logit_bias": {token: 100}, "logprobs": True, "top_logprobs": 2}
    reply = wire.ask(embedded.http, "chat", "Hello", max_tokens=3, **asked)
    entries = reply.raw["choices"][0]["logprobs"]["content"]
    assert (reply.text, reply.finish) == (" duck" * 3, "length")
    assert [(entry["token"], len(entry["top_logprobs"])) for entry in entries] == [(" duck", 2)] * 3


@pytest.mark.sglang
def test_a_prompt_may_fill_the_context_but_not_pass_it(embedded, replay):
    room = embedded.http.get("/v1/models").json()["data"][0]["max_model_len"]
    tail = o200k.encode(replay.stage("one two three"))
    prompt = [1] * (room - 1 - len(tail)) + tail
    assert wire.post(embedded.http, "/v1/completions", prompt=prompt).json()["choices"][0]["text"] == "one"
    refusal = embedded.http.post("/v1/completions", json={"prompt": [1, *prompt]})
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, "context_length_exceeded")
