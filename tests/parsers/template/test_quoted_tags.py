"""A family's own tags come back unchanged from reasoning, answers and arguments, as tokens and spelled out."""

import dataclasses
import json
import random
import re

import pytest

from parsers.conversation import Tool
from parsers.reading.markers import fill
from parsers.tokens.markup import shield
from tests.support import grammar_walk
from tests.support.constraints import STRING, closed_object
from tests.support.families import CASE, DISTINCT, with_speed_marks
from tests.support.family_checks import ask, markup_of_calls, markup_of_reply, opening_of
from tests.support.parsing import parse, respell
from tests.support.text_formats import tokens_of

SEEDS = 40
STORE = Tool("store", parameters=closed_object(lines={"type": "array", "items": STRING}, path=STRING, text=STRING))
SHELL = Tool("sh", parameters=closed_object(cmd=STRING))
REAL, DRAFT = ("sh", {"cmd": "make -n clean"}), ("sh", {"cmd": "make clean"})
WORDS = ["so", "é", "1 < 2", "x = y", "<b>", "it's", "(a)"]


@pytest.fixture(params=with_speed_marks([*DISTINCT, CASE["qwen3.8"], CASE["muse-glimmer"]]))
def case(request):
    return request.param


def tags_of(model):
    """Each control token and each tag in the family's row."""
    wire, controls = model.wire, model.vocabulary.control_pattern
    strings = [fill(each, name="f", key="k", type="true") for each in (*wire.family.strings(), *wire.turn.strings())]
    tags = {tag for string in strings for tag in (*controls.findall(string), *re.findall(r"<[^<>{}\n]+>", string))}
    tags |= {"<tool_response>", "<think>", "</think>"}
    return sorted(tags)


def read(case, conversation, markup, seed=0, cut_off=False):
    model = case.model
    tokens = tokens_of(model, markup) + ([] if cut_off else [max(model.stop_tokens)])
    parser = model.parser(conversation)
    parsed = parse(parser, respell(model.vocabulary, tokens, random.Random(seed)), cut_off)
    calls = [(name, json.loads(arguments)) for name, arguments in parsed.calls]
    return parsed.reasoning.strip(), parsed.text.strip(), calls, parser.repairs


def thinks(case):
    return case.model.wire.can_think and not opening_of(case.model, ask(case)).has_thought


def sentence(rng, tags, quotes):
    pieces = []
    for _ in range(rng.randrange(1, 4)):
        quote = rng.choice(quotes)
        pieces += [rng.choice(WORDS), quote + rng.choice(tags) + quote, "and"]
    return " ".join(pieces) + "."


def code(rng, tags):
    return "".join(rng.choice(choices) for choices in [WORDS, ' \n"=', tags, ' \n"`'] * 2)


def test_tags_in_prose(case):
    """A tag that could end the prose is told by its quotes. Any other needs none."""
    model, wire, conversation = case.model, case.model.wire, ask(case, [STORE, SHELL])
    tags = tags_of(model)
    enders = "".join([wire.thought.closing, *wire.turn.answer, wire.turn.between, *wire.turn.ignored])
    enders += wire.thought.opening if wire.turn.between else ""
    harmless = [tag for tag in tags if tag not in enders]
    for seed in range(SEEDS):
        rng = random.Random(seed)
        reasoning, text = (sentence(rng, tags, "`\"'") + " " + sentence(rng, harmless, [""]) for _ in range(2))
        reasoning = reasoning if thinks(case) else ""
        calls = [REAL] if seed % 2 and not wire.family.calls[0].is_bare else []
        markup = markup_of_reply(model, conversation, reasoning, text, calls)
        assert read(case, conversation, markup, seed) == (reasoning, text, calls, []), markup


def test_tags_in_arguments(case):
    model, conversation = case.model, ask(case, [STORE, SHELL])
    tags = tags_of(model)
    for seed in range(SEEDS):
        rng = random.Random(seed)
        line, path, text = (code(rng, tags) for _ in range(3))
        if seed % 4 == 0:  # Code that tests a parser of this very syntax.
            example = markup_of_calls(model, [DRAFT, ("store", {"path": "a", "text": "b"})])
            text = f"EXAMPLE = `\n{example}\n`"
        calls = [("store", {"lines": [line], "path": path, "text": text}), REAL][: 1 + seed % 3]
        if seed % 5 == 0:
            calls = [(name, shield(arguments, model.vocabulary)) for name, arguments in calls]
        markup = markup_of_reply(model, conversation, calls=calls)
        meant = [("store", {"lines": [line], "path": path, "text": text}), REAL][: len(calls)]
        assert read(case, conversation, markup, seed) == ("", "", meant, []), markup


@pytest.mark.parametrize("label", ["qwen3-coder", "glm4.7", "deepseek-v4", "minimax-m2", "kimi-k3"])
def test_a_value_may_quote_an_argument_that_the_call_leaves_out(label):
    case = CASE[label]
    pair = fill(case.model.wire.family.calls[0].body.pair, key="path", type="true", value="a")
    calls, conversation = [("store", {"text": f"For example:\n{pair}and so on"})], ask(case, [STORE])
    assert read(case, conversation, markup_of_reply(case.model, conversation, calls=calls)) == ("", "", calls, [])


def test_a_drafted_call_is_made_only_if_the_thought_never_closes(case):
    model, wire, conversation = case.model, case.model.wire, ask(case, [SHELL])
    if not thinks(case):
        pytest.skip("it doesn't reason")
    draft, real = (markup_of_calls(model, [call]) for call in (DRAFT, REAL))
    if wire.turn.between:
        draft = draft.partition(">")[2].removesuffix(wire.thought.closing or "\0")
    thought = f"I could write\n{draft}\nbut a dry run is safer."
    markup = markup_of_reply(model, conversation, thought, calls=[REAL])
    assert read(case, conversation, markup) == (thought, "", [REAL], [])

    unclosed = markup[: markup.index(thought)] + thought
    assert read(case, conversation, unclosed, cut_off=True) == (thought, "", [], [])
    if not wire.turn.between:
        assert read(case, conversation, unclosed + real) == (thought, "", [REAL], ["unclosed_reasoning"])


@pytest.mark.parametrize("form", ["Like this:\n```\n{}\n```\nThat is all.", "````xml\n{}\n````", "Write `{}` there."])
def test_an_example_call_in_code_stays_text(case, form):
    model, wire, conversation = case.model, case.model.wire, ask(case, [SHELL])
    example = markup_of_calls(model, [DRAFT]).strip()
    text = form.format(example.removesuffix(wire.turn.answer.closing or "\0"))
    assert read(case, conversation, markup_of_reply(model, conversation, text=text)) == ("", text, [], [])


def test_a_call_after_code_that_was_left_open_is_made():
    case = CASE["qwen3-coder"]
    markup = markup_of_reply(case.model, ask(case), text="```sh\nls\n", calls=[REAL])
    assert read(case, ask(case, [SHELL]), markup) == ("", "```sh\nls", [REAL], [])


@pytest.mark.parametrize("text", ["It`s next.", "I'll escape the ` in it.", "A fence is ``` in Markdown.", "`a\n\nb"])
@pytest.mark.parametrize("label", ["glm4.7", "mistral-medium", "qwen3-coder"])
def test_a_stray_backtick_does_not_make_an_example_of_a_call(label, text):
    case, calls = CASE[label], [("sh", {"cmd": "echo '\n```\n`a`\n```'"})]
    conversation = ask(case, [SHELL])
    markup = markup_of_reply(case.model, conversation, text=text, calls=calls)
    assert read(case, conversation, markup) == ("", text, calls, [])


@pytest.mark.parametrize("label", ["qwen3-coder", "minimax-m2"])
def test_an_example_whose_tokens_are_spelled_out_stays_text(label):
    case = CASE[label]
    text, conversation = f"Write `{markup_of_calls(case.model, [DRAFT]).strip()}` there.", ask(case, [SHELL])
    markup = markup_of_reply(case.model, conversation, text=shield(text, case.model.vocabulary))
    assert read(case, conversation, markup) == ("", text, [], [])


def assert_allowed(case, conversation, markup, meant):
    walker = grammar_walk.walker(case.tokens.small_folder())
    tokens = [*tokens_of(case.model, markup), max(case.model.stop_tokens)]
    assert walker.obstacle(walker.matcher(case.model.grammar(conversation)), tokens) is None
    assert read(case, conversation, markup)[:3] == meant


@pytest.mark.parametrize("form", ["Like this:\n```\n{}\n```\nThat is all.", "```xml\n{}\n```", "Write `{}` there."])
def test_a_grammar_lets_a_call_be_an_example(case, form):
    model, conversation = case.model, ask(case, [dataclasses.replace(SHELL, strict=True)])
    if not model.wire.example_ending:
        pytest.skip("no token ends its calls, or its answer has a frame")
    text = form.format(markup_of_calls(model, [DRAFT]).strip())
    for calls in [], [REAL]:
        assert_allowed(case, conversation, markup_of_reply(model, conversation, "", text, calls), ("", text, calls))


@pytest.mark.parametrize("label", ["qwen3.8", "glm4.7", "deepseek-v4", "gemma4", "mistral-medium"])
def test_a_grammar_lets_a_thought_quote_its_own_end_and_any_sentence_name_a_tag(label):
    case = CASE[label]
    model, conversation = case.model, ask(case, [dataclasses.replace(SHELL, strict=True)])
    thought = f"Split at `{model.wire.thought.closing.strip()}` first."
    text = "Is it {0}? The {0} XML tag, {0} (sic), 用{0}、和 {0} 标签".format(model.wire.family.calls[0].announcement)
    markup = markup_of_reply(model, conversation, thought, text, [REAL])
    assert_allowed(case, conversation, markup, (thought, text, [REAL]))


@pytest.mark.parametrize("budget", [None, 2000])
def test_a_grammar_lets_tags_be_spelled_out(case, budget):
    model = case.model
    conversation = ask(case, [dataclasses.replace(STORE, strict=True)], reasoning_budget=budget)
    tags = [tag for tag in tags_of(model) if not any(each in tag for each in model.wire.markers.textlike_spellings)]
    text = " ".join(f"`{tag}`" for tag in tags)
    xml = '<a>\n  <parameter name="x">1</parameter>\n  <parameter>\n  </parameter> </a>'
    arguments = {"lines": [text, "</parameter></function></invoke>"], "path": text, "text": xml}
    reasoning = text if thinks(case) else ""
    prose = shield([reasoning, "" if model.wire.family.calls[0].is_bare else text], model.vocabulary)
    markup = markup_of_reply(model, conversation, *prose, [("store", shield(arguments, model.vocabulary))])
    assert_allowed(case, conversation, markup, (reasoning, prose[1] and text, [("store", arguments)]))


@pytest.mark.parametrize("budget", [None, 2000])
@pytest.mark.parametrize("label", ["qwen3.8", "glm4.7", "minimax-m2", "deepseek-v4", "gemma4", "minimax-m3"])
def test_a_grammar_lets_tokens_be_mentioned_and_calls_be_drafted(label, budget):
    case = CASE[label]
    model, wire = case.model, case.model.wire
    conversation = ask(case, [dataclasses.replace(SHELL, strict=True)], reasoning_budget=budget)
    think, announcement = wire.thought.opening.strip(), wire.family.calls[0].announcement
    thought = f"Is `{announcement}` like {think}? Try\n{markup_of_calls(model, [DRAFT])}\nor not."
    text = f"Both `{announcement}` and {think}{wire.thought.closing.strip()} are tags, as is {announcement}."
    calls = [("sh", {"cmd": f'grep "{think}"'})]
    assert_allowed(
        case, conversation, markup_of_reply(model, conversation, thought, text, calls), (thought, text, calls)
    )
    if budget is None:
        markup = markup_of_reply(model, conversation, thought)
        unclosed = markup[: markup.index(thought)] + thought + markup_of_calls(model, [REAL])
        assert_allowed(case, conversation, unclosed, (thought, "", [REAL]))
