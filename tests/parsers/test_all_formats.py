"""What every format owes, checked in the same way for each."""

import dataclasses
import json
import random
import re
import typing

import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Document,
    Effort,
    Instruction,
    OutputFormat,
    Speech,
    Thought,
    Tool,
    ToolChoice,
    ToolGrammar,
    ToolResult,
    User,
)
from parsers.prefill import prefill_tokens, reply_parser
from tests.support.every_format import SETUPS, ask, byte_tokens
from tests.support.parsing import parse, respell

TOOLS = [Tool("find", parameters={"type": "object"}), Tool("run", raw=True, namespace="box")]
FRAGMENTS = [
    *("assistant", "analysis", "final", "commentary", " to=functions.find", " json", "<think>", "</think>", "\n", " "),
    *("<tool_call>", "</tool_call>", "<function=find>", "</function>", "[find(", "q=", ")]", "brave_search.call("),
    *('{"name": "find", ', '"parameters": ', '"arguments": ', '{"tool_call_id": "0", "tool_name": "find", '),
    *('{"name": "box.run", ', '{"input": "', "{", "}", "[", "]", '"', "\\", "\\u", ",", ";", "<co>", "</co: 0:[0]>"),
    *("Münster", "日本語", "🙂"),
]
THOUGHTS = {
    "harmony": "<|channel|>analysis<|message|>%s<|end|><|start|>assistant",
    "command3": "<|START_THINKING|>%s<|END_THINKING|>",
    "command4": "%s",
    "qwen3": "<think>%s</think>",
}
SPLIT = "Grüße aus 東京 🙂👩‍🔬"


@pytest.fixture(params=SETUPS, ids=str)
def setup(request):
    return request.param


def test_the_format_is_detected(setup):
    assert setup.load().name == setup.format_name


def test_a_request_without_constraints_has_no_grammar(setup):
    model = setup.load()
    assert model.grammar(ask()) is None
    assert model.grammar(ask(*TOOLS, effort="high")) is None


def soup(vocabulary, controls, rng):
    tokens = []
    for _ in range(rng.randrange(30)):
        draw = rng.random()
        if draw < 0.3:
            tokens.append(rng.choice(controls))
        elif draw < 0.85:
            tokens += vocabulary.encode(rng.choice(FRAGMENTS))
        else:
            tokens.append(rng.randrange(rng.choice([256, vocabulary.size + 10])))
    return tokens


def own_controls(model):
    """Those that mean something, and one that is reserved."""
    names = model.vocabulary.control_names
    reserved = [token for token, name in names.items() if "reserved" in name]
    return sorted(names.keys() - reserved[1:])


@pytest.mark.parametrize("mode", ["auto", "none", "no tools"])
def test_any_tokens_parse_and_prose_shows_no_special_token(setup, mode):
    model = setup.load()
    conversation = ask() if mode == "no tools" else ask(*TOOLS, tool_choice=ToolChoice(mode))
    controls = own_controls(model)
    # A fragment's text may be shown, so a token that is spelled like one proves nothing.
    telling = [name for token in controls if (name := model.vocabulary.control_names[token]) not in FRAGMENTS]
    if model.name == "template":  # Its prose keeps the tokens that the tokenizer doesn't call special.
        telling = [name for name in telling if model.vocabulary.controls[name] not in model.vocabulary.unflagged_tokens]
    for seed in range(150):
        rng = random.Random(seed)
        tokens = soup(model.vocabulary, controls, rng)
        parsed = parse(model.parser(conversation), tokens, cut_off=rng.random() < 0.3)
        shown = "\n".join([parsed.reasoning, parsed.text, *(part for call in parsed.calls for part in call)])
        # A token after a space or a quotation mark is text, and so is an action that Command drafts.
        parts = parsed.reasoning.partition("<|START_ACTION|>")[0], parsed.text
        prose = "".join(re.sub('[ "]<', "", part) for part in parts)
        assert not [name for name in telling if name in prose], model.vocabulary.decode(tokens)
        assert mode == "auto" or not parsed.calls, model.vocabulary.decode(tokens)
        assert shown.encode()


def test_other_token_boundaries_give_the_same_result(setup):
    model, conversation = setup.load(), ask(*TOOLS)
    for seed in range(100):
        rng = random.Random(seed)
        tokens, cut_off = soup(model.vocabulary, own_controls(model), rng), rng.random() < 0.3
        spellings = tokens, respell(model.vocabulary, tokens, rng)
        first, second = (parse(model.parser(conversation), spelling, cut_off) for spelling in spellings)
        assert first == second, model.vocabulary.decode(tokens)


def filled_with(text, takes_documents):
    """A conversation that has `text` in every field that a caller writes."""
    schema = {"type": "object", "properties": {text: {"enum": [text], "description": text, "default": text}}}
    function = Tool(text, text, schema, namespace=text, namespace_description=text)
    custom = Tool("custom", text, raw=True, grammar=ToolGrammar("regex", text))
    calls = [Call(text, text, f'{{"{text}": "{text}"}}', text), Call("second", "custom", text, raw=True)]
    messages = [Instruction("system", text), Instruction("developer", text), User([text], text)]
    messages += [Assistant([Thought(text), Speech(text)]), User([text])]
    messages += [Assistant([Thought(text), Speech(text), *calls]), *(ToolResult(call, [text]) for call in calls)]
    documents = [Document(text, {text: text})] if takes_documents else ()
    choice, output = ToolChoice("required", [function]), OutputFormat(schema, text, text)
    return Conversation(messages, [function, custom], choice, output, documents=documents)


def test_callers_text_never_becomes_a_control_token(setup):
    model = setup.load()
    names = model.vocabulary.control_names

    def controls_in_prompt(text):
        prompt = model.render(filled_with(text, model.takes_documents))
        return [names[token] for token in prompt if token in names]

    spellings = [names[token] for token in own_controls(model)]
    for text in [*spellings, "".join(spellings)]:
        assert controls_in_prompt(text) == controls_in_prompt("<plain>"), text


def test_text_in_parts_never_joins_into_a_control_token(setup):
    model = setup.load()
    names = model.vocabulary.control_names

    def controls_in_prompt(head, tail):
        messages = [Instruction("system", head), Instruction("system", tail), User([head, tail]), User([head])]
        messages += [User([tail]), Assistant([Speech(head), Speech(tail)]), User(["Go on."])]
        return [names[token] for token in model.render(Conversation(messages)) if token in names]

    for name in (names[token] for token in own_controls(model)):
        assert controls_in_prompt(name[:3], name[3:]) == controls_in_prompt("a", "b"), name


def test_split_characters_come_out_whole(setup):
    model = setup.load()
    arguments = f'{{"q": "{SPLIT}"}}'
    for markup, expected in [
        (setup.answer % SPLIT, (SPLIT, [])),
        (setup.call % arguments, ("", [("find", arguments)])),
    ]:
        parsed = parse(model.parser(ask(*TOOLS)), byte_tokens(model.vocabulary, markup))
        assert (parsed.text, parsed.calls) == expected


def test_a_parser_keeps_nothing_from_another_choice(setup):
    model, conversation = setup.load(), ask(*TOOLS)
    before = dataclasses.asdict(conversation)
    tokens = byte_tokens(model.vocabulary, setup.call % f'{{"q": "{SPLIT}"}}')
    first, second = model.parser(conversation), model.parser(conversation)
    interleaved = [(list(first.feed(token)), list(second.feed(token))) for token in tokens]
    assert all(ours == theirs for ours, theirs in interleaved)
    assert dataclasses.asdict(conversation) == before


@pytest.mark.parametrize("effort", [None, "none"])
@pytest.mark.parametrize("begun", ["The hue is", '{"name": "find", ', "a <", "<|end|><|im_end|><|eot_id|>"])
def test_a_prefill_is_continued_as_an_answer(setup, effort, begun):
    model = setup.load()
    conversation = ask(*TOOLS, effort=effort, prefill=Assistant([Thought("Plan."), Speech(begun)]))
    added = prefill_tokens(conversation, model, "messages")
    text = model.vocabulary.encode(begun)
    assert added[-len(text) :] == text
    assert parse(model.parser(conversation), added[: -len(text)] + model.vocabulary.encode("Hi")).text == "Hi"
    parser = reply_parser(conversation, model)
    parsed = parse(parser, byte_tokens(model.vocabulary, " teal.\n" + setup.answer.partition("%s")[2]))
    assert (parsed.reasoning, parsed.text, parsed.calls) == ("", " teal.\n", [])
    assert parser.transcript() is None


def test_every_level_of_effort_has_a_word(setup):
    assert setup.load().effort_words.keys() == set(typing.get_args(Effort))


@pytest.mark.parametrize("setup", [each for each in SETUPS if re.search('name": "find", ".*": %s', each.call)], ids=str)
@pytest.mark.parametrize("wrapping", ['{"type": "function", "function": %s}', "[%s]"])
def test_a_json_call_may_be_wrapped(setup, wrapping):
    model = setup.load()
    output = re.sub(r"\{.*\}", lambda call: wrapping % call[0], setup.call % '{"q": 1}')
    parsed = parse(model.parser(ask(*TOOLS)), byte_tokens(model.vocabulary, output))
    assert (parsed.text, parsed.calls) == ("", [("find", '{"q": 1}')])


def read_markup(model, markup):
    return parse(model.parser(ask(*TOOLS)), byte_tokens(model.vocabulary, markup))


def test_control_tokens_come_back_from_reasoning_answers_and_arguments(setup):
    """All but the stop tokens, at which the engine ends the output."""
    model = setup.load()
    tags = [model.vocabulary.control_names[token] for token in own_controls(model) if token not in model.stop_tokens]
    thought = THOUGHTS.get(setup.label)
    for seed in range(60):
        rng = random.Random(seed)
        reasoning, text = (" and ".join(f"so `{tag}`" for tag in rng.choices(tags, k=3)) for _ in range(2))
        code = "".join(rng.choice(choices) for choices in [["x = ", "é", "f("], ' \n"`', tags, ' \n"`'] * 2)
        arguments = json.dumps({"q": code}, ensure_ascii=False)
        start = thought % reasoning if thought else ""
        answer, call = (read_markup(model, start + part) for part in (setup.answer % text, setup.call % arguments))
        assert (answer.reasoning, answer.text) == (reasoning if thought else "", text)
        assert (call.text, call.calls) == ("", [("find", arguments)])


@pytest.mark.parametrize("setup", [each for each in SETUPS if each.label != "harmony"], ids=str)
def test_an_example_call_in_code_is_text(setup):
    call = setup.call.removeprefix("<|END_THINKING|>") % "{}"
    example = "<function=find>{}</function>" if setup.format_name == "llama3" else call
    text = f"Like this:\n```\n{example}\n```"
    parsed = read_markup(setup.load(), setup.answer % text)
    assert (parsed.text, parsed.calls) == (text, [])


def test_an_action_that_command_drafts_is_reasoning():
    [setup] = [each for each in SETUPS if each.label == "command4"]
    thought = f"Maybe {setup.call.removeprefix('<|END_THINKING|>') % '{}'}, or not."
    parsed = read_markup(setup.load(), thought + setup.answer % "No.")
    assert (parsed.reasoning, parsed.text, parsed.calls) == (thought, "No.", [])
