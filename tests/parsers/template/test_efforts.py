import dataclasses
import typing

import pytest

from parsers.conversation import Conversation, Effort, User
from parsers.registry import load_format
from tests.support.families import CASE, SETTINGS, trl

pytestmark = pytest.mark.slow
# For minimal, low, medium, high, xhigh and max.
WORDS = {
    "qwen3.8": "low low medium xhigh xhigh xhigh",
    "glm5.3": "low low high high max max",
    "kimi-k3": "low low high high max max",
    "mistral-medium": "high high high high high high",
    "muse-spark": "low low medium high xhigh xhigh",
}


@pytest.mark.parametrize("label", WORDS)
def test_each_level_has_the_nearest_word_that_the_template_takes(label):
    words = CASE[label].model.effort_words
    assert [words[level] for level in typing.get_args(Effort)[1:]] == WORDS[label].split()


@pytest.mark.parametrize(
    "label",
    [
        *("qwen3", "qwen3.5", "qwen3.8", "nemotron3", "glm4.5", "glm4.7", "deepseek-v3.1", "deepseek-v4"),
        *("kimi-k2.5", "kimi-k3", "minimax-m3", "mistral-medium", "gemma4", "inkling"),
    ],
)
def test_none_switches_reasoning_off(label):
    off, on = (CASE[label].model.render(Conversation([User(["Hi"])], effort=level)) for level in ("none", "high"))
    assert off != on


@pytest.mark.parametrize(
    "test",
    [
        "enable_thinking | default(true)",
        "use_reasoning | default(true)",
        "not no_think",
        "thinking_mode != 'chat'",
        "(thinking_mode | default('on')) in ['on', 'auto']",
    ],
)
def test_a_switch_under_another_name_is_found(test):
    """DeepSeek's family calls its switch `thinking`."""
    case = CASE["deepseek-v4"]
    files = dataclasses.replace(case.files(), chat_template=f"{{% set thinking = {test} %}}{case.template()}")
    model = load_format(files, SETTINGS)

    def ending(**asked):
        return model.vocabulary.decode(model.render(Conversation([User(["Hi"])], **asked))[-1:])

    assert ending() == ending(effort="low") == "<think>"
    assert ending(effort="none") == ending(options={"thinking": False}) == "</think>"


def test_so_is_that_of_a_published_revision():
    model = load_format(
        dataclasses.replace(CASE["deepseek-v4.1"], template=trl("deepseekv4_1_flash")).files(), SETTINGS
    )
    assert model.vocabulary.decode(model.render(Conversation([User(["Hi"])], effort="none"))).endswith("</think>")
