"""What comes back, streamed and whole."""

from unittest.mock import ANY

import pytest

from tests.support import messages, o200k, wire
from tests.support.harmony import NEXT, call, final, think
from tests.support.messages import FIND, assistant, create, error_of, kinds, send, text, user
from tests.support.scripted_engine import CACHED_TOKENS

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
PREAMBLE = f"<|channel|>commentary<|message|>One moment.{NEXT}"
EAGER = FIND | {"eager_input_streaming": True}


@both_ways
def test_thinking_and_an_answer(engine, http, stream):
    play = engine.stage(think("静夜思 100%") + final("Yes 🦩"))
    message = create(http, play.marker, stream=stream)
    on_chat = wire.ask(http, "chat", play.marker).raw["usage"]
    prompt_tokens = len(play.requests[0]["input_ids"])
    assert message == {
        "id": ANY,
        "type": "message",
        "role": "assistant",
        "model": "gpt-oss",
        "content": [{"type": "thinking", "thinking": "静夜思 100%", "signature": ANY}, text("Yes 🦩")],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": prompt_tokens - CACHED_TOKENS,
            "cache_read_input_tokens": CACHED_TOKENS,
            "cache_creation_input_tokens": 0,
            "output_tokens": len(play.turns[0]),
            "output_tokens_details": {"thinking_tokens": on_chat["completion_tokens_details"]["reasoning_tokens"]},
        },
    }
    assert message["content"][0]["signature"]


def test_a_stream_starts_with_the_usage_of_its_prompt(engine, http):
    start, *_, ending, _ = messages.events(send(http, engine.stage(final("Yes.")).marker, stream=True).text)
    for name in "input_tokens", "cache_read_input_tokens":
        assert start["message"]["usage"][name] == ending["usage"][name] > 0


@both_ways
@pytest.mark.parametrize("tool", [FIND, EAGER], ids=["held", "eager"])
def test_calls_keep_their_order_among_thinking_and_text(engine, http, stream, tool):
    script = think("A") + PREAMBLE + call("find", '{"q": "a"}', NEXT) + think("B") + call("find", f'{{"n": {2**70}}}')
    message = create(http, engine.stage(script).marker, tools=[tool], stream=stream)
    assert kinds(message) == ["thinking", "text", "tool_use", "thinking", "tool_use"]
    assert [block["input"] for block in message["content"][2::2]] == [{"q": "a"}, {"n": 2**70}]
    assert (message["content"][1], message["stop_reason"]) == (text("One moment."), "tool_use")


@pytest.mark.parametrize(
    ("start", "tool", "headers"),
    [(think(), EAGER, {}), (think(), FIND, {"anthropic-beta": "a,fine-grained-tool-streaming-1"}), ("", FIND, {})],
    ids=["field", "header", "no thinking"],
)
def test_an_input_streams_as_it_is_written_when_no_signature_waits_for_it(engine, http, start, tool, headers):
    play = engine.stage(start + call("find", '{"q": "' + "word " * 40 + '"}'), hold_after=35, step=5)
    body = messages.body_for(play.marker, tools=[tool], stream=True)
    with http.stream("POST", messages.PATH, json=body, headers=headers) as response:
        assert any("input_json_delta" in line and "word" in line for line in response.iter_lines())


@both_ways
@pytest.mark.parametrize("tool", [FIND, EAGER], ids=["held", "eager"])
def test_malformed_arguments_reach_the_client_and_return_as_written(engine, http, stream, tool):
    arguments = '{"q": "rm -r /tmp/a" b"}'
    play = engine.stage(think() + call("find", arguments), final("Sorry."))
    message = create(http, play.marker, tools=[tool], stream=stream)
    tool_input = message["content"][-1]["input"]
    assert (tool_input["INVALID_JSON"], tool_input.get("q")) == (arguments, None)
    create(http, [user(play.marker), *messages.answered(message)], tools=[tool])
    assert play.prompts[1].startswith(play.prompts[0] + think() + call("find", arguments))


@both_ways
def test_a_call_that_the_limit_cuts_off_is_not_lost(engine, http, stream):
    play = engine.stage(think() + call("find", '{"q": "' + "word " * 40 + '"}'))
    message = create(http, play.marker, tools=[FIND], stream=stream, max_tokens=30)
    assert message["content"][-1]["input"]["INVALID_JSON"].startswith('{"q": "word word')
    assert message["stop_reason"] == "max_tokens"


@both_ways
def test_it_names_the_stop_sequence(engine, http, stream):
    play = engine.stage(think("END") + final("One, two END three"))
    message = create(http, play.marker, stop_sequences=["three", "o EN", "o END"], stream=stream)
    assert message["content"][-1] == text("One, tw")
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", "o EN")


@both_ways
def test_omitted_thinking_has_only_a_signature_and_disabled_thinking_no_block(engine, http, stream):
    play = engine.stage(think("Secret.") + call("find", "{}"))
    omitted = create(
        http, play.marker, tools=[FIND], stream=stream, thinking={"type": "adaptive", "display": "omitted"}
    )
    assert omitted["content"][0]["thinking"] == "" and omitted["content"][0]["signature"]
    disabled = create(http, play.marker, tools=[FIND], stream=stream, thinking={"type": "disabled"})
    assert kinds(disabled) == ["tool_use"]


@both_ways
def test_a_prefill_is_continued_and_not_repeated(engine, http, stream):
    play = engine.stage(" is 42.<|return|>")
    message = create(http, [user(play.marker), assistant("The answer")], stream=stream)
    assert play.prompts[0].endswith("<|start|>assistant<|channel|>final<|message|>The answer")
    assert message["content"] == [text(" is 42.")]


@both_ways
def test_a_limit_of_zero_only_fills_the_cache(engine, http, stream):
    play = engine.stage("Words and more words.")
    message = create(http, play.marker, max_tokens=0, stream=stream)
    assert (message["content"], message["stop_reason"], message["usage"]["output_tokens"]) == ([], "max_tokens", 0)
    assert play.requests[0]["sampling_params"]["max_new_tokens"] <= 1


@pytest.mark.slow
def test_a_large_limit_is_cut_to_the_context_and_a_long_prompt_is_refused_in_claude_codes_words(engine, http):
    play = engine.stage(final("word " * 400), step=50)
    message = create(http, play.marker + " a" * (o200k.CONTEXT - 300), max_tokens=32000)
    assert message["stop_reason"] == "model_context_window_exceeded"

    body = messages.body_for(" a" * o200k.CONTEXT, stream=True)
    count = http.post("/v1/messages/count_tokens", json=body).json()["input_tokens"]
    context = http.get("/v1/models").json()["data"][0]["max_model_len"]
    assert error_of(http.post(messages.PATH, json=body)) == f"prompt is too long: {count} tokens > {context} maximum"
    assert error_of(send(http, "a" * 40 * o200k.CONTEXT)).startswith("prompt is too long")


@pytest.mark.parametrize(
    ("refusal", "start"),
    [
        ("The input (90 tokens) is longer than the model's context length (80 tokens).", "90 tokens > 80 maximum"),
        ("Input length (80 tokens) exceeds the maximum allowed length (80 tokens).", "80 tokens > 79 maximum"),
        ("Multimodal prompt is too long after expanding multimodal tokens.", "the engine refused"),
        ("Requested token count exceeds the model's maximum context length of 80 tokens.", "the engine refused"),
    ],
)
def test_an_overflow_that_only_the_engine_sees_is_worded_alike(engine, http, refusal, start):
    response = send(http, engine.stage(final("No."), refusal=refusal).marker, stream=True)
    assert error_of(response).startswith(f"prompt is too long: {start}")


def test_an_engine_that_fails_gives_an_error_event_after_all_that_was_written(engine, http):
    play = engine.stage(think() + call("find", '{"q": "' + "word " * 40 + '"}'), die_after=30)
    *_, delta, stop, error = messages.events(send(http, play.marker, tools=[FIND], stream=True).text)
    assert "word word" in delta["delta"]["partial_json"] and stop["type"] == "content_block_stop"
    assert error == {"type": "error", "error": {"type": "api_error", "message": ANY}}
    assert "the engine failed" in error_of(send(http, play.marker, tools=[FIND]), 502, "api_error")


@both_ways
def test_claude_code_hears_the_name_that_it_asked_for(http, stream):
    message = create(http, "Hi.", {"x-claude-code-session-id": "1"}, model="default", stream=stream)
    assert (message["model"], create(http, "Hi.", model="default", stream=stream)["model"]) == ("default", "gpt-oss")
