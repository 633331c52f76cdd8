"""What real clients and other servers' clients send means the same as OpenAI's spelling, on Chat and on Responses."""

import json

import pytest

from tests.support import o200k, wire
from tests.support.harmony import call, final, think

pytestmark = pytest.mark.parametrize("api", ["chat", "responses"])

HI = {"role": "user", "content": "Hi."}
HUE = {"type": "object", "properties": {"hue": {"enum": ["russet"]}}}


def prompt(http, api, turns, **body):
    return wire.post(http, "/v1/render", **wire.request_for(api, turns, **body)[1]).json()["text"]


def grammar(engine, http, api, **body):
    play = engine.stage(final("{}"))
    wire.ask(http, api, play.marker, **body)
    return play.requests[0]["sampling_params"].get("ebnf")


def calls(api, *ids_and_names):
    if api == "chat":
        listed = [{"id": call_id, "function": {"name": name, "arguments": "{}"}} for call_id, name in ids_and_names]
        return [{"role": "assistant", "tool_calls": listed}]
    return [{"type": "function_call", "call_id": call_id, "name": name} for call_id, name in ids_and_names]


def result(api, call_id, content):
    if api == "chat":
        return {"role": "tool", "tool_call_id": call_id, "content": content}
    return {"type": "function_call_output", "call_id": call_id, "output": content}


def test_results_in_any_order_and_with_any_ids(http, api):
    def history(first_id, second_id, order=1):
        results = [result(api, first_id, "FOUND"), result(api, second_id, "BOOKED")]
        return prompt(http, api, [HI, *calls(api, (first_id, "find"), (second_id, "book")), *results[::order]])

    assert (
        history("a", "b") == history("a", "b", order=-1) == history("a", "a") == history("", "") == history(None, None)
    )


def test_what_a_text_model_cannot_read_in_a_result_is_noted(http, api):
    image = {"type": "image_url" if api == "chat" else "input_image", "image_url": "data:image/png;base64,AAAA"}
    content = [{"type": "text", "text": "CAPTION"}, image, {"type": "input_audio"}]
    text = prompt(http, api, [HI, *calls(api, ("a", "look")), result(api, "a", content)])
    assert "CAPTION\n[An image is left out" in text and "[A part of type input_audio is left out" in text


def test_capitals_and_null_instructions(http, api):
    odd = [{"role": "SYSTEM", "content": None}, {"role": "User", "content": "Hi."}]
    assert prompt(http, api, odd) == prompt(http, api, [HI])


def test_reasoning_as_a_part_of_the_assistants_content(http, api):
    reply = {"role": "assistant", "content": [{"type": "thinking", "thinking": "PLAN"}]}
    assert "analysis<|message|>PLAN<|end|>" in prompt(http, api, [HI, reply])


def test_a_fragment_of_the_reasoning_brings_back_the_whole(engine, http, api):
    output = think("My whole plan.") + call("find", "{}")
    play = engine.stage(output, final("Yes."))
    raw = wire.ask(http, api, play.marker, tools=wire.tools(api, "find")).raw
    if api == "chat":
        reply = [raw["choices"][0]["message"] | {"reasoning": " plan."}]
        call_id = reply[0]["tool_calls"][0]["id"]
    else:
        reply = [{"type": "reasoning", "content": " plan."}, raw["output"][1]]
        call_id = reply[1]["call_id"]
    question = {"role": "user", "content": play.marker}
    assert output in prompt(http, api, [question, *reply, result(api, call_id, "1")], tools=wire.tools(api, "find"))


@pytest.mark.parametrize(
    ("body", "effort"),
    [
        ({"chat_template_kwargs": {"reasoning_effort": "high"}}, "high"),
        ({"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "high"}, "none"),
        ({"chat_template_kwargs": {"thinking": True}}, "medium"),
        ({"reasoning": {"enabled": False}}, "none"),
        ({"reasoning": {"reasoning_effort": "low"}}, "low"),
        ({"thinking": {"type": "disabled"}}, "none"),
        ({"reasoning_effort": "high", "thinking": {"type": "enabled"}}, "high"),
    ],
)
def test_effort(http, api, body, effort):
    assert prompt(http, api, [HI], **body) == prompt(http, api, [HI], reasoning={"effort": effort})


def test_the_identity_as_a_template_variable(http, api):
    text = prompt(http, api, [HI], chat_template_kwargs={"model_identity": "You are Ada."})
    assert text.startswith("<|start|>system<|message|>You are Ada.\nKnowledge")


def test_a_reasoning_budget(engine, http, api):
    bodies = {"reasoning": {"max_tokens": 9}}, {"thinking_token_budget": 9}, {"thinking": {"budget_tokens": 9}}
    (only,) = {grammar(engine, http, api, **body) for body in bodies}
    assert only


def test_a_schema(engine, http, api):
    formats = [
        {"type": "json_schema", "json_schema": {"schema": HUE}},
        {"type": "json_schema", "schema": HUE},
        {"type": "json_object", "schema": HUE},
    ]
    bodies = [{"response_format": each} if api == "chat" else {"text": {"format": each}} for each in formats]
    bodies += [{"structured_outputs": {"json": HUE}}, {"guided_json": json.dumps(HUE)}, {"json_schema": HUE}]
    bodies.append({"guided_json": HUE, "response_format": {"type": "json_object"}})
    (only,) = {grammar(engine, http, api, **body) for body in bodies}
    assert "russet" in only


def test_a_regex(engine, http, api):
    bodies = [{"regex": r"a\.b|c"}, {"guided_regex": r"a\.b|c"}, {"structured_outputs": {"regex": r"a\.b|c"}}]
    bodies += [{"guided_choice": ["a.b", "c"]}, {"structured_outputs": {"choice": ["a.b", "c"]}}]
    (only,) = {grammar(engine, http, api, **body) for body in bodies}
    assert only


def test_a_stop_token_ends_the_answer_and_is_left_out(engine, http, api):
    play = engine.stage(final("One two three."))
    reply = wire.ask(http, api, play.marker, stop_token_ids=o200k.encode(" two"))
    assert (reply.text, reply.finish) == ("One", "stop")


def test_a_last_assistant_message_is_continued(engine, http, api):
    play = engine.stage(" teal.<|return|>")
    turns = [{"role": "user", "content": play.marker}, {"role": "assistant", "content": "The hue is"}]
    reply = wire.ask(http, f"{api}-stream", turns, continue_final_message=True, add_generation_prompt=False)
    assert play.prompts[0].endswith("<|start|>assistant<|channel|>final<|message|>The hue is")
    assert (reply.reasoning, reply.text) == ("", " teal.")
