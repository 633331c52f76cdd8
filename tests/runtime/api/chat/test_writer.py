"""Chat replies and chunks, as the `openai` SDK reads them."""

import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.support import pages, wire
from tests.support.harmony import NEXT, call, final, think
from tests.support.scripted_engine import CACHED_TOKENS

MODES = ["chat", "chat-stream"]
FIND = wire.tools("chat", "find")
LONG = '{"q":  "' + "Münster 静夜思 %d " * 10 + '"}'
SCRIPTS = {
    "answer": think("想一想") + final('100% "sure" 🦩\n\u2028'),
    "calls": think() + call("find", LONG, NEXT) + call("find", "{}"),
    "preamble": f"<|channel|>commentary<|message|>One moment.{NEXT}" + call("find", '{"q":"x"}'),
    "empty": final(""),
}


def essence(completion):
    """What a streamed and a whole reply have in common."""
    return completion.usage, [
        (
            choice.index,
            choice.finish_reason,
            choice.message.content or None,
            getattr(choice.message, "reasoning", None),
            [(each.function.name, each.function.arguments) for each in choice.message.tool_calls or ()],
            choice.logprobs.content if choice.logprobs else [],
        )
        for choice in completion.choices
    ]


@pytest.mark.parametrize("options", [{}, {"n": 3}, {"logprobs": True, "top_logprobs": 2}], ids=str)
@pytest.mark.parametrize("script", SCRIPTS)
def test_the_sdk_accumulates_the_chunks_into_the_whole_reply(engine, http, script, options):
    marker = engine.stage(SCRIPTS[script], step=3).marker
    whole = ChatCompletion.model_validate(wire.ask(http, "chat", marker, tools=FIND, **options).raw)
    chunks = wire.ask(http, "chat-stream", marker, tools=FIND, stream_options={"include_usage": True}, **options).raw
    state = ChatCompletionStreamState()
    for chunk in chunks:
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk))
    assert essence(state.get_final_completion()) == essence(whole)
    assert len({(chunk["id"], chunk["created"], chunk["model"]) for chunk in chunks}) == 1


def test_a_tool_loop_through_the_sdks_stream_helper(engine, server):
    play = engine.stage(think() + call("find", '{"q":"x"}'), final("Found."))
    messages = [{"role": "user", "content": play.marker}]
    with server.sdk() as sdk:
        for _ in range(2):
            with sdk.chat.completions.stream(model="gpt-oss", messages=messages, tools=FIND) as stream:
                message = stream.get_final_completion().choices[0].message
            results = [{"role": "tool", "tool_call_id": each.id, "content": "1"} for each in message.tool_calls or ()]
            messages += [message, *results]
    assert message.content == "Found."
    assert "Think." in play.prompts[1]


def test_the_example_in_the_docs_runs(server, capsys):
    (example,) = pages.code_blocks(pages.section("api.md", "Chat Completions"))
    names = {}
    exec(example.replace("http://127.0.0.1:30000", server.url), names)
    names["client"].close()
    assert capsys.readouterr().out == "Hello."


def test_the_sdk_parses_an_answer_into_a_model(engine, server):
    class City(pydantic.BaseModel):
        name: str

    messages = [{"role": "user", "content": engine.stage(think() + final('{"name":"Münster"}')).marker}]
    with server.sdk() as sdk:
        completion = sdk.chat.completions.parse(model="gpt-oss", messages=messages, response_format=City)
    assert completion.choices[0].message.parsed == City(name="Münster")


def test_the_sdk_raises_when_the_engine_fails_mid_stream(engine, server):
    messages = [{"role": "user", "content": engine.stage(final("word " * 50), die_after=20).marker}]
    with server.sdk() as sdk, pytest.raises(openai.APIError, match="the engine failed"):
        list(sdk.chat.completions.create(model="gpt-oss", messages=messages, stream=True))


def test_arguments_go_out_while_the_call_is_still_being_written(engine, http):
    play = engine.stage(call("find", LONG), hold_after=30)
    path, body = wire.request_for("chat-stream", play.marker, tools=FIND)
    with http.stream("POST", path, json=body) as response:
        lines = response.iter_lines()
        assert next(line for line in lines if "ster" in line) and engine.running
        play.release()
        assert [line for line in lines if line][-1] == "data: [DONE]"


def test_each_choice_has_its_own_calls_and_ids(engine, http):
    marker = engine.stage(SCRIPTS["calls"], step=5).marker
    chunks = wire.ask(http, "chat-stream", marker, tools=FIND, n=3).raw
    for index in range(3):
        assert wire.chat_stream(chunks, index).calls == [("find", LONG), ("find", "{}")]
    choices = wire.ask(http, "chat", marker, tools=FIND, n=3).raw["choices"]
    assert len({each["id"] for choice in choices for each in choice["message"]["tool_calls"]}) == 6


def test_a_message_with_only_calls_has_null_content_and_one_name_for_reasoning(engine, http):
    message = wire.ask(http, "chat", engine.stage(SCRIPTS["calls"], step=9).marker, tools=FIND).raw["choices"][0]
    assert (message["message"]["content"], message["message"]["reasoning"]) == (None, "Think.")
    assert "reasoning_content" not in message["message"]


def test_a_custom_tools_call_has_its_input_as_written(engine, http):
    marker = engine.stage("<|channel|>commentary to=functions.sh<|message|>echo 'ü'<|call|>").marker
    body = {"tools": [{"type": "custom", "custom": {"name": "sh"}}]}
    whole = ChatCompletion.model_validate(wire.send(http, "chat", marker, **body).json())
    assert whole.choices[0].message.tool_calls[0].custom.model_dump() == {"name": "sh", "input": "echo 'ü'"}
    deltas = [chunk["choices"][0]["delta"] for chunk in wire.events(wire.send(http, "chat-stream", marker, **body))]
    assert "".join(part["custom"]["input"] for delta in deltas for part in delta.get("tool_calls", ())) == "echo 'ü'"


@pytest.mark.parametrize("mode", MODES)
def test_reasoning_can_be_excluded(engine, http, mode):
    reply = wire.ask(http, mode, engine.stage(think() + final("Yes.")).marker, reasoning={"exclude": True})
    assert (reply.reasoning, reply.text) == ("", "Yes.")


@pytest.mark.parametrize("mode", MODES)
def test_a_cut_off_call_ends_in_length(engine, http, mode):
    reply = wire.ask(http, mode, engine.stage(call("find", LONG)).marker, tools=FIND, max_tokens=30)
    assert (reply.finish, reply.text) == ("length", "")
    assert LONG.startswith(reply.calls[0][1].removesuffix("\ufffd"))


def test_usage_counts_the_prompt_once_and_the_output_of_every_choice(engine, http):
    play = engine.stage(think("one two three") + final("Yes."))
    usage = wire.ask(http, "chat", play.marker, n=2).raw["usage"]
    prompt, output = len(play.requests[0]["input_ids"]), 2 * len(play.turns[0])
    assert usage == {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens_details": {"reasoning_tokens": 2 * len(engine.encode("<|message|>one two three"))},
    }


def test_a_stream_has_usage_only_when_asked(http):
    assert not any("usage" in chunk for chunk in wire.ask(http, "chat-stream", "Hi.").raw)
    *chunks, last = wire.ask(http, "chat-stream", "Hi.", stream_options={"include_usage": True}).raw
    assert all(chunk["usage"] is None for chunk in chunks)
    assert last["choices"] == [] and last["usage"]["completion_tokens"] == 6


def test_logprobs_cover_the_answer_only(engine, http):
    reply = wire.ask(http, "chat", engine.stage(think() + final("Yes 🦩")).marker, logprobs=True, top_logprobs=2)
    content = reply.raw["choices"][0]["logprobs"]["content"]
    assert b"".join(bytes(token["bytes"]) for token in content).decode() == "Yes 🦩"
    assert {tuple(other["logprob"] for other in token["top_logprobs"]) for token in content} == {(-0.5, -1.5)}
