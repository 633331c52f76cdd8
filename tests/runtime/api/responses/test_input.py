"""What comes in: items, tools and truncation."""

from unittest.mock import ANY

import pytest

from runtime.api.responses.tool_items import UNCHECKED_TYPES
from tests.support import o200k, wire
from tests.support.harmony import call, final, think
from tests.support.responses import FIND, create, refusal, results, stream, user
from tests.support.wire import RESPONSES

CALL = {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "R"}
CRM = {"type": "namespace", "name": "crm", "description": "Customers.", "tools": FIND}
SEARCH = {"type": "web_search"}


def prompt(http, items, **body):
    return wire.post(http, "/v1/render", input=items, **body).json()["text"]


def parts(kind, *texts):
    return [{"type": kind, "text": text} for text in texts]


@pytest.mark.parametrize(
    "items",
    [
        [user("Hi.")],
        [user(parts("input_text", "Hi."))],
        [{"type": "message", "id": "msg_1", "status": "completed", "role": "user", "content": parts("text", "Hi.")}],
        [{"type": None, "id": None, "status": None, "role": "user", "content": "Hi."}],
        [user("Hi."), {"type": "reasoning"}],
        [user("Hi."), {"type": "reasoning", "id": "rs_1", "summary": [], "content": None, "encrypted_content": None}],
        [user("Hi."), {"type": "reasoning", "summary": parts("summary_text", ""), "encrypted_content": ""}],
    ],
)
def test_every_spelling_of_a_message_is_the_same_prompt(http, items):
    assert prompt(http, items) == prompt(http, "Hi.")


def test_a_history_renders_as_it_does_on_chat(http):
    items = [{"role": "developer", "content": parts("input_text", "A", "B")}, user("Q1")]
    items += [{"type": "reasoning", "content": parts("reasoning_text", "OLD")}]
    items += [{"role": "assistant", "content": parts("output_text", "A1")}, user("Q2")]
    items += [{"type": "reasoning", "content": parts("reasoning_text", "NEW")}, CALL]
    items += [OUTPUT | {"output": parts("input_text", "R")}]
    called = [{"id": "c1", "function": {"name": "find", "arguments": "{}"}}]
    messages = [{"role": "system", "content": "RULE"}, {"role": "developer", "content": "A\nB"}, user("Q1")]
    messages += [{"role": "assistant", "content": "A1"}, user("Q2")]
    messages += [{"role": "assistant", "reasoning": "NEW", "tool_calls": called}]
    messages += [{"role": "tool", "tool_call_id": "c1", "content": "R"}]
    on_chat = wire.post(http, "/v1/render", messages=messages, tools=wire.tools("chat", "find")).json()["text"]
    assert prompt(http, items, instructions="RULE", tools=FIND) == on_chat
    assert "NEW" in on_chat and "OLD" not in on_chat


PATCH = {"type": "apply_patch_call", "call_id": "p", "operation": {"type": "delete_file", "path": "a"}}
FOREIGN = {
    "a task from an agent": (
        [
            {
                "type": "agent_message",
                "author": "/root",
                "content": [{"type": "encrypted_content", "encrypted_content": "Go."}],
            }
        ],
        [user("Message from the agent /root:\nGo.")],
    ),
    "a search without results": ([{"type": "web_search_call", "id": "ws_1", "action": {"query": "q"}}], []),
    "a list of tools": ([{"type": "mcp_list_tools", "server_label": "crm", "tools": []}], []),
    "a hosted call": ([{"type": "mcp_call", "name": "find", "arguments": "{}", "output": "R"}], [CALL, OUTPUT]),
    "a client's call": (
        [PATCH, {"type": "apply_patch_call_output", "call_id": "p", "status": "completed", "output": "R"}],
        [CALL | {"name": "apply_patch", "arguments": PATCH["operation"]}, OUTPUT],
    ),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_an_item_from_another_server_is_restated_and_stored_as_it_came(http, kind):
    foreign, plain = FOREIGN[kind]
    assert prompt(http, [user("Hi."), *foreign]) == prompt(http, [user("Hi."), *plain])
    response = create(http, [user("Hi."), *foreign])
    listed = http.get(f"{RESPONSES}/{response['id']}/input_items?order=asc").json()["data"][1:]
    assert listed == [{"id": ANY} | item for item in foreign]
    assert prompt(http, [user("More.")], previous_response_id=response["id"]).startswith(
        prompt(http, [user("Hi."), *plain])
    )


@pytest.mark.parametrize("junk", [None, 1, "a", [1, {}], {"a": 1}])
def test_a_foreign_items_fields_may_hold_anything(http, junk):
    names = "call_id", "name", "author", "content", "action", "arguments", "output", "results", "error"
    for kind in UNCHECKED_TYPES:
        item = {"type": kind} | dict.fromkeys(names, junk)
        answered = [item | {"type": "shell_call"}] if kind.endswith("_output") else []
        assert prompt(http, [user("Hi."), *answered, item])


def test_a_named_output_without_a_call_id_is_news_from_that_tool_and_answers_no_call(http):
    tick = {"type": "function_call_output", "name": "timer", "namespace": "app", "output": "An hour has passed."}
    news = user("The tool app.timer reports:\nAn hour has passed.")
    for before, after in ([], []), ([CALL], [OUTPUT]):
        start = [user("Hi."), *before]
        assert prompt(http, [*start, tick, *after]) == prompt(http, [*start, news, *after])


def test_additional_tools_that_open_a_history_are_declared_and_later_ones_keep_the_prefix(engine, http):
    added = {"type": "additional_tools", "role": "developer", "tools": [*FIND, SEARCH]}
    assert prompt(http, [added, user("Hi.")]) == prompt(http, [user("Hi.")], tools=FIND)
    before = prompt(http, [user("Hi.")]).removesuffix("assistant")
    assert "Look it up." in prompt(http, [user("Hi."), added]).removeprefix(before).partition("developer")[2]
    first = create(http, [user("Hi."), added])
    response = create(http, engine.stage(call("find", "{}")).marker, previous_response_id=first["id"])
    assert response["output"][-1]["name"] == "find"


def test_a_call_without_arguments_and_an_empty_output(http):
    text = prompt(http, [user("Hi."), CALL | {"arguments": ""}, OUTPUT | {"output": ""}], tools=FIND)
    assert "<|message|>{}<|call|>" in text and text.endswith("<|message|><|end|><|start|>assistant")


@pytest.mark.parametrize(
    ("body", "status", "param"),
    [
        ({"input": []}, 400, "input"),
        ({"input": [{"role": "robot", "content": "Hi."}]}, 400, "input[0].role"),
        ({"input": [{"type": "seance_call", "id": "sc_1"}]}, 400, "input[0]"),
        ({"input": [user([{"type": "input_file", "file_id": "f"}])]}, 400, "input[0].content[0].type"),
        ({"input": [user([{"type": "input_image", "file_id": "f"}])]}, 400, "input[0].content"),
        ({"input": [user([{"type": "input_text"}])]}, 400, "input[0].content"),
        ({"input": [user("Hi."), OUTPUT]}, 400, "input"),
        ({"input": [{"type": "item_reference", "id": "msg_unknown"}]}, 404, "input[0]"),
        ({"input": [{"id": "nul\0"}]}, 404, "input[0]"),
        ({"previous_response_id": "resp_unknown"}, 404, "previous_response_id"),
        ({"conversation": "conv_unknown"}, 404, "conversation"),
        ({"conversation": "conv_1", "previous_response_id": "resp_1"}, 400, "conversation"),
        ({"background": True, "store": False}, 400, "background"),
        ({"prompt": {"id": "pmpt_1"}}, 400, "prompt"),
        ({"metadata": {str(number): "" for number in range(17)}}, 400, "metadata"),
        ({"max_output_tokens": "9" * 30}, 400, "max_output_tokens"),
        ({"model": "another"}, 404, "model"),
        ({"tools": FIND + FIND}, 400, "tools"),
        ({"tools": [SEARCH], "tool_choice": SEARCH}, 400, "tool_choice"),
        ({"tools": [SEARCH], "tool_choice": "required"}, 400, "tool_choice"),
        ({"tools": FIND, "tool_choice": {"type": "function", "name": "other"}}, 400, "tool_choice"),
    ],
)
def test_a_refusal_names_its_field_and_comes_before_the_stream(http, body, status, param):
    reply = http.post(RESPONSES, json={"input": "Hi.", "stream": True} | body)
    assert refusal(reply)[::2] == (status, param)


def test_a_namespaced_call_has_a_separate_namespace_and_name(engine, http):
    header = "<|channel|>commentary to=crm.find <|constrain|>json<|message|>"
    play = engine.stage(header + "{}<|call|>")
    events = stream(http, play.marker, tools=[CRM, *FIND])
    items = [event["item"] for event in events if "item" in event]
    assert [(item["type"], item["namespace"], item["name"]) for item in items] == [("function_call", "crm", "find")] * 2
    assert "// Customers.\nnamespace crm {" in play.prompts[0] and "namespace functions {" in play.prompts[0]
    replayed = prompt(http, [user("Hi."), CALL | {"namespace": "crm"}, OUTPUT], tools=[CRM])
    assert "to=crm.find" in replayed and "<|start|>crm.find to=assistant" in replayed


def test_a_custom_tool_takes_raw_text_and_gives_a_result(engine, http):
    patch, tools = '*** Begin Patch\n+"héllo"\n*** End Patch', [{"type": "custom", "name": "patch"}]
    play = engine.stage(f"<|channel|>commentary to=functions.patch<|message|>{patch}<|call|>", final("Done."))
    first = wire.ask(http, "responses-stream", play.marker, tools=tools).raw
    assert [(item["type"], item["input"]) for item in first["output"]] == [("custom_tool_call", patch)]
    create(http, [user(play.marker), *first["output"], *results(first)], tools=tools)
    assert f"{patch}<|call|><|start|>functions.patch to=assistant" in play.prompts[1]


def test_a_hosted_tool_is_left_out_and_logged_once(engine, server):
    play = engine.stage(final("Yes."))
    for tools in [FIND, *[[{"type": "image_generation", "size": "auto"}, *FIND]] * 2]:
        assert [tool["type"] for tool in create(server.http, play.marker, tools=tools)["tools"]] == ["function"]
    assert len(set(play.prompts)) == 1
    assert server.log().count("hosted tool image_generation") == 1


def test_input_tokens_counts_the_prompt_that_would_be_sent(engine, server):
    play = engine.stage(think() + final("Yes."))
    body = {"instructions": "RULE", "tools": FIND, "previous_response_id": create(server.http, "Hi.")["id"]}
    counted = server.sdk().responses.input_tokens.count(model="gpt-oss", input=play.marker, **body)
    assert not play.requests
    create(server.http, play.marker, **body)
    assert (counted.object, counted.input_tokens) == ("response.input_tokens", len(play.requests[0]["input_ids"]))


def test_truncation_drops_whole_old_turns_and_keeps_instructions(http):
    def turn(name):
        question = user(f"ASK-{name}" + " a" * (o200k.CONTEXT // 3))
        return [question, CALL, OUTPUT | {"output": f"GOT-{name}"}, {"role": "assistant", "content": f"SAID-{name}"}]

    items = [{"role": "developer", "content": "KEPT"}, *turn("1"), *turn("2"), *turn("3"), user("LAST")]
    body = {"input": items, "instructions": "RULE", "store": False}
    assert refusal(http.post(RESPONSES, json=body)) == (400, "context_length_exceeded", "input")
    text = prompt(http, items, instructions="RULE", truncation="auto")
    assert [word for word in ("ASK-1", "GOT-1", "SAID-1") if word in text] == []
    assert [word for word in ("RULE", "KEPT", "ASK-2", "GOT-2", "SAID-3", "LAST") if word not in text] == []
    too_long = {"input": [*turn("1"), user(" a" * o200k.CONTEXT)], "truncation": "auto"}
    assert refusal(http.post(RESPONSES, json=too_long)) == (400, "context_length_exceeded", "input")
