"""Compaction, the clearing of old results, and Anthropic's tools that the client runs."""

import pytest

from tests.support import wire
from tests.support.harmony import call, final, think
from tests.support.messages import (
    FIND,
    PATH,
    answered,
    assistant,
    body_for,
    create,
    error_of,
    kinds,
    render,
    send,
    user,
)

CLEARED = "was cleared"


def compacting(threshold, **fields):
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": threshold}}
    return {"context_management": {"edits": [edit | fields]}}


def clearing(**fields):
    return {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"} | fields]}}


def long_history(engine):
    """With the plays of its summary, and of what follows that."""
    after = engine.stage(think() + call("find", '{ "q": "x" }'), final("Done."))
    summary = engine.stage(f" GIST {after.marker}<|return|>")
    return [user(f"{'filler ' * 2000} {summary.marker}"), assistant("Yes."), user("NEW")], summary, after


@pytest.mark.parametrize("stream", [False, True])
def test_a_compaction_is_answered_from_and_comes_back_with_the_exact_prefix(engine, http, stream):
    history, summary, after = long_history(engine)
    body = {"system": "RULES", "tools": [FIND], "stream": stream, **compacting(1000, instructions="Keep the ducks.")}
    first = create(http, history, max_tokens=len(after.turns[0]), **body)
    assert (kinds(first), first["stop_reason"]) == (["compaction", "thinking", "tool_use"], "tool_use")
    assert "Keep the ducks." in summary.prompts[0] and "filler" not in after.prompts[0]
    assert after.prompts[0].index("RULES") < after.prompts[0].index("GIST") < after.prompts[0].index("NEW")
    usage = first["usage"]
    assert [(each["type"], each["output_tokens"]) for each in usage["iterations"]] == [
        ("compaction", len(summary.turns[0])),
        ("message", usage["output_tokens"]),
    ]
    for kept in history, []:
        assert kinds(create(http, [*kept, *answered(first)], **body)) == ["text"]
        expected = after.requests[0]["input_ids"] + after.turns[0]
        assert after.requests[-1]["input_ids"][: len(expected)] == expected


@pytest.mark.parametrize("body", [compacting(1000, pause_after_compaction=True), {"compaction": {"type": "summarize"}}])
def test_a_compaction_may_be_all_that_a_message_has(engine, http, body):
    history, _, after = long_history(engine)
    message = create(http, history, **body)
    assert (kinds(message), message["stop_reason"], after.requests) == (["compaction"], "compaction", [])
    (block,) = message["content"]
    prompt = render(http, [assistant(block | {"content": "EDITED"})])
    assert prompt.index("EDITED") < prompt.index("NEW") and "GIST" not in prompt
    broken = block | {"encrypted_content": block["encrypted_content"][:-9]}
    assert "can't be opened" in error_of(send(http, [assistant(broken)]))


def test_another_providers_compaction_is_its_summary_and_a_failed_one_is_nothing(http):
    foreign = {"type": "compaction", "content": "GIST", "encrypted_content": "EpYB"}
    prompt = render(http, [user("OLD"), assistant(foreign, "Yes."), user("NEW")])
    assert "OLD" not in prompt and prompt.index("GIST") < prompt.index("Yes.") < prompt.index("NEW")
    failed = {"type": "compaction", "content": None}
    assert render(http, [user("A"), assistant(failed, "B"), user("C")]) == render(
        http, [user("A"), assistant("B"), user("C")]
    )


def test_a_compaction_keeps_the_tools_that_a_search_loaded(engine, http):
    summary = engine.stage(" GIST<|return|>")
    tools = [FIND, FIND | {"name": "patch", "defer_loading": True}]
    found = [{"type": "tool_reference", "tool_name": "patch"}]
    use = {"type": "tool_use", "id": "a", "name": "find", "input": {}}
    history = [
        user(summary.marker),
        assistant(use),
        user({"type": "tool_result", "tool_use_id": "a", "content": found}),
    ]
    message = create(http, history, tools=tools, compaction={"type": "summarize"})
    assert "type patch" not in summary.prompts[0]
    assert "type patch" in render(http, [assistant(*message["content"])], tools=tools)


def test_a_reminder_after_a_result_does_not_take_the_place_of_the_open_request(engine, http):
    history = loop_of("find", "find")
    history[0] = user(f"TASK {engine.stage(' GIST<|return|>').marker}")
    history.insert(3, {"role": "system", "content": "EARLIER"})
    history.append({"role": "system", "content": "LATEST"})
    message = create(http, history, compaction={"type": "summarize"})
    prompt = render(http, [assistant(*message["content"])])
    assert prompt.index("TASK") < prompt.index("LATEST") < prompt.index("GIST") and "EARLIER" not in prompt


def loop_of(*names):
    turns = [user("Hi.")]
    for number, name in enumerate(names):
        turns.append(assistant({"type": "tool_use", "id": f"t{number}", "name": name, "input": {"q": f"IN{number}"}}))
        turns.append(user({"type": "tool_result", "tool_use_id": f"t{number}", "content": f"OUT{number} " * 100}))
    return turns


@pytest.mark.parametrize(
    ("fields", "gone"),
    [
        ({}, ""),
        ({"trigger": {"type": "input_tokens", "value": 500}}, "OUT0 OUT1"),
        ({"trigger": {"type": "tool_uses", "value": 5}}, ""),
        ({"trigger": {"type": "tool_uses", "value": 4}, "keep": {"type": "tool_uses", "value": 4}}, "OUT0"),
        ({"trigger": {"type": "tool_uses", "value": 1}, "exclude_tools": ["memory"]}, "OUT1"),
        ({"trigger": {"type": "tool_uses", "value": 1}, "clear_tool_inputs": ["find"]}, "OUT0 OUT1 IN1"),
        ({"trigger": {"type": "tool_uses", "value": 1}, "clear_tool_inputs": True}, "OUT0 OUT1 IN0 IN1"),
        ({"trigger": {"type": "tool_uses", "value": 1}, "clear_at_least": {"type": "input_tokens", "value": 999}}, ""),
    ],
)
def test_old_results_are_cleared_as_the_edit_says(http, fields, gone):
    history = loop_of("memory", "find", "find", "find", "find")
    prompt = render(http, history, **clearing(**fields))
    assert [word for kind in ("OUT", "IN") for n in range(5) if (word := f"{kind}{n}") not in prompt] == gone.split()
    assert prompt.count(CLEARED) == gone.count("OUT")


def test_a_result_that_the_model_has_yet_to_read_is_not_cleared(http):
    history = loop_of(*["find"] * 6)
    uses, results = ([turn["content"][0] for turn in history[first::2]] for first in (3, 4))
    history[3:] = assistant(*uses), user(*results)
    prompt = render(http, history, **clearing(trigger={"type": "tool_uses", "value": 1}))
    assert [n for n in range(6) if f"OUT{n}" not in prompt] == [0]


def test_a_result_that_loaded_a_tool_is_not_cleared(http):
    history = loop_of(*["find"] * 5)
    history[2]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "patch"}]
    tools = [FIND, FIND | {"name": "patch", "description": "PATCHES", "defer_loading": True}]
    prompt = render(http, history, tools=tools, **clearing(trigger={"type": "tool_uses", "value": 1}))
    assert "PATCHES" in prompt and "OUT1" not in prompt


@pytest.mark.parametrize("stream", [False, True])
def test_a_message_and_a_count_say_what_was_cleared(http, stream):
    history, body = loop_of(*["find"] * 5), clearing(trigger={"type": "tool_uses", "value": 1})
    whole = wire.post(http, f"{PATH}/count_tokens", **body_for(history)).json()["input_tokens"]
    count = wire.post(http, f"{PATH}/count_tokens", **body_for(history, **body)).json()
    assert count["context_management"] == {"original_input_tokens": whole}
    (edit,) = create(http, history, stream=stream, **body)["context_management"]["applied_edits"]
    assert (edit["cleared_tool_uses"], edit["cleared_input_tokens"]) == (2, whole - count["input_tokens"])


@pytest.mark.parametrize(
    ("kind", "name", "shown", "not_shown"),
    [
        ("bash_20250124", "bash", "restart?: boolean", "path"),
        ("text_editor_20250124", "str_replace_editor", '"undo_edit"', "insert_text"),
        ("text_editor_20250728", "str_replace_based_edit_tool", "insert_text?: string", "undo_edit"),
        ("memory_20250818", "memory", '"rename"', "undo_edit"),
    ],
)
def test_anthropics_tools_that_the_client_runs_are_functions(engine, http, kind, name, shown, not_shown):
    play = engine.stage(call(name, '{"command": "view"}'))
    (block,) = create(http, play.marker, tools=[{"type": kind, "name": name}])["content"]
    assert (block["type"], block["name"], block["input"]) == ("tool_use", name, {"command": "view"})
    assert f"type {name} = " in play.prompts[0] and shown in play.prompts[0] and not_shown not in play.prompts[0]
