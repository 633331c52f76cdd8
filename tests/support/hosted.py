"""Shorthand for responses that run tools."""

import json
from itertools import pairwise

from tests.support.responses import create

CODE = {"type": "code_interpreter", "container": {"type": "auto"}}
SEARCH = {"type": "web_search"}


def mcp(server, **fields):
    return {"type": "mcp", "server_label": "desk", "server_url": server.url, "require_approval": "never"} | fields


def desk_call(name, end="<|call|>", **arguments):
    return f"<|channel|>commentary to=desk.{name} <|constrain|>json<|message|>{json.dumps(arguments)}{end}"


def python(code):
    return f"<|channel|>analysis to=python code<|message|>{code}<|call|>"


def browse(action, **arguments):
    return f"<|channel|>analysis to=browser.{action} code<|message|>{json.dumps(arguments)}<|call|>"


def kinds(response):
    return [item["type"] for item in response["output"]]


def items(response, kind):
    return [item for item in response["output"] if item["type"] == kind]


def logs(response):
    calls = items(response, "code_interpreter_call")
    return ["".join(output["logs"] for output in call["outputs"]) for call in calls]


def answered(http, items, **body):
    response = create(http, items, **body)
    assert response["status"] == "completed", response
    return response


def assert_each_prompt_extends_the_last(play, rounds):
    """By the very ids that the model wrote."""
    prompts = [request["input_ids"] for request in play.requests]
    assert len(prompts) == rounds
    for generated, (before, after) in zip(play.turns, pairwise(prompts), strict=False):
        assert after[: len(before) + len(generated)] == before + generated
