"""Mistral's architecture, with its vision tower, and with `tekken.json` beside `tokenizer.json`."""

import pytest

from tests.support import architectures, model_checks, real_engine, reference

pytestmark = pytest.mark.sglang


@pytest.fixture(scope="module")
def mistral():
    with real_engine.serving(architectures.mistral()) as server:
        yield server


@pytest.fixture(scope="module")
def model_and_processor():
    return reference.load_with_vision(architectures.mistral())


def test_logprobs_are_those_of_transformers(mistral, model_and_processor):
    reference.check_growing_prompts(mistral, model_and_processor[0], lengths=(3, 200))


def test_an_images_rows_end_as_the_processor_ends_them(mistral, model_and_processor):
    model_checks.check_images(mistral, *model_and_processor)


def test_a_tool_loop_of_forced_strict_calls_beside_an_image(mistral):
    model_checks.check_tool_loop(mistral, model_checks.question_with_an_image(), reasoning_effort="high")


def test_the_cache_can_be_flushed(mistral):
    assert mistral.http.post("/flush_cache", params={"timeout": 10}).status_code == 200
