"""Gemma 4's architecture, with its vision tower."""

import pytest

from tests.support import architectures, model_checks, real_engine, reference

pytestmark = pytest.mark.sglang


@pytest.fixture(scope="module")
def gemma():
    with real_engine.serving(architectures.gemma4()) as server:
        yield server


@pytest.fixture(scope="module")
def model_and_processor():
    return reference.load_with_vision(architectures.gemma4())


def test_logprobs_are_those_of_transformers(gemma, model_and_processor):
    """The lengths lie around the window's 128."""
    reference.check_growing_prompts(gemma, model_and_processor[0], lengths=(3, 126, 129))


def test_each_image_has_its_own_frame_and_none_of_its_padding(gemma, model_and_processor):
    model_checks.check_images(gemma, *model_and_processor)


def test_a_tool_loop_of_forced_strict_calls_beside_an_image(gemma):
    model_checks.check_tool_loop(gemma, model_checks.question_with_an_image(), reasoning_effort="high")
