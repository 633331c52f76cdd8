"""Whatever a format's grammar lets a model write, its parser reads as what the request asked for."""

import dataclasses
import itertools
import re

import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Speech,
    Thought,
    ToolResult,
)
from parsers.prefill import reply_parser
from parsers.tokens.vocabulary import token_ids
from tests.support import grammar_walk
from tests.support.constraints import assert_as_asked
from tests.support.every_format import SETUPS, ask
from tests.support.grammar_requests import FREE, LOOSE, REQUESTS, STORE, WEATHER
from tests.support.parsing import parse

WALKS = 12
SMALL = ("command4", "sentencepiece")


def cases(modes, fast_modes=()):
    """The fast subset walks `fast_modes` in every format, and all modes on two small vocabularies."""
    for setup, mode in itertools.product(SETUPS, modes):
        is_fast = setup.label in SMALL or (setup.label != "smol" and mode in fast_modes)
        yield pytest.param(setup, mode, id=f"{setup}-{mode}", marks=() if is_fast else pytest.mark.slow)


def walk(setup, model, grammar, seed):
    ending = model.vocabulary.encode("'") if setup.label == "python_list" else ()
    return grammar_walk.walker(setup.folder()).walk(grammar, seed, ending=ending)


def spells_a_control_token(tokens, vocabulary):
    return vocabulary.control_pattern.search(vocabulary.decode(token for token in tokens if token in vocabulary.pieces))


def walks(setup, model, conversation):
    grammar = model.grammar(conversation)
    return [walk(setup, model, grammar, seed) for seed in range(WALKS)]


@pytest.mark.parametrize(("setup", "mode"), list(cases(REQUESTS, fast_modes=["schema beside tools"])))
def test_every_walk_is_what_was_asked_for(setup, mode):
    model, conversation = setup.load(), REQUESTS[mode]
    if mode == "budget" and model.name == "llama3":
        assert model.grammar(conversation) is None  # It does not reason.
        return
    for tokens in walks(setup, model, conversation):
        try:
            parsed = parse(model.parser(conversation), tokens)
            assert_as_asked(conversation, parsed)
            # A thought that was cut short is followed by an answer.
            assert parsed.text or mode != "budget" or not parsed.reasoning
        except Exception as error:
            error.add_note(f"The walk: {model.vocabulary.decode(tokens)!r}")
            raise


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "mode"), list(cases(["named", "schema beside tools", "custom grammars", "budget and call"]))
)
def test_xgrammar_takes_what_llguidance_allows(setup, mode):
    model, conversation = setup.load(), REQUESTS[mode]
    grammar, xgrammar = model.grammar(conversation), grammar_walk.xgrammar_walker(setup.folder())
    # llguidance also lets white space stand before a JSON value, which is harmless. Only Command has room for it.
    # And it lets text spell a control token, which xgrammar can't tell from the token.
    padded = re.compile(r'"parameters": \s')
    walked = (walk(setup, model, grammar, seed) for seed in range(100))
    walked = (w for w in walked if not spells_a_control_token(w, model.vocabulary))
    unpadded = list(itertools.islice((w for w in walked if not padded.search(model.vocabulary.decode(w))), 4))
    assert unpadded
    for tokens in unpadded:
        assert xgrammar.accepts(grammar, tokens[:-1]), model.vocabulary.decode(tokens)
    assert not xgrammar.accepts(grammar, model.vocabulary.encode("Plain text."))


@pytest.mark.slow
@pytest.mark.parametrize(("setup", "mode"), list(cases(["required", "schema beside tools", "custom grammars"])))
def test_every_walk_on_xgrammar_is_what_was_asked_for(setup, mode):
    model, conversation = setup.load(), REQUESTS[mode]
    grammar, xgrammar = model.grammar(conversation), grammar_walk.xgrammar_walker(setup.folder())
    ending = model.vocabulary.encode("'") if setup.label == "python_list" else ()
    for seed in range(4):
        tokens = xgrammar.walk(grammar, seed, ending=ending)
        try:
            assert_as_asked(conversation, parse(model.parser(conversation), tokens))
        except Exception as error:
            error.add_note(f"The walk: {model.vocabulary.decode(tokens)!r}")
            raise


@pytest.mark.slow
@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_a_prefill_is_continued_under_strict_tools(setup):
    model, conversation = setup.load(), ask(WEATHER, prefill=Assistant([Speech("It is")]))
    for tokens in walks(setup, model, conversation):
        parsed = parse(reply_parser(conversation, model), tokens)
        assert not parsed.reasoning, model.vocabulary.decode(tokens)
        assert_as_asked(conversation, parsed)


@pytest.mark.slow
@pytest.mark.parametrize("tools", [(), (LOOSE, FREE, dataclasses.replace(STORE, strict=False))], ids=["chat", "tools"])
def test_strict_headers_leave_harmony_nothing_to_repair(tools):
    setup, conversation = SETUPS[0], ask(*tools)
    model = setup.load(strict_headers=True)
    for tokens in walks(setup, model, conversation):
        parser = model.parser(conversation)
        assert_as_asked(conversation, parse(parser, tokens))
        assert not parser.repairs, model.vocabulary.decode(tokens)


@pytest.mark.slow
@pytest.mark.parametrize(("setup", "mode"), list(cases(["required", "custom grammars", "budget and call"])))
def test_the_next_prompt_starts_with_the_last_one_and_its_output(setup, mode):
    model, conversation = setup.load(), REQUESTS[mode]
    tools = {tool.qualified_name: tool for tool in conversation.tools}
    for tokens in walks(setup, model, conversation):
        parser = model.parser(conversation)
        parsed = parse(parser, tokens)
        calls = [
            Call(f"call_{index}", tools[name].name, arguments, tools[name].namespace, tools[name].raw)
            for index, (name, arguments) in enumerate(parsed.calls)
        ]
        parts = [part for part in (Thought(parsed.reasoning), Speech(parsed.text)) if part.text]
        step = [Assistant([*parts, *calls], parser.transcript()), *(ToolResult(call, ["Sunny"]) for call in calls)]
        following = model.render(dataclasses.replace(conversation, messages=conversation.messages + step))
        # A finished grammar takes any stop token, and the prompt puts the right one in its place.
        seen = model.render(conversation) + token_ids(tokens[:-1])
        assert following[: len(seen)] == seen, model.vocabulary.decode(tokens)
