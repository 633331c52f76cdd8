"""Agents make histories that templates don't expect. None is refused, and nothing of it is lost."""

import pytest

from parsers.conversation import Assistant, Call, Conversation, Instruction, Speech, ToolResult, User
from tests.support import data, templates
from tests.support.families import CASES, with_speed_marks
from tests.support.family_checks import TOOLS
from tests.support.histories import assert_histories_are_shown


@pytest.mark.parametrize("case", with_speed_marks(CASES))
def test_a_family_shows_any_history_in_order(case):
    assert_histories_are_shown(case.model, case.options)


@pytest.mark.parametrize("name", ["gemma3", "gemma", "mistral", "mistral_v3"])
def test_so_does_a_template_whose_roles_must_alternate(name):
    model = templates.template_format(templates.sentencepiece_folder(), data.chat_template(name))
    assert_histories_are_shown(model, {})
    assert_needs_no_question_first(model)


@pytest.mark.parametrize("case", with_speed_marks(CASES))
def test_a_second_result_for_one_call_is_shown(case):
    call = Call("1", "ping", "{}")
    messages = [User(["Hi"]), Assistant([call]), ToolResult(call, ["Started."]), ToolResult(call, ["Ended."])]
    prompt = case.model.vocabulary.decode(case.model.render(Conversation(messages, TOOLS)))
    assert prompt.index("Started.") < prompt.index("Ended.")


def assert_needs_no_question_first(model):
    call, rule = Call("1", "ping", "{}"), Instruction("system", "RULE")
    loop = [Assistant([call]), ToolResult(call, ["RESULT"])]
    for messages in (
        [rule],
        [rule, *loop],
        loop,
        [rule, Assistant([Speech("Hello.")]), User(["Hi"])],
        [*loop, User(["Hi"])],
    ):
        prompt = model.vocabulary.decode(model.render(Conversation(messages, TOOLS)))
        assert ("RULE" in prompt, "RESULT" in prompt) == (rule in messages, loop[1] in messages), prompt


@pytest.mark.parametrize("case", with_speed_marks(CASES))
def test_a_history_needs_no_question_first_or_at_all(case):
    assert_needs_no_question_first(case.model)


def test_replies_in_a_row_are_joined_only_where_roles_must_alternate():
    messages = [User(["Hi"]), Assistant([Speech("One.")]), Assistant([Speech("Two.")]), User(["So?"])]
    gemma3 = templates.template_format(templates.sentencepiece_folder())
    qwen3 = templates.template_format(templates.qwen3_folder())
    assert "model\nOne.\n\nTwo.<" in gemma3.vocabulary.decode(gemma3.render(Conversation(messages)))
    assert "assistant\nTwo.<" in qwen3.vocabulary.decode(qwen3.render(Conversation(messages)))
