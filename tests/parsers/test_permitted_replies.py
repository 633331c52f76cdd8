"""A grammar forbids only what its request forbids. `test_all_grammars` has the other direction."""

import dataclasses
import functools
import json

import pytest

from parsers.calls.functions import ShownCall
from parsers.calls.python_body import PythonKeywords
from tests.support import grammar_walk, typical_schemas
from tests.support.every_format import SETUPS, ask
from tests.support.families import CASE, DISTINCT
from tests.support.family_checks import opening_of, written_reply
from tests.support.permitted import THOUGHT, Reply, assert_permitted, requests
from tests.support.text_formats import tokens_of

pytestmark = pytest.mark.slow


def assert_all_permitted(model, walker, write, thoughts, makes_one_forced_call=False, **fields):
    tokens = {}
    for conversation, replies in requests(**fields):
        if makes_one_forced_call and conversation.tool_choice.mode == "required":
            replies = [dataclasses.replace(reply, calls=reply.calls[:1]) for reply in replies]
        written = []
        for reply in replies:
            for thought in thoughts:
                if thought and conversation.reasoning_budget == 0:
                    continue
                whole = dataclasses.replace(reply, reasoning=thought)
                if repr(whole) not in tokens:
                    tokens[repr(whole)] = write(whole)
                written += [(whole, tokens[repr(whole)])] if tokens[repr(whole)] else []
        assert_permitted(model, walker, conversation, written)


@pytest.mark.parametrize("effort", [None, "none"])
@pytest.mark.parametrize("case", [*DISTINCT, CASE["qwen3.8"], CASE["inkling"]], ids=str)
def test_a_family_can_write_each_permitted_reply(case, effort):
    model, walker = case.model, grammar_walk.walker(case.tokens.small_folder())
    fields = {"effort": effort} if effort else {"options": case.options}
    example, _ = next(requests(**fields))
    opening = opening_of(model, example)
    if effort and not opening.has_thought:
        pytest.skip("its prompt leaves it as free to think as at any other effort")
    thoughts = [THOUGHT, ""] if model.wire.can_think and not opening.has_thought else [""]

    def write(reply):
        return written_reply(model, example, reply.reasoning, reply.text, reply.calls)

    assert_all_permitted(model, walker, write, thoughts, **fields)


def harmony(reply):
    messages = [f"<|channel|>analysis<|message|>{reply.reasoning}"] if reply.reasoning else []
    if reply.text:
        messages.append(f"<|channel|>{'commentary' if reply.calls else 'final'}<|message|>{reply.text}")
    for name, arguments in reply.calls:
        messages.append(f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{dump(arguments)}")
    return "<|end|><|start|>assistant".join(messages) + ("<|call|>" if reply.calls else "<|return|>")


def llama(syntax, reply):
    if syntax == "json":
        calls = "; ".join(dump({"name": name, "parameters": arguments}) for name, arguments in reply.calls)
    elif syntax == "function_tag":
        calls = "".join(f"<function={name}>{dump(arguments)}</function>" for name, arguments in reply.calls)
    else:
        bodies = (name + PythonKeywords().write(ShownCall(name, "", arguments, "")) for name, arguments in reply.calls)
        calls = f"[{', '.join(bodies)}]"
    tag = "" if syntax == "function_tag" else "<|python_tag|>"
    return reply.text + (tag + calls if reply.calls else "") + "<|eot_id|>"


def command(version, reply):
    thought = f"{reply.reasoning}<|END_THINKING|>"
    if version == "command3":
        thought = f"<|START_THINKING|>{thought}" if reply.reasoning else ""
    kind = "RESPONSE" if version == "command3" else "TEXT"
    text = f"<|START_{kind}|>{reply.text}<|END_{kind}|>" if reply.text else ""
    entries = [
        "\n    " + dump({"tool_call_id": str(number), "tool_name": name, "parameters": arguments})
        for number, (name, arguments) in enumerate(reply.calls)
    ]
    action = f"<|START_ACTION|>[{','.join(entries)}\n]<|END_ACTION|>" if entries else ""
    return thought + text + action + "<|END_OF_TURN_TOKEN|>"


def dump(value):
    return json.dumps(value, ensure_ascii=False)


def reply_tokens(setup, reply):
    model = setup.load()
    if model.name == "template":
        return written_reply(model, next(requests())[0], reply.reasoning, reply.text, reply.calls)
    if model.name == "harmony":
        return tokens_of(model, harmony(reply))
    return tokens_of(model, (llama if model.name == "llama3" else command)(setup.label, reply))


@pytest.mark.parametrize("setup", [each for each in SETUPS if each.format_name != "template"], ids=str)
def test_each_format_can_fill_pydantics_and_zods_schemas(setup):
    model, written = setup.load(), []
    for call in typical_schemas.CALLS:
        reply = Reply(calls=(call,))
        # In a Python call, only a string in double quotes can be held to a length or a pattern.
        markup = model.vocabulary.decode(reply_tokens(setup, reply)).replace("'", '"')
        written.append((reply, tokens_of(model, markup)))
    assert_permitted(model, grammar_walk.walker(setup.folder()), ask(*typical_schemas.TOOLS), written)


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_each_format_can_write_each_permitted_reply(setup):
    model, walker = setup.load(), grammar_walk.walker(setup.folder())
    write = functools.partial(reply_tokens, setup)
    knows_no_tools = setup.label in ("smol", "sentencepiece")
    thinks = model.wire.can_think if model.name == "template" else model.name != "llama3"
    assert_all_permitted(model, walker, write, [THOUGHT, ""] if thinks else [""], makes_one_forced_call=knows_no_tools)
