"""What a request becomes: the prompt, the grammar and the sampling parameters."""

import json

import pytest

from tests.support import messages, wire
from tests.support.harmony import call, final, think
from tests.support.messages import FIND, answered, assistant, create, error_of, render, result, send, text, user
from tests.support.pictures import data_url, picture

USE = {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"q": "a"}}
IMAGE = {"type": "image", "source": {"type": "url", "url": data_url(picture("red"))}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}}
NOTES = {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "Hm."}}
MARK = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "json_schema", "schema": {"type": "object", "properties": {"product": {"type": "integer"}}}}


def test_it_gives_the_prompt_that_chat_gives(http):
    function = {"name": "find", "arguments": '{"q":"a"}'}
    chat = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi."},
        {"role": "assistant", "reasoning": "Hm.", "tool_calls": [{"id": "c", "function": function}]},
        {"role": "tool", "tool_call_id": "c", "content": "RESULT"},
    ]
    expected = wire.post(http, "/v1/render", messages=chat, tools=wire.tools("chat", "find")).json()["text"]
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "EqQBCgIYAhIM"}
    foreign = {"type": "redacted_thinking", "data": "EmwK"}, {"type": "web_search_tool_result", "content": {}}
    turns = [user("Hi."), assistant(thinking, *foreign), assistant(USE), user(result(USE))]
    tools = [FIND, {"type": "web_search_20250305", "name": "web_search"}, {"type": "mcp_toolset"}]
    assert render(http, turns, system="Be brief.", tools=tools, context_management={"edits": []}) == expected


def test_render_and_count_agree_with_what_the_engine_gets(engine, http):
    play = engine.stage(final("Yes."))
    body = {"model": "default", "system": "Be brief.", "messages": [user(play.marker)], "tools": [FIND]}
    create(http, play.marker, **body)
    ids = play.requests[0]["input_ids"]
    assert wire.post(http, "/v1/messages/count_tokens", **body).json() == {"input_tokens": len(ids)}
    assert wire.post(http, "/v1/render", **body).json()["ids"] == ids


@pytest.mark.parametrize(
    "fields",
    [
        {"system": "Be brief."},
        {"tools": [FIND]},
        {"output_config": {"effort": "low"}},
        {"messages": [user("Hi."), assistant(USE), user(result(USE))]},
        {"messages": [user(NOTES)]},
    ],
)
def test_render_knows_a_messages_body_without_the_header_too(http, fields):
    body = {"messages": [user("Hi.")]} | fields
    assert wire.post(http, "/v1/render", **body).json()["text"] == render(http, [], **body)


def test_render_takes_a_body_that_could_be_either_for_chat_unless_it_has_the_header(http):
    turns = [user("Hi."), assistant("Well")]
    assert wire.post(http, "/v1/render", messages=turns).json()["text"].endswith("<|start|>assistant")
    assert render(http, turns).endswith("<|message|>Well")


def test_what_claude_code_changes_between_requests_leaves_the_prompt_alone(http):
    def prompt(billing, as_blocks):
        def content(words):
            return [text(words) | MARK] if as_blocks else words

        turns = [
            {"role": "user", "content": content("Hi.")},
            {"role": "system", "content": content("It is late.")},
            assistant(USE | MARK),
            user(result(USE, content("RESULT"))),
        ]
        line = f"x-anthropic-billing-header: cc_version=2.1; cch={billing};"
        system = [text(line), text("Be brief.") | MARK] if as_blocks else f"{line}\nBe brief."
        return render(http, turns, system=system, tools=[FIND | MARK])

    first = prompt("a1", as_blocks=True)
    assert first == prompt("b2", as_blocks=False)
    assert "billing" not in first and first.index("Be brief.") < first.index("Hi.") < first.index("It is late.")


def test_results_follow_their_calls_order_and_the_users_own_words_follow_them(http):
    other = USE | {"id": "toolu_2", "name": "other"}
    blocks = "Stop now.", result(other, "SECOND", is_error=True), result(USE, "FIRST"), "<system-reminder>Mind."
    prompt = render(http, [user("Hi."), assistant(USE, other), user(*blocks)])
    assert prompt.endswith(
        "<|start|>functions.find to=assistant<|channel|>commentary<|message|>FIRST\n<system-reminder>Mind.<|end|>"
        "<|start|>functions.other to=assistant<|channel|>commentary<|message|>The call failed.\nSECOND<|end|>"
        "<|start|>user<|message|>Stop now.<|end|><|start|>assistant"
    )


def test_documents_and_search_results_are_shown_as_text(http):
    found = {"type": "search_result", "title": "Birds", "source": "birds.example", "content": [text("Pink.")]}
    assert (
        "<document>\nTitle: Notes\nHm.\n</document>\n"
        "<search_result>\nTitle: Birds\nSource: birds.example\nPink.\n</search_result>\nWell?<|end|>"
    ) in render(http, [user(NOTES, found, "Well?")])


@pytest.mark.parametrize("block", [PDF, IMAGE, {"type": "hologram"}], ids=["pdf", "image", "unknown"])
def test_what_the_model_cannot_read_is_refused_in_a_question_and_noted_in_an_agents_history(http, block):
    assert error_of(send(http, [user("Read this.", block)]))
    for turns in [user(result(USE, [block]))], [user(result(USE), block)]:
        assert "left out here" in render(http, [user("Hi."), assistant(USE), *turns]).lower()


@pytest.mark.parametrize("how", ["search", "addition", "definition"])
def test_a_deferred_tool_is_described_where_it_is_loaded_and_can_then_be_called(engine, http, how):
    late = {"name": "rare", "description": "Seldom needed.", "input_schema": {"type": "object"}, "defer_loading": True}
    tools = [FIND] if how == "definition" else [FIND, late]
    play = engine.stage(think() + call("find", "{}"), think() + call("rare", "{}"))
    first = create(http, play.marker, tools=tools)
    turns = [user(play.marker), *answered(first)]
    if how == "search":
        turns[-1] = user(result(first["content"][-1], [{"type": "tool_reference", "tool_name": "rare"}]))
    else:
        tool = {"type": "tool_reference", "name": "rare"} if how == "addition" else {"definition": late}
        turns.append({"role": "system", "content": [{"type": "tool_addition", "tool": tool}]})
    assert create(http, turns, tools=tools, tool_choice={"type": "any"})["content"][-1]["name"] == "rare"
    assert "Seldom" not in play.prompts[0] and play.prompts[1].startswith(play.prompts[0])
    assert "Seldom needed." in play.prompts[1] and "rare" in play.requests[1]["sampling_params"]["ebnf"]


def test_a_deferred_tool_that_nothing_here_could_load_is_declared(http):
    search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    for others in [], [search, FIND | {"name": "other"}]:
        assert "type find" in render(http, "Hi.", tools=[FIND | {"defer_loading": True}, *others])


@pytest.mark.parametrize(
    ("fields", "as_chat"),
    [
        ({"tool_choice": {"type": "auto"}}, {}),
        ({"tool_choice": {"type": "any"}}, {"tool_choice": "required"}),
        ({"tool_choice": {"type": "none"}}, {"tool_choice": "none"}),
        ({"tool_choice": {"type": "tool", "name": "find"}}, {"tool_choice": {"function": {"name": "find"}}}),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, {"parallel_tool_calls": False}),
        ({"tools": [FIND | {"strict": True}]}, {"tools": wire.tools("chat", "find", strict=True)}),
        ({"output_config": {"format": SCHEMA}}, {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}),
        ({"output_format": SCHEMA}, {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}),
        ({"output_config": {"effort": "max"}, "thinking": {"type": "adaptive"}}, {"reasoning_effort": "high"}),
        ({"output_config": {"effort": "max"}, "thinking": {"type": "disabled"}}, {"reasoning_effort": "none"}),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, {"reasoning": {"max_tokens": 1024}}),
        ({"thinking": {"type": "enabled", "budget_tokens": 4095}}, {}),
        ({"temperature": 0.5, "top_p": 0.9, "top_k": 5}, {"temperature": 0.5, "top_p": 0.9, "top_k": 5}),
    ],
    ids=lambda fields: json.dumps(fields)[:60],
)
def test_a_field_asks_of_the_engine_what_its_chat_counterpart_does(engine, http, fields, as_chat):
    play = engine.stage(final("{}"), step=9)
    create(http, play.marker, **{"tools": [FIND]} | fields)
    wire.ask(http, "chat", play.marker, **{"tools": wire.tools("chat", "find"), "max_tokens": 4096} | as_chat)
    assert play.prompts[0] == play.prompts[1]
    assert play.requests[0]["sampling_params"] == play.requests[1]["sampling_params"]


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"max_tokens": None}, "max_tokens: "),
        ({"messages": []}, "messages: "),
        ({"messages": [{"role": "tool", "content": "1"}]}, "messages[0].role: "),
        ({"messages": [user({"type": "text"})]}, "messages[0].content[0].text: Field required"),
        ({"messages": [user(result(USE))]}, "messages[0].content[0].tool_use_id: no earlier tool call"),
        ({"messages": [user(USE)]}, "messages[0].content[0]: a block of type tool_use"),
        ({"messages": [user("Hi."), assistant(IMAGE)]}, "messages[1].content[0]: a block of type image"),
        ({"messages": [user("Hi."), assistant(USE)]}, "messages: a message with tool calls can't be continued"),
        ({"messages": [user(NOTES | {"citations": {"enabled": True}})]}, "messages[0].content[0].citations: "),
        ({"tools": [FIND, FIND]}, "tools: 'find' is declared twice"),
        ({"tools": [{"input_schema": {}}]}, "tools[0]: a tool needs a name"),
        ({"tools": wire.tools("chat", "find")}, "tools[0]: this is OpenAI's shape"),
        ({"tools": [FIND], "tool_choice": {"type": "tool", "name": "lose"}}, "tool_choice: 'lose' is not among"),
        ({"tool_choice": {"type": "any"}}, "tool_choice requires a call"),
        ({"tools": [FIND | {"allowed_callers": ["code_execution_20260120"]}]}, "tools[0].allowed_callers: "),
        ({"messages": [{"role": "user"}]}, "messages[0]: Value error, a message needs content"),
        ({"messages": [user(IMAGE | {"transformations": {"oversized_image": "error"}})]}, "messages[0].content[0].tr"),
    ],
)
def test_a_refusal_names_its_cause(http, fields, start):
    assert error_of(send(http, "Hi.", stream=True, **fields)).startswith(start)


def test_other_failures_have_anthropics_shape_too(http):
    assert "not served here" in error_of(send(http, "Hi.", model="gpt-5"), 404, "not_found_error")
    assert "not valid JSON" in error_of(http.post(f"{messages.PATH}?beta=true", content="{"))
    assert error_of(http.post(f"{messages.PATH}/batches"), 404, "not_found_error")


def test_a_system_message_is_shown_until_it_is_cleared_and_can_set_the_effort(http):
    note = {"role": "system", "content": "NOTE", "clear_at": "next_user_message"}
    assert "NOTE" in render(http, [user("Hi."), note], system="Be brief.")
    later = [user("Hi."), note, assistant(text("Yes?")), user("Go on.")]
    assert render(http, later, system="Be brief.") == render(http, later[:1] + later[2:], system="Be brief.")
    harder = [user("Hi."), {"role": "system", "output_config": {"effort": "high"}}]
    assert "Reasoning: high" in render(http, harder, output_config={"effort": "low"})
