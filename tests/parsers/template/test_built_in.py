"""Checkpoints that ship no template. Descant's prompts for them are compared with published templates."""

import dataclasses
import json
import re

import pytest

from parsers.conversation import Assistant, Call, Conversation, Instruction, Speech, Thought, ToolResult, User
from parsers.registry import load_format
from tests.support.families import CASE, SETTINGS
from tests.support.family_checks import CALLS, TOOLS, assert_loop_extends_prompt, assert_text_stays_text
from tests.support.histories import assert_histories_are_shown

pytestmark = pytest.mark.slow
MODEL_TYPES = {
    "deepseek-v3.2": "deepseek_v32",
    "deepseek-v4": "deepseek_v4",
    "deepseek-v4.1": "deepseek_v41",
    "kimi-k3": "kimi_k3",
}
CHAT = [
    Instruction("system", "Be brief."),
    User(["Hi"]),
    Assistant([Thought("Greet."), Speech("Hello.")]),
    User(["Go"]),
]
SENT = [Call(f"call_{name}", name, json.dumps(arguments, ensure_ascii=False)) for name, arguments in CALLS[:2]]
LOOP = [*CHAT, Assistant([Thought("Look."), Speech("So:"), *SENT]), *(ToolResult(call, [call.name]) for call in SENT)]


@pytest.fixture(params=MODEL_TYPES)
def case(request):
    return CASE[request.param]


@pytest.fixture
def bare(case):
    files = dataclasses.replace(case.files(), chat_template=None, config={"model_type": MODEL_TYPES[case.label]})
    return load_format(files, SETTINGS)


def test_it_is_served_as_its_family(case, bare):
    assert (bare.wire.family.name, bare.warnings) == (case.family, [])
    assert_loop_extends_prompt(case, bare)
    assert_text_stays_text(case, bare)


@pytest.mark.parametrize("effort", ["none", "low", "max"])
def test_its_prompts_are_those_of_the_published_template(case, bare, effort):
    for conversation in Conversation(CHAT, effort=effort), Conversation(LOOP, TOOLS, effort=effort):
        ours, published = (model.vocabulary.decode(model.render(conversation)) for model in (bare, case.model))
        if effort == "none" and case.label == "deepseek-v3.2":  # The maker's encoder writes only the closing tag.
            published = published.replace("<think></think>", "</think>")
        if effort == "none" and case.label == "deepseek-v4":  # The maker's library keeps past reasoning with tools.
            ours = re.sub(r"<think>(Greet|Look)\.", "", ours)
        assert ours == published


def test_it_shows_any_history_in_order(case, bare):
    assert_histories_are_shown(bare, case.options)
