"""How a checkpoint finds its family, and what the operator is told if it has none."""

import dataclasses

import pytest

from parsers.conversation import Conversation, User
from parsers.errors import UnsupportedModelError
from parsers.registry import load_format
from tests.support.families import CASE, SETTINGS
from tests.support.family_checks import TOOLS, assert_reads_calls

UNKNOWN_SYNTAX = (
    "{{ tools|tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls %}RUN {{ c.function.name }} {{ c.function.arguments|tojson }}{% endfor %}"
    "<|im_end|>{% endfor %}<|im_start|>assistant\n"
)


def changed(label, **changes):
    return dataclasses.replace(CASE[label].files(), **changes)


def test_a_revision_may_move_its_blank_space_and_change_its_name():
    source = CASE["qwen3.8"].template()
    revised = source.replace("<tool_call>\\n<function=", "<tool_call><function=")
    assert revised != source
    model = load_format(changed("qwen3.8", chat_template=revised, config={"model_type": "kimi_k3"}), SETTINGS)
    assert (model.description, model.warnings) == ("template, of the qwen-xml family", [])


def test_a_template_that_no_row_fits_gets_a_warning_and_the_fallback():
    model = load_format(changed("qwen3", chat_template=UNKNOWN_SYNTAX), SETTINGS)
    [warning] = model.warnings
    assert "asks for hermes calls" in warning and "comes back as text" in warning and "--format" in warning
    prompt = model.vocabulary.decode(model.render(Conversation([User(["Hi"])], TOOLS)))
    assert prompt.count("Tells the weather.") == 1 and "<tool_call>" in prompt


def test_a_named_family_is_spoken_whatever_the_template_writes():
    model = load_format(changed("qwen3-coder", chat_template=UNKNOWN_SYNTAX), SETTINGS, "qwen-xml")
    [warning] = model.warnings
    assert "as the qwen-xml family does" in warning
    assert "<function=" in model.vocabulary.decode(model.render(Conversation([User(["Hi"])], TOOLS)))
    assert_reads_calls(CASE["qwen3-coder"], model)


def test_a_named_family_needs_its_tokens():
    with pytest.raises(UnsupportedModelError, match="the gemma4 format needs"):
        load_format(CASE["qwen3"].files(), SETTINGS, "gemma4")


def test_a_family_without_a_built_in_prompt_needs_a_template():
    with pytest.raises(UnsupportedModelError, match="--chat-template"):
        load_format(changed("qwen3", chat_template=None), SETTINGS, "hermes")
