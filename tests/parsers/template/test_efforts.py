import typing

import pytest

from parsers.conversation import Conversation, Effort, User
from tests.support.families import CASE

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
