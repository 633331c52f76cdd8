"""`descant` with no model named, on a CPU: real weights, through the `openai` SDK.

It is installed from its wheel, and runs outside the checkout and its environment.
"""

import json

import pydantic
import pytest

from tests.support import data, installs, pages, real_engine, servers, wire
from tests.support.offline import run_offline

pytestmark = pytest.mark.sglang
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
# `python -m sglang.bench_serving` for each of two back ends, with one import of SGLang.
BENCH_SERVING = """
import runpy, sys
for backend in "sglang-oai", "sglang-oai-chat":
    sys.argv += ["--backend", backend]
    runpy.run_module("sglang.bench_serving", run_name="__main__")
"""


@pytest.fixture(scope="module")
def smol():
    online = {"HF_HUB_OFFLINE": "0", "CUDA_VISIBLE_DEVICES": ""}
    environment = real_engine.ENVIRONMENT | online | {"PYTHONPATH": ""}
    with installs.folder() as folder:
        data.uv("build", "--wheel", "--out-dir", folder, pages.ROOT)
        command = installs.descant(next(folder.glob("*.whl")), folder)
        with servers.started(command=command, env=environment, cwd=folder) as server:
            server.wait_until_up(seconds=real_engine.START_SECONDS)
            yield server


def test_the_wheel_has_the_playground(smol):
    assert smol.status("/") == smol.status("/playground/chat/turn.js") == 200


def test_start_up_names_the_model_and_ends_with_a_line_to_try(smol):
    servers.eventually(lambda: f"curl {smol.url}/v1/chat/completions" in smol.log())
    start_up = smol.log()
    assert f"serves {data.SMOL}" in start_up
    assert "Traceback" not in start_up and "Warning" not in start_up


def test_an_answer_streams_and_the_second_request_hits_the_radix_cache(smol):
    options = {"model": data.SMOL, "messages": QUESTION, "temperature": 0, "max_tokens": 8}
    chunks = list(smol.sdk().chat.completions.create(stream=True, **options))
    second = smol.sdk().chat.completions.create(**options)
    assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert second.usage.prompt_tokens_details.cached_tokens == second.usage.prompt_tokens - 1


def test_a_seed_repeats_a_sample_and_choices_differ(smol):
    def sample(**options):
        choices = wire.ask(smol.http, "chat", "Tell a story.", temperature=1.5, max_tokens=6, **options).raw["choices"]
        return [choice["message"]["content"] for choice in choices]

    sample(seed=0)  # The samples to compare then all start from the same cache.
    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert len(set(sample(n=3))) > 1


def test_a_required_call_streams_with_valid_arguments(smol):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    options = {"tools": wire.tools("chat", "get_weather", parameters=city), "tool_choice": "required"}
    question = [{"role": "user", "content": "Weather in Münster?"}]
    chunks = smol.sdk().chat.completions.create(
        model=data.SMOL, messages=question, temperature=0, stream=True, **options
    )
    reply = wire.chat_stream([chunk.to_dict() for chunk in chunks])
    assert [(name, json.loads(arguments)) for name, arguments in reply.calls] == [("get_weather", {"city": "Münster"})]


def test_responses_parse_returns_the_pydantic_object(smol):
    class Place(pydantic.BaseModel):
        city: str
        country: str

    question = "Where is the Eiffel tower?"
    response = smol.sdk().responses.parse(model=data.SMOL, input=question, text_format=Place, temperature=0)
    assert response.output_parsed == Place(city="Paris", country="France")


def test_the_readmes_example(smol, capsys):
    example = next(block for block in pages.code_blocks((pages.ROOT / "README.md").read_text()) if "OpenAI(" in block)
    exec(example.replace("http://127.0.0.1:30000", smol.url), {})
    name, _, arguments = capsys.readouterr().out.partition(" ")
    assert (name, json.loads(arguments)) == ("get_weather", {"city": "Münster"})


def test_bench_serving_completes_every_request(smol, tmp_path):
    """It finds the model and its tokenizer by asking the server, and flushes the cache after its warm-up."""
    load = (
        "--dataset-name random-ids --num-prompts 4 --random-input-len 16 --random-output-len 3 --random-range-ratio 1"
    )
    options = "--base-url", smol.url, "--flush-cache", "--output-file", "results.jsonl"
    run_offline(["-c", BENCH_SERVING, *load.split(), *options], tmp_path)
    results = list(map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines()))
    outcomes = [(result["backend"], result["completed"], result["total_output_tokens"]) for result in results]
    assert outcomes == [("sglang-oai", 4, 12), ("sglang-oai-chat", 4, 12)]
    assert results[0]["server_info"]["frontend"] == "descant"
