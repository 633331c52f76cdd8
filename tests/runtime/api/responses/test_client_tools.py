import json

import pytest

from tests.support.harmony import call, final, think
from tests.support.hosted import answered, assert_each_prompt_extends_the_last, kinds
from tests.support.responses import FIND, results, stream, user
from tests.support.wire import RESPONSES

DONE = final("Done.")
TOOL_SEARCH = {"type": "tool_search", "execution": "client"}
EXITED = [{"stdout": "RESULT", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
DELETION = {"type": "delete_file", "path": "a"}
# What the model writes, the fields of the call's item, and those of its output.
CASES = {
    "shell": (
        {"commands": ["ls", "pwd"], "timeout_ms": 5},
        {"action": {"commands": ["ls", "pwd"], "timeout_ms": 5, "max_output_length": None}},
        {"output": EXITED},
    ),
    "local_shell": (
        {"command": ["ls"]},
        {"action": {"type": "exec", "command": ["ls"], "env": {}, "timeout_ms": None, "working_directory": None}},
        {"output": "RESULT"},
    ),
    "apply_patch": (DELETION, {"operation": DELETION}, {"status": "completed", "output": "RESULT"}),
}


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("kind", CASES)
def test_a_call_has_its_own_item_and_its_output_extends_the_prompt(engine, http, kind, is_stored):
    arguments, call_fields, output_fields = CASES[kind]
    play = engine.stage(call(kind, json.dumps(arguments, indent=1)), DONE)
    tools = [{"type": kind}]
    first = answered(http, play.marker, tools=tools)
    (item,) = first["output"]
    assert item == item | call_fields | {"type": f"{kind}_call", "status": "completed"}
    assert first["tools"] == tools and f"type {kind} = " in play.prompts[0]
    output = {"type": f"{kind}_call_output", "call_id": item["call_id"]} | output_fields
    if is_stored:
        answered(http, [output], tools=tools, previous_response_id=first["id"])
    else:
        answered(http, [user(play.marker), item, output], tools=tools)
    assert_each_prompt_extends_the_last(play, rounds=2)
    assert "RESULT" in play.prompts[1]


def test_the_model_reads_that_a_patch_failed(engine, http):
    play = engine.stage(call("apply_patch", json.dumps(DELETION)), DONE)
    tools = [{"type": "apply_patch"}]
    first = answered(http, play.marker, tools=tools)
    (output,) = results(first, "a: no such file")
    answered(http, [output | {"status": "failed"}], tools=tools, previous_response_id=first["id"])
    assert "<|message|>Error: a: no such file<|end|>" in play.prompts[1]


def test_the_credentials_of_a_server_that_a_search_found_are_not_kept(engine, http):
    play = engine.stage(call("tool_search", "{}"), DONE)
    first = answered(http, play.marker, tools=[TOOL_SEARCH])
    secrets = {"authorization": "sesame", "headers": {"Key": "sesame"}, "server_url": "http://a.example/sesame"}
    server = {"type": "mcp", "server_label": "desk"} | secrets
    found = {"type": "tool_search_output", "call_id": first["output"][0]["call_id"], "tools": [server]}
    second = answered(http, [found], tools=[TOOL_SEARCH], previous_response_id=first["id"])
    stored = http.get(f"{RESPONSES}/{second['id']}/input_items").text
    assert "desk" in stored and "sesame" not in stored + play.prompts[1]


def test_each_of_a_shell_calls_commands_has_its_events(engine, http):
    play = engine.stage(think() + call("shell", '{"commands": ["ls", "pwd"]}'))
    events = stream(http, play.marker, tools=[{"type": "shell"}], tool_choice={"type": "shell"})
    done = [event for event in events if event["type"] == "response.shell_call_command.done"]
    assert [(event["output_index"], event["command_index"], event["command"]) for event in done] == [
        (1, 0, "ls"),
        (1, 1, "pwd"),
    ]
    assert events[-2]["item"] == events[-1]["response"]["output"][1]


@pytest.mark.parametrize("arguments", ['{"commands": "ls"}', "[]", "{"])
def test_arguments_that_do_not_fit_are_not_lost(engine, http, arguments):
    (item,) = answered(http, engine.stage(call("shell", arguments)).marker, tools=[{"type": "shell"}])["output"]
    assert (item["type"], item["arguments"]) == ("function_call", arguments)


def test_what_would_not_run_on_the_client_or_has_lost_its_name_is_left_out(http):
    own = {"type": "function", "name": "apply_patch"}
    tools = [{"type": "shell", "environment": {"type": "container_auto"}}, {"type": "tool_search"}]
    response = answered(http, "Hi.", tools=[*tools, {"type": "apply_patch"}, own])
    assert [tool["type"] for tool in response["tools"]] == ["function"]


def test_a_search_loads_tools_without_changing_the_start_of_the_prompt(engine, http):
    patch = {"type": "custom", "name": "patch", "description": "Patches a file.", "defer_loading": True}
    patching = "<|channel|>commentary to=functions.patch<|message|>+a<|call|>"
    play = engine.stage(call("tool_search", '{"query": "edit"}'), patching)
    tools = [TOOL_SEARCH, patch, *FIND]
    first = answered(http, play.marker, tools=tools)
    (search,) = first["output"]
    assert (search["type"], search["execution"], search["arguments"]) == (
        "tool_search_call",
        "client",
        {"query": "edit"},
    )
    assert "- patch: Patches a file." in play.prompts[0] and "type patch" not in play.prompts[0]
    found = {"type": "tool_search_output", "call_id": search["call_id"], "tools": [patch]}
    assert kinds(answered(http, [found], tools=tools, previous_response_id=first["id"])) == ["custom_tool_call"]
    assert_each_prompt_extends_the_last(play, rounds=2)
