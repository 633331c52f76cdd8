"""Families through a running server. `tests/parsers/template` has all of them, without one."""

import contextlib
import itertools
import json
import shutil

import pytest

from tests.support import messages, servers, wire
from tests.support.families import CASE
from tests.support.family_checks import CALLS, TOOLS, tokens_of
from tests.support.scripted_engine import ScriptedEngine

pytestmark = pytest.mark.slow
THOUGHT = "Three calls."
DECLARED = [
    {"name": tool.name, "description": tool.description, "parameters": tool.parameters or {"type": "object"}}
    for tool in TOOLS
]


@contextlib.contextmanager
def serving(case, folder, *flags):
    shutil.copytree(case.tokens.small_folder(), folder, dirs_exist_ok=True)
    (folder / "chat_template.jinja").write_text(case.template())
    (folder / "generation_config.json").write_text("{}")
    with ScriptedEngine(folder) as engine, servers.attached(engine, *flags) as server:
        yield engine, server


def chat_loop(http, question):
    tools = [{"type": "function", "function": each} for each in DECLARED]
    turns = [{"role": "user", "content": question}]
    reply = wire.ask(http, "chat", turns, tools=tools)
    calls = reply.raw["choices"][0]["message"]["tool_calls"]
    turns.append({"role": "assistant", "tool_calls": calls})  # As many clients do, this drops the reasoning.
    turns += [{"role": "tool", "tool_call_id": call["id"], "content": "RESULT"} for call in calls]
    wire.ask(http, "chat-stream", turns, tools=tools)
    return reply.reasoning, [(name, json.loads(arguments)) for name, arguments in reply.calls]


def responses_loop(http, question):
    tools = [{"type": "function", "strict": False} | each for each in DECLARED]
    reply = wire.ask(http, "responses-stream", question, tools=tools)
    ids = [item["call_id"] for item in reply.raw["output"] if item["type"] == "function_call"]
    results = [{"type": "function_call_output", "call_id": each, "output": "RESULT"} for each in ids]
    wire.ask(http, "responses", results, tools=tools, previous_response_id=reply.raw["id"])
    return reply.reasoning, [(name, json.loads(arguments)) for name, arguments in reply.calls]


def messages_loop(http, question):
    tools = [{"name": each["name"], "input_schema": each["parameters"]} for each in DECLARED]
    fields = {"tools": tools, "thinking": {"type": "adaptive"}, "stream": True}
    turns = [messages.user(question)]
    message = messages.create(http, turns, **fields)
    messages.create(http, turns + messages.answered(message), **fields)
    thinking, *uses = message["content"]
    return thinking["thinking"], [(use["name"], use["input"]) for use in uses]


@pytest.mark.parametrize("label", ["glm5.3", "muse-glimmer"])
def test_a_tool_loop_has_its_types_and_the_exact_prefix_on_every_api(label, tmp_path):
    case = CASE[label]
    output = tokens_of(case.model, case.reply(case.model, CALLS, THOUGHT))
    with serving(case, tmp_path) as (engine, server):
        for loop, step in zip([chat_loop, responses_loop, messages_loop], itertools.cycle([1, 7])):
            play = engine.stage(output, step=step)
            reasoning, calls = loop(server.http, play.marker)
            assert (reasoning, json.dumps(calls)) == (THOUGHT, json.dumps(CALLS))
            first, second = (request["input_ids"] for request in play.requests)
            assert second[: len(first) + len(output)] == first + output
        assert f"of the {case.family} family" in server.log()


def test_start_up_warns_of_a_template_that_is_not_of_the_named_family(tmp_path):
    with serving(CASE["qwen3"], tmp_path, "--format", "qwen-xml") as (_, server):
        assert "does not write tool calls as the qwen-xml family does. Descant lists the tools" in server.log()
