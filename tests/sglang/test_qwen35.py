"""Qwen3.5's architecture: recurrent state, cached as on CUDA, a vision tower, and two LoRA adapters."""

import copy
import json
import random

import pytest

from tests.support import architectures, model_checks, real_engine, reference, wire
from tests.support.model_checks import Session

pytestmark = pytest.mark.sglang
CHUNK = 64
"""Prefill can save a state only after a multiple of this many tokens."""
TRACK_INTERVAL = 256
"""Decoding saves one after each multiple of this many."""


@pytest.fixture(scope="module")
def qwen():
    adapters = [f"{name}={architectures.qwen35_adapter(name)}" for name in architectures.ADAPTERS]
    flags = "--max-total-tokens", 65536, "--max-mamba-cache-size", 256, "--lora-paths", *adapters
    exact = {"SGLANG_MAMBA_CONV_DTYPE": "float32"}  # Whatever the model's, SGLang keeps this in bfloat16.
    with real_engine.serving(architectures.qwen35(), *flags, env=exact) as server:
        yield server


@pytest.fixture(scope="module")
def model_and_processor():
    return reference.load_with_vision(architectures.qwen35())


@pytest.fixture
def model(model_and_processor):
    return model_and_processor[0]


def digits(chance, count):
    """Each is a token."""
    return "".join(chance.choices("0123456789", k=count))


def test_logprobs_are_those_of_transformers(qwen, model):
    """Later rounds start from saved states. The longest prompt's first one is saved while it decodes."""
    reference.check_growing_prompts(qwen, model, lengths=(3, 63, 64, 65, 253))


def test_images_are_read_as_the_processor_writes_them(qwen, model_and_processor):
    model_checks.check_images(qwen, *model_and_processor)


def test_a_tool_loop_of_forced_strict_calls_beside_an_image(qwen):
    """The reasoning is long enough that a state is saved inside it, so the cache must reach into the reply."""
    question = model_checks.question_with_an_image()
    model_checks.check_tool_loop(qwen, question, slack=TRACK_INTERVAL - 1, reasoning_tokens=TRACK_INTERVAL)


def test_sessions_prefill_little_more_than_the_least(qwen, model):
    """A step of a real coding agent adds 1,250 tokens on average."""
    chance = random.Random(0)
    system_prompt = digits(chance, 3000)
    first, second = (Session(qwen, system_prompt, reasoning_tokens=40) for _ in range(2))
    first.say(digits(chance, 700))
    first.answer()
    for _ in range(2):
        second.say(digits(chance, 700))
        second.call(digits(chance, 250))
        second.call(digits(chance, 2250))
        second.answer()
    _, *counts = model_checks.prefilled_and_least(first.steps + second.steps)
    assert counts[0][0] <= counts[0][1] + CHUNK, "the system prompt is cached for the second session"
    assert sum(prefilled for prefilled, _ in counts) <= 1.15 * sum(least for _, least in counts)


def test_a_state_that_a_cut_has_saved_is_the_right_one(qwen, model):
    """The first prompt is cut at its long message's end, and the third at the place where it leaves the second."""
    chance, end = random.Random(1), 248046
    system, long_question = [*reference.random_ids(chance, 600), end], reference.random_ids(chance, 600)
    questions = [[], long_question, long_question, long_question]
    found = []
    for question in questions:
        prompt = [*system, *question, *reference.random_ids(chance, 100), end, 1000]
        drawn, logprobs, cached = reference.complete(qwen, prompt, stop_token_ids=[end])
        reference.assert_greedy(reference.logits(model, prompt, drawn), drawn, logprobs)
        found.append(cached)
    assert found == [0, 576, 576, 1152]


def test_a_new_turn_is_cached_wherever_the_last_one_began(qwen):
    """The next turn drops the `<think>\\n` that ends this prompt, and SGLang would save its state just after that."""
    turns = [{"role": "user", "content": digits(random.Random(2), 200)}]
    length = wire.post(qwen.http, "/v1/render", messages=turns).json()["count"]
    turns[0]["content"] += "0" * (-length % CHUNK)
    prompt_tokens = wire.ask(qwen.http, "chat", turns, max_tokens=1).raw["usage"]["prompt_tokens"]
    assert prompt_tokens % CHUNK == 0
    turns += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "And now?"}]
    usage = wire.ask(qwen.http, "chat", turns, max_tokens=1).raw["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == prompt_tokens - CHUNK


def with_adapter(model, name):
    from safetensors.torch import load_file

    folder = architectures.qwen35_adapter(name)
    config = json.loads((folder / "adapter_config.json").read_text())
    weights = load_file(folder / "adapter_model.safetensors")
    merged = copy.deepcopy(model)
    for path, down in weights.items():
        if path.endswith(".lora_A.weight"):
            change = weights[path.replace("lora_A", "lora_B")] @ down * config["lora_alpha"] / config["r"]
            merged.get_parameter(path.removeprefix("base_model.model.").replace(".lora_A", "")).data += change
    return merged


def test_two_adapters_share_a_batch_and_no_cache(qwen, model):
    models = {None: model} | {name: with_adapter(model, name) for name in architectures.ADAPTERS}
    prompt = reference.random_ids(random.Random(3), 200)
    assert [reference.complete(qwen, prompt, lora_path=name)[2] for name in models] == [0, 0, 0]

    asked = {"temperature": 0, "max_tokens": 20, "logprobs": 0, "return_token_ids": True}
    reply = wire.post(qwen.http, "/v1/completions", prompt=[prompt] * 3, lora_path=list(models), **asked).json()
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 3 * 192
    assert len({choice["text"] for choice in reply["choices"]}) == 3
    for choice, own_model in zip(reply["choices"], models.values(), strict=True):
        drawn, logprobs = choice["token_ids"], choice["logprobs"]["token_logprobs"]
        reference.assert_greedy(reference.logits(own_model, prompt, drawn), drawn, logprobs)
