import pytest

from parsers.conversation import ToolChoice
from tests.support import data, templates
from tests.support.constraints import assert_as_asked
from tests.support.grammar_walk import walker
from tests.support.parsing import parse
from tests.support.text_formats import FIND, ask, constrained_requests, tokens_of

MODELS = [
    (templates.qwen3_folder, "qwen3"),
    (templates.qwen3_folder, "qwen3_thinking_2507"),
    (templates.sentencepiece_folder, "gemma3"),
    (templates.sentencepiece_folder, "qwen3"),
]
CALL = '<tool_call>\n{"name": "find", "arguments": {"q": "Münster"}}\n</tool_call>'


def accepts(folder, name, conversation, output):
    model = templates.template_format(folder(), data.chat_template(name))
    return walker(folder()).accepts(model.grammar(conversation), tokens_of(model, output))


def test_a_plain_request_has_no_grammar():
    assert templates.template_format(templates.qwen3_folder()).grammar(ask(FIND)) is None


@pytest.mark.slow
@pytest.mark.parametrize("request_name", constrained_requests())
@pytest.mark.parametrize(("folder", "name"), MODELS)
def test_every_walk_is_what_was_asked_for(folder, name, request_name):
    model = templates.template_format(folder(), data.chat_template(name))
    conversation = constrained_requests(reasoning_budget=8)[request_name]
    for seed in range(15):
        tokens = walker(folder()).walk(model.grammar(conversation), seed)
        assert_as_asked(conversation, parse(model.parser(conversation), tokens))


@pytest.mark.slow
@pytest.mark.parametrize("folder", [templates.qwen3_folder, templates.sentencepiece_folder])
def test_reasoning_is_free_up_to_its_budget(folder):
    required, output = ToolChoice("required"), f"<think>\n{'so ' * 20}\n</think>\n\n{CALL}\n{CALL}"
    assert accepts(folder, "qwen3", ask(FIND, tool_choice=required), output)
    assert not accepts(folder, "qwen3", ask(FIND, tool_choice=required, reasoning_budget=10), output)
    assert not accepts(folder, "qwen3", ask(FIND, tool_choice=required, effort="none"), output)


@pytest.mark.slow
@pytest.mark.parametrize("folder", [templates.qwen3_folder, templates.sentencepiece_folder])
def test_a_capped_thought_is_followed_by_an_answer(folder):
    assert accepts(folder, "qwen3", ask(reasoning_budget=9), "<think>a</think>\n\nYes")
    assert accepts(folder, "qwen3", ask(reasoning_budget=9), "<think>a</think>\n\n世界")
    assert not accepts(folder, "qwen3", ask(reasoning_budget=9), "<think>a</think>\n\n")
    assert not accepts(folder, "qwen3", ask(reasoning_budget=9), "<think>a</think>")


@pytest.mark.slow
def test_a_model_that_knows_neither_thoughts_nor_tools_makes_one_call_at_once():
    conversation = ask(FIND, tool_choice=ToolChoice("required"))
    assert accepts(data.smol_folder, "smollm2", conversation, CALL)
    assert not accepts(data.smol_folder, "smollm2", conversation, f"<think>a</think>{CALL}")
    assert not accepts(data.smol_folder, "smollm2", conversation, f"Sure! {CALL}")
    assert not accepts(data.smol_folder, "smollm2", conversation, f"{CALL}\n{CALL}")
