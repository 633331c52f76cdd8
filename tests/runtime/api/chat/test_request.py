"""What a Chat request sends to the engine, and what is refused."""

import ast
import importlib.util
from pathlib import Path

import pytest

from parsers.errors import InvalidRequestError
from runtime.api.chat.request import ChatRequest
from runtime.api.completions.request import CompletionRequest
from runtime.api.responses.request import ResponsesRequest
from runtime.api.unsupported import refuse_foreign_fields
from tests.support import o200k, wire
from tests.support.harmony import final, think

HI = {"role": "user", "content": "Hi."}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q":  1}'}}
FIND = wire.tools("chat", "find")


def sent(engine, http, **body):
    play = engine.stage(final("Yes."))
    wire.ask(http, "chat", play.marker, **body)
    return play.requests


def prompt(http, *messages, **body):
    return wire.post(http, "/v1/render", messages=messages, **body).json()["text"]


def test_a_plain_request_sets_only_the_stop_tokens_and_no_limit(engine, http):
    (request,) = sent(engine, http)
    assert request["sampling_params"] == {"max_new_tokens": None, "stop_token_ids": sorted(o200k.EOS)}
    assert request.keys() == {"rid", "input_ids", "sampling_params", "stream"}


def test_sampling_parameters_reach_the_engine(engine, http):
    parameters = {"temperature": 0, "top_p": 0.5, "top_k": 7, "min_p": 0.1, "logit_bias": {"11": -100}}
    parameters |= {"frequency_penalty": -1, "presence_penalty": 1, "repetition_penalty": 1.1, "ignore_eos": True}
    (request,) = sent(engine, http, cache_salt="tenant", **parameters)
    assert parameters.items() <= request["sampling_params"].items()
    assert request["cache_salt"] == "tenant"


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ({"top_p": 0}, {"top_p": 1, "top_k": 1}),
        ({"top_k": 0}, {"top_k": -1}),
        ({"max_tokens": 9}, {"max_new_tokens": 9}),
        ({"max_tokens": 9, "max_completion_tokens": 8}, {"max_new_tokens": 8}),
        ({"seed": 0}, {"sampling_seed": 0}),
        ({"min_tokens": 3}, {"min_new_tokens": 3}),
        ({"stop_token_ids": [7]}, {"stop_token_ids": sorted([7, *o200k.EOS])}),
    ],
)
def test_parameters_are_spelled_as_sglang_takes_them(engine, http, asked, given):
    assert given.items() <= sent(engine, http, **asked)[0]["sampling_params"].items()


def test_a_limit_past_the_context_is_cut_to_what_is_left(engine, http):
    (request,) = sent(engine, http, max_tokens=10**9)
    context = http.get("/v1/models").json()["data"][0]["max_model_len"]
    assert len(request["input_ids"]) + request["sampling_params"]["max_new_tokens"] == context


@pytest.mark.parametrize("seed", [1, -1, 2**64 - 1])
def test_each_choice_has_its_own_repeatable_seed(engine, http, seed):
    first, second = (
        {request["sampling_params"]["sampling_seed"] for request in sent(engine, http, seed=seed, n=3)} for _ in "12"
    )
    assert first == second and len(first) == 3
    assert all(0 <= each < 2**63 for each in first)


def test_unknown_fields_and_nulls_are_ignored(http):
    nulls = dict.fromkeys(ChatRequest.model_fields.keys() - {"messages"})
    reply = wire.post(http, wire.CHAT, messages=[HI | {"cache_control": {}}], made_up=[1], **nulls)
    assert wire.chat_reply(reply.json()).text == "Hello."


@pytest.mark.parametrize("model", ["gpt-oss", "default", ""])
def test_the_model_may_be_named_or_not(http, model):
    assert wire.ask(http, "chat", "Hi.", model=model).raw["model"] == "gpt-oss"


def test_another_model_is_not_found(http):
    error = wire.error_of(wire.send(http, "chat-stream", "Hi.", model="gpt-4"), 404)
    assert (error["code"], error["param"]) == ("model_not_found", "model")


def part(**fields):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}, fields]}]}


REFUSED = [
    ({"messages": []}, "messages"),
    ({"messages": None}, "messages"),
    ({"messages": "Hi."}, "messages"),
    ({"messages": [{"content": "Hi."}]}, "messages[0].role"),
    ({"messages": [HI, {"role": "wizard", "content": "Hi."}]}, "messages[1].role"),
    ({"messages": [{"role": "user"}]}, "messages[0].content"),
    ({"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
    (part(type="input_audio", input_audio={}), "messages[0].content[1].type"),
    (part(type="text"), "messages[0].content"),
    (part(type="image_url", image_url={}), "messages[0].content[1].image_url.url"),
    (part(type="image_url", image_url={"url": "data:,"}), "messages"),
    ({"messages": [{"role": "system", "content": [{"type": "image_url", "image_url": "data:,"}]}]}, "messages[0]"),
    ({"messages": [HI, {"role": "tool", "tool_call_id": "c1", "content": "1"}]}, "messages[1].tool_call_id"),
    ({"messages": [HI, {"role": "assistant", "tool_calls": [{"id": "c1"}]}]}, "messages[1].tool_calls"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"max_completion_tokens": -1}, "max_completion_tokens"),
    ({"temperature": 2.1}, "temperature"),
    ({"top_p": "high"}, "top_p"),
    ({"n": 0}, "n"),
    ({"stop": [1]}, "stop[0]"),
    ({"top_logprobs": 2}, "top_logprobs"),
    ({"logit_bias": {"999999": 1}}, "logit_bias"),
    ({"logit_bias": {"1": 101}}, "logit_bias.1"),
    ({"logit_bias": {"one": 1}}, "logit_bias.one"),
    ({"reasoning_effort": "great"}, "reasoning_effort"),
    ({"tools": [{"type": "function"}]}, "tools[0].function"),
    ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
    ({"tools": wire.tools("chat", "two words")}, "tools[0].function.name"),
    ({"tools": FIND * 2}, "tools"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"tool_choice": "any", "tools": FIND}, "tool_choice"),
    ({"tool_choice": {"type": "function"}, "tools": FIND}, "tool_choice"),
    ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
    ({"response_format": {"type": "yaml"}}, "response_format.type"),
    ({"documents": ["A fact."]}, "documents"),
    ({"regex": "("}, "regex"),
    ({"regex": "a", "response_format": {"type": "json_object"}}, "response_format"),
    ({"guided_json": "{"}, "guided_json"),
    ({"guided_json": {"type": "colour"}}, "guided_json.type"),
    ({"structured_outputs": {"structural_tag": "{}"}}, "structured_outputs.structural_tag"),
    ({"min_tokens": 5, "max_tokens": 4}, "min_tokens"),
    ({"min_tokens": 5, "regex": "a"}, "min_tokens"),
    ({"stop_token_ids": [999999]}, "stop_token_ids"),
    ({"stop_token_ids": [-1]}, "stop_token_ids"),
    ({"chat_template_kwargs": {"reasoning_effort": "great"}}, "chat_template_kwargs.reasoning_effort"),
    ({"chat_template_kwargs": {"enable_thinking": "no"}}, "chat_template_kwargs.enable_thinking"),
    ({"chat_template_kwargs": {"builtin_tools": ["python"]}}, "chat_template_kwargs.builtin_tools"),
    ({"messages": [HI | {"tools": FIND}]}, "messages[0].tools"),
    ({"messages": [HI, {"role": "tool", "content": "1"}]}, "messages[1].tool_call_id"),
    ({"messages": [HI, {"role": "assistant", "tool_calls": [CALL], "prefix": True}]}, "messages"),
    ({"messages": [HI, {"role": "assistant", "content": "{", "prefix": True}], "regex": "a"}, "messages"),
    (part(type="thinking", thinking="Hm."), "messages[0].content[1].type"),
    ({"modalities": ["text", "audio"]}, "modalities[1]"),
]
UNSUPPORTED = {
    "audio": {"voice": "alloy"},
    "functions": [{"name": "find"}],
    "function_call": "auto",
    "web_search_options": {},
    "ebnf": 'root ::= "a"',
    "stop_regex": "a+",
    "no_stop_trim": True,
    "bad_words": ["no"],
    "echo": True,
    "add_generation_prompt": False,
    "separate_reasoning": False,
    "guided_grammar": 'root ::= "a"',
}


@pytest.mark.parametrize(("body", "param"), REFUSED, ids=[param for _, param in REFUSED])
def test_a_mistake_is_named_before_the_stream_opens(http, body, param):
    error = wire.error_of(wire.send(http, "chat-stream", "Hi.", **body))
    assert (error["param"], error["type"]) == (param, "invalid_request_error")


@pytest.mark.parametrize("field", UNSUPPORTED)
def test_a_known_field_that_cannot_be_honoured_is_named(http, field):
    error = wire.error_of(wire.send(http, "chat", "Hi.", **{field: UNSUPPORTED[field]}))
    assert (error["param"], error["code"]) == (field, "unsupported_parameter")


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_tool_loop_is_rendered_with_its_reasoning_and_arguments_as_sent(http, field):
    reply = {"role": "assistant", "content": None, field: "Look.", "tool_calls": [CALL | {"index": 0}]}
    result = {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "Sunny."}]}
    text = prompt(http, HI, reply, result, tools=FIND)
    assert "analysis<|message|>Look.<|end|>" in text and '<|message|>{"q":  1}<|call|>' in text
    assert text.endswith("<|message|>Sunny.<|end|><|start|>assistant")


def test_arguments_may_be_sent_as_an_object(http):
    reply = {"role": "assistant", "tool_calls": [CALL | {"function": {"name": "find", "arguments": {"q": "ü"}}}]}
    assert '<|message|>{"q":"ü"}<|call|>' in prompt(http, HI, reply, {"role": "tool", "tool_call_id": "c1"})


def test_text_parts_are_lines_for_a_user_and_one_run_for_the_assistant(http):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    text = prompt(http, {"role": "user", "content": parts}, {"role": "assistant", "content": parts}, HI)
    assert "user<|message|>a\nb<|end|>" in text and "final<|message|>ab<|end|>" in text


@pytest.mark.parametrize(("asked", "shown"), [("minimal", "low"), ("medium", "medium"), ("xhigh", "high")])
def test_reasoning_effort_under_either_name(http, asked, shown):
    assert f"Reasoning: {shown}" in prompt(http, HI, reasoning_effort=asked)
    assert f"Reasoning: {shown}" in prompt(http, HI, reasoning={"effort": asked})


def test_each_of_sglangs_fields_is_read_or_refused_or_changes_no_answer():
    protocol = Path(importlib.util.find_spec("sglang").origin).parent / "srt/entrypoints/openai/protocol.py"
    models = {node.name: node for node in ast.parse(protocol.read_text("utf-8")).body if isinstance(node, ast.ClassDef)}
    scheduling = {"rid", "request_id", "session_id", "priority", "data_parallel_rank", "custom_labels", "service_tier"}
    details_of_refused = {"routed_experts_start_len", "sampling_logprobs_mode", "return_flat_raw_top_logprobs_b64"}
    switches = {"separate_reasoning", "stream_reasoning", "skip_special_tokens"}
    known = {"user", *scheduling, *details_of_refused, *switches}
    pairs = ("ChatCompletionRequest", ChatRequest), ("CompletionRequest", CompletionRequest)
    for theirs, ours in *pairs, ("ResponsesRequest", ResponsesRequest):
        names = {node.target.id for node in models[theirs].body if isinstance(node, ast.AnnAssign)}
        for name in names - ours.model_fields.keys() - known:
            if not name.startswith("_"):
                with pytest.raises(InvalidRequestError, match=name):
                    refuse_foreign_fields({name: True})


def test_other_servers_fields_are_taken_when_they_are_off(http):
    off = {"ebnf": "", "bad_words": [], "echo": False, "add_generation_prompt": True, "min_tokens": 0, "regex": ""}
    assert wire.ask(http, "chat", "Hi.", store=True, thinking_token_budget=-1, **off).text == "Hello."


def test_the_older_spelling_of_a_call_and_its_result(http):
    older = (
        {"role": "assistant", "function_call": CALL["function"]},
        {"role": "function", "name": "find", "content": "1"},
    )
    newer = {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "c1", "content": "1"}
    assert prompt(http, HI, *older) == prompt(http, HI, *newer)


def test_a_last_message_marked_as_a_prefix_is_continued(http):
    begun = {"role": "assistant", "content": "It is", "reasoning": "Hm.", "prefix": True}
    assert prompt(http, HI, begun).endswith(think("Hm.") + "<|channel|>final<|message|>It is")
