"""Generations on an engine that the test steps by hand."""

import asyncio
import random
import threading

import pytest

from parsers.conversation import Tool, ToolChoice
from parsers.tokens.markup import encode_markup
from runtime.engine.base import Prefill, engine_error
from runtime.engine.parameters import SamplingParameters
from runtime.generation.caller import Caller
from runtime.generation.choices.output import Listener
from runtime.generation.plan import Sampling
from tests.support.every_format import SETUPS, ask, byte_tokens
from tests.support.stepped_engine import Recorder, serve, settle

BY_LABEL = {setup.label: setup for setup in SETUPS}
LIGHT = [BY_LABEL[label] for label in ("command3", "qwen3", "sentencepiece")]
EVERY = [pytest.param(setup, id=setup.label, marks=() if setup in LIGHT else pytest.mark.slow) for setup in SETUPS]


async def start(service, sampling, listener=None, **options):
    plan = await service.plan(Caller(), ask(Tool("find"), **options), sampling, "messages")
    plan.second_try = None  # These tests play one output, which may be empty.
    return service.start(plan, listener or Listener())


def random_output(rng, setup, vocabulary):
    """Well-formed outputs, spliced at random and with stray tokens."""
    scripts = (
        setup.answer % "Münster 🦩 is <b>far</b>.\n\nVery far.",
        setup.call % '{"q": "静夜思"}',
        "<think>Hm.</think>",
    )
    tokens = []
    for _ in range(rng.randint(1, 3)):
        script = rng.choice(scripts)
        piece = rng.choice([list(encode_markup(script, vocabulary)), byte_tokens(vocabulary, script)])
        tokens += piece[: rng.choice([None, -1, rng.randrange(len(piece))])]
        tokens += rng.choices([*vocabulary.control_names, *range(300)], k=rng.choice([0, 0, 2]))
    return tokens


def random_steps(rng, tokens):
    cuts = sorted(rng.sample(range(len(tokens)), rng.randint(0, len(tokens)) // 3))
    return [tokens[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True) if start != end]


@pytest.mark.parametrize("setup", EVERY)
async def test_any_batching_of_any_output_gives_the_same_deltas_and_usage(setup):
    rng, service = random.Random(setup.label), serve(setup.load())
    engine = service.engine
    for _ in range(60):
        tokens, cut_off, logprobs = random_output(rng, setup, service.vocabulary), *rng.choices([False, True], k=2)
        sampling = Sampling(stops=rng.sample(["\n\n", "🦩 is", "far!", "<"], rng.randint(0, 2)))
        sampling.top_logprobs, choice, results = 0 if logprobs else None, ToolChoice(parallel=rng.random() < 0.7), []
        for steps in [[token] for token in tokens], [tokens], random_steps(rng, tokens):
            recorder = Recorder()
            generation = await start(service, sampling, recorder, tool_choice=choice)
            await engine.play(engine.receivers[-1], steps, cut_off, logprobs)
            assert generation.ended.done() and not engine.running
            results.append((recorder.told, generation.usage))
        assert results[0] == results[1] == results[2], service.vocabulary.decode(tokens)
        for item in generation.outputs[0].items:
            assert item.kind != "text" or not any(stop in item.text for stop in sampling.stops)


@pytest.mark.parametrize(
    ("output", "stops", "text"),
    [
        ("<think>Hm.</think>Yes 🦩", [], "Yes 🦩"),
        ('Yes 🦩<tool_call>{"name": "find", "arguments": {}}</tool_call>', [], "Yes 🦩"),
        ("one two three", ["two t"], "one "),
        ("one two three", ["two x", "threes"], "one two three"),
    ],
)
async def test_logprobs_are_those_of_the_text_even_where_tags_are_ordinary_tokens(output, stops, text):
    service = serve(BY_LABEL["sentencepiece"].load())
    recorder = Recorder()
    generation = await start(service, Sampling(stops=stops, top_logprobs=0), recorder)
    await service.engine.play(service.engine.receivers[0], [byte_tokens(service.vocabulary, output)], logprobs=True)
    (choice,) = generation.outputs
    deltas = [told for told in recorder.told if isinstance(told[-1], list) and len(told) == 2]
    tokens = [logprob.token for _, logprobs in deltas for logprob in logprobs]
    assert choice.text_of("text") == service.vocabulary.decode(tokens) == text


async def test_a_prompt_that_is_slow_to_render_holds_up_no_other(monkeypatch):
    service, may_finish = serve(LIGHT[0].load()), threading.Event()
    render = service.format.render

    def render_slowly(conversation):
        assert conversation.effort != "high" or may_finish.wait(30)
        return render(conversation)

    monkeypatch.setattr(service.format, "render", render_slowly)
    slow = asyncio.create_task(start(service, Sampling(), effort="high"))
    await asyncio.sleep(0)
    other = await start(service, Sampling())
    await service.engine.play(service.engine.receivers[0], [])
    assert other.ended.done() and not slow.done()
    may_finish.set()
    await slow


async def test_further_choices_wait_for_the_first_and_follow_it_to_its_rank():
    service = serve(LIGHT[0].load())
    service.engine.dp_ranks = 2
    engine, generation = service.engine, await start(service, Sampling(choices=3))
    assert len(engine.requests) == 1 and not generation.accepted.done()
    await engine.play(engine.receivers[0], [])
    assert [request.dp_rank for request in engine.requests] == [0, 0, 0]
    assert generation.accepted.done() and not generation.ended.done()


async def test_one_choices_failure_aborts_the_others():
    service = serve(LIGHT[0].load())
    engine, generation = service.engine, await start(service, Sampling(choices=3))
    engine.receivers[0].on_prefill(Prefill(5, 0))
    await settle()
    engine.receivers[1].on_failure(engine_error("out of memory"))
    await settle()
    assert generation.ended.done() and generation.error.status == 502 and not engine.running


@pytest.mark.parametrize(
    ("settings", "sampling", "given"),
    [
        ({}, Sampling(), {"temperature": 0.6, "top_k": -1, "max_new_tokens": None}),
        ({}, Sampling(SamplingParameters(temperature=0)), {"temperature": 0, "top_k": -1, "max_new_tokens": None}),
        ({"sampling_defaults": "openai"}, Sampling(), {"max_new_tokens": None}),
        (
            {"preferred_sampling_params": {"temperature": 0.2, "max_new_tokens": 9}},
            Sampling(),
            {"temperature": 0.2, "top_k": -1, "max_new_tokens": 9},
        ),
        (
            {"preferred_sampling_params": {"max_new_tokens": 9}, "sampling_defaults": "openai"},
            Sampling(SamplingParameters(max_tokens=20)),
            {"max_new_tokens": 20},
        ),
    ],
)
async def test_a_request_overrides_the_operator_who_overrides_the_model(monkeypatch, settings, sampling, given):
    model_format = LIGHT[0].load()
    for name, value in {"temperature": 0.6, "top_k": 0, "top_p": None, "do_sample": True}.items():
        monkeypatch.setitem(model_format.files.generation_config, name, value)
    plan = await serve(model_format, **settings).plan_plain(Caller(), ["Hi."], sampling)
    assert plan.request(0).parameters.for_sglang() == given


async def test_the_operators_template_variables_yield_to_the_requests():
    service = serve(BY_LABEL["qwen3"].load(), default_chat_template_kwargs={"enable_thinking": False})
    texts = [
        service.vocabulary.decode(await service.render(Caller(), ask(options=variables), "messages"))
        for variables in ({}, {"enable_thinking": True})
    ]
    assert ["</think>" in text for text in texts] == [True, False]
    assert "</think>" not in service.vocabulary.decode(await service.render(Caller(), ask(effort="low"), "messages"))
