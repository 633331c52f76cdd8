"""What goes out: the events, their order, and their fit to the SDK's and the Open Responses types."""

import typing

import openresponses_types.types as open_responses
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from tests.support import servers, wire
from tests.support.event_types import OPEN_EVENTS, by_type
from tests.support.harmony import NEXT, call, final, think
from tests.support.responses import FIND, SEALED, create, refusal, results, resume, retrieve, stream, user
from tests.support.scripted_engine import CACHED_TOKENS
from tests.support.websocket import Socket
from tests.support.wire import RESPONSES

PREAMBLE = f"<|channel|>commentary<|message|>One moment.{NEXT}"
LONG = think() + final("word " * 50)
JSON_FORMAT = {"format": {"type": "json_schema", "name": "answer", "schema": {"type": "object"}}}
NAMED = {"type": "function", "name": "find"}
# What the model writes, how the engine plays it, and what the request asks for.
CASES = {
    "answer": (think() + final("Yes, 100% 🦆."), {}, {"instructions": "Be brief.", "metadata": {"a": "b"}}),
    "calls": (think() + PREAMBLE + call("find", "{}", NEXT) + call("find", '{"q": "x"}'), {}, {"tools": FIND}),
    "sealed": (think() + call("find", "{}"), {}, {"tools": FIND, "tool_choice": NAMED, **SEALED}),
    "allowed": (call("find", "{}"), {}, {"tools": FIND, "tool_choice": {"type": "allowed_tools", "tools": [NAMED]}}),
    "logprobs": (final("Yes 🦆."), {}, {"include": ["message.output_text.logprobs"], "top_logprobs": 2}),
    "schema": (final("{}"), {}, {"text": JSON_FORMAT, "reasoning": {"effort": "minimal", "summary": "auto"}}),
    "cut-off": (LONG, {}, {"max_output_tokens": 20, "truncation": "auto"}),
    "failure": (LONG, {"die_after": 20}, {}),
    "background": (think() + final("Yes."), {}, {"background": True}),
}
CUSTOM = (
    "<|channel|>commentary to=functions.patch<|message|>+é<|call|>",
    {},
    {"tools": [{"type": "custom", "name": "patch"}]},
)


SDK_EVENTS = by_type(typing.get_args(typing.get_args(ResponseStreamEvent)[0]))


def events_of(engine, http, case):
    output, options, body = case
    return stream(http, engine.stage(output, **options).marker, **body)


def assert_valid(events, models):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    for event in events:
        models[event["type"]].model_validate(event)
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]


def outline(events):
    kinds = [event["type"].removeprefix("response.") for event in events]
    return [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind != before]


@pytest.mark.parametrize("case", [*CASES.values(), CUSTOM], ids=[*CASES, "custom"])
def test_events_fit_the_sdk_types(engine, http, case):
    assert_valid(events_of(engine, http, case), SDK_EVENTS)


def test_the_lifecycle(engine, http):
    play = engine.stage(think() + PREAMBLE + call("find", '{"q": "x"}'))
    reply = wire.post(http, RESPONSES, input=play.marker, tools=FIND, stream=True)
    events = wire.events(reply)
    assert outline(events) == [
        *("created", "in_progress"),
        *("output_item.added", "content_part.added", "reasoning_text.delta"),
        *("reasoning_text.done", "content_part.done", "output_item.done"),
        *("output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done"),
        *("output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done"),
        "completed",
    ]
    named = [line.removeprefix("event: ") for line in reply.text.splitlines() if line.startswith("event: ")]
    assert named == [event["type"] for event in events] and "[DONE]" not in reply.text
    assert wire.responses_stream(events).raw == retrieve(http, events[0]["response"]["id"])


def test_a_whole_response_repeats_its_settings_and_counts_its_tokens(engine, http):
    play = engine.stage(think("One two three") + final("Yes."))
    settings = {"instructions": "Be brief.", "metadata": {"k": "v"}, "temperature": 0.5, "max_output_tokens": 99}
    response = create(http, play.marker, reasoning={"effort": "high"}, unknown_field=1, **settings)
    parsed = Response.model_validate(response)
    assert settings.items() <= response.items()
    assert (parsed.model, parsed.status, parsed.output_text) == ("gpt-oss", "completed", "Yes.")
    assert parsed.reasoning.effort == "high" and "Reasoning: high" in play.prompts[0]
    usage, prompt_tokens = parsed.usage, len(play.requests[0]["input_ids"])
    assert (usage.input_tokens, usage.output_tokens) == (prompt_tokens, len(play.turns[0]))
    assert usage.total_tokens == prompt_tokens + len(play.turns[0])
    assert usage.input_tokens_details.cached_tokens == CACHED_TOKENS
    assert 3 <= usage.output_tokens_details.reasoning_tokens < len(engine.encode(think("One two three")))


@pytest.mark.parametrize("mode", ["responses", "responses-stream"])
@pytest.mark.parametrize(
    ("output", "statuses"),
    [
        (think("word " * 50), ["incomplete"]),
        (LONG, ["completed", "incomplete"]),
        (think() + call("find", '{"q": "' + "word " * 50), ["completed", "incomplete"]),
    ],
    ids=["reasoning", "text", "call"],
)
def test_the_token_limit_makes_the_response_and_its_last_item_incomplete(engine, http, mode, output, statuses):
    response = wire.ask(http, mode, engine.stage(output).marker, tools=FIND, max_output_tokens=30).raw
    assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
    assert [item["status"] for item in response["output"]] == statuses


def test_an_engine_failure_is_a_failed_response_with_a_message(engine, http):
    last = events_of(engine, http, CASES["failure"])[-1]
    response = last["response"]
    assert (last["type"], response["error"]["code"]) == ("response.failed", "server_error")
    assert "engine" in response["error"]["message"] and response["output"][-1]["status"] == "incomplete"
    assert retrieve(http, response["id"]) == response


def test_an_engine_failure_without_a_stream_is_an_http_error(engine, http):
    reply = http.post(RESPONSES, json={"input": engine.stage(LONG, die_after=20).marker})
    assert reply.status_code >= 500 and "engine" in reply.json()["error"]["message"]


def test_what_the_engine_refuses_is_a_400_before_the_stream_or_a_failed_background_response(engine, http):
    marker = engine.stage(LONG, refusal="No such grammar").marker
    assert refusal(http.post(RESPONSES, json={"input": marker, "stream": True}))[0] == 400
    error = resume(http, create(http, marker, background=True)["id"])[-1]["response"]["error"]
    assert error["code"] == "invalid_prompt" and "No such grammar" in error["message"]


def test_logprobs_cover_the_text_in_the_deltas_and_in_the_item(engine, http):
    events = events_of(engine, http, CASES["logprobs"])
    entries = events[-1]["response"]["output"][0]["content"][0]["logprobs"]
    assert bytes(byte for entry in entries for byte in entry["bytes"]).decode() == "Yes 🦆."
    assert {(entry["logprob"], len(entry["top_logprobs"])) for entry in entries} == {(-0.5, 2)}
    assert [entry for event in events if "delta" in event for entry in event["logprobs"]] == entries


@pytest.mark.parametrize("words", [2, 1500], ids=["short", "megabytes"])
@pytest.mark.parametrize("way", ["http", "resumed", "websocket", "lane"])
def test_each_closing_event_repeats_the_logprobs(engine, server, way, words):
    marker = engine.stage(final(" word" * words)).marker
    asked = {"include": ["message.output_text.logprobs"], "top_logprobs": 20}
    if way in ("http", "resumed"):
        events = stream(server.http, marker, background=way == "resumed", **asked)
        if way == "resumed":
            assert resume(server.http, events[0]["response"]["id"]) == events
    else:
        lane = {"stream_id": "side"} if way == "lane" else {}
        with Socket(server) as socket:
            events = socket.stream(marker, **asked, **lane)
        assert {event.get("stream_id") for event in events} == {lane.get("stream_id")}
    entries = [entry for event in events if "delta" in event for entry in event["logprobs"]]
    *_, text_done, part_done, item_done, last = events
    assert len(entries) == words and [event["sequence_number"] for event in events] == list(range(len(events)))
    for holder in text_done, part_done["part"], item_done["item"]["content"][0]:
        assert holder["logprobs"] == entries
    assert last["response"]["output"] == [item_done["item"]]


def test_the_sdk_accumulates_a_tool_loop_with_a_parsed_answer(engine, server):
    class Answer(pydantic.BaseModel):
        city: str

    play = engine.stage(think("MY-PLAN") + call("find", '{"q": "x"}'), think() + final('{"city": "Münster"}'))
    responses, items = server.sdk().responses, [user(play.marker)]
    with responses.stream(model="gpt-oss", input=items, tools=FIND, **SEALED) as events:
        snapshots = [event.snapshot for event in events if event.type == "response.function_call_arguments.delta"]
        first = events.get_final_response()
    items += [*first.output, *results(first.model_dump())]
    with responses.stream(model="gpt-oss", input=items, tools=FIND, text_format=Answer, **SEALED) as events:
        assert events.get_final_response().output_parsed == Answer(city="Münster")
    assert snapshots[-1] == '{"q": "x"}' and "MY-PLAN" in play.prompts[1]


@pytest.mark.slow
def test_summary_mode_shows_reasoning_as_a_summary_and_reads_it_back(engine):
    with servers.attached(engine, "--reasoning-events", "summary", "--call-record-mb", 0) as server:
        for case in CASES.values():
            assert_valid(events_of(engine, server.http, case), SDK_EVENTS)
        play = engine.stage(think("MY-PLAN") + call("find", "{}"), final("Found."))
        events = stream(server.http, play.marker, tools=FIND, store=False)
        assert outline(events)[2:8] == [
            *("output_item.added", "reasoning_summary_part.added", "reasoning_summary_text.delta"),
            *("reasoning_summary_text.done", "reasoning_summary_part.done", "output_item.done"),
        ]
        first = events[-1]["response"]
        assert first["output"][0]["summary"] == [{"type": "summary_text", "text": "MY-PLAN"}]
        create(server.http, [user(play.marker), *first["output"], *results(first)], tools=FIND)
        assert "<|channel|>analysis<|message|>MY-PLAN<|end|>" in play.prompts[1]


@pytest.mark.slow
def test_open_responses_mode_fits_that_specification(engine, open_server):
    http = open_server.http
    for case in CASES.values():
        assert_valid(events_of(engine, http, case), OPEN_EVENTS)
    marker = engine.stage(think() + final("Yes.")).marker
    assert outline(stream(http, marker))[4:6] == ["reasoning.delta", "reasoning.done"]
    assert open_responses.ResponseResource.model_validate(create(http, marker)).status == "completed"
    replies = [wire.post(http, RESPONSES, input=marker, stream=True, background=flag) for flag in (False, True)]
    replies.append(http.get(f"{RESPONSES}/{wire.events(replies[1])[0]['response']['id']}?stream=true"))
    assert all(reply.text.endswith("}\n\ndata: [DONE]\n\n") for reply in replies)
