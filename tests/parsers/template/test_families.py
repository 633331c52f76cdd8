"""What every family owes, held to its published template on a small vocabulary."""

import dataclasses
import json
import random
import typing

import pytest

from parsers.calls.functions import ShownCall
from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Effort,
    Instruction,
    Speech,
    Thought,
    ToolResult,
    User,
)
from parsers.events import Arguments
from parsers.prefill import prefill_tokens, reply_parser
from parsers.template.families import FAMILIES
from tests.support.families import CASES, with_speed_marks
from tests.support.family_checks import (
    CALLS,
    TOOLS,
    ask,
    assert_loop_extends_prompt,
    assert_reads_calls,
    assert_text_stays_text,
    tokens_of,
)
from tests.support.parsing import parse, respell


@pytest.fixture(params=with_speed_marks(CASES))
def case(request):
    return request.param


def test_every_family_has_a_case():
    assert {case.family for case in CASES} == set(FAMILIES)


def test_the_family_is_detected(case):
    assert case.model.wire.family.name == case.family
    assert case.model.warnings == []


def test_calls_are_read_with_their_types_and_strings_untouched(case):
    assert_reads_calls(case, case.model)


def test_the_writer_spells_calls_as_the_template_does(case):
    syntax = case.model.wire.family.calls[0]
    arguments = {"city": "Zürich 東京", "days": 3, "detail": {"ratio": 0.5, "tags": ["a", "é"]}}
    ids = [f"functions.weather:{n}" if case.family == "kimi-k2" else f"abcdEFG0{n}" for n in range(2)]
    calls = [ShownCall("weather", each, arguments, json.dumps(arguments, ensure_ascii=False)) for each in ids]
    reply = case.reply(case.model, [("weather", arguments)] * 2)
    assert syntax.write(calls) in case.model.vocabulary.decode(tokens_of(case.model, reply))


@pytest.mark.parametrize("reasoning", ["", "Hm, 1 < 2."])
def test_reasoning_and_answer_come_apart(case, reasoning):
    model, conversation = case.model, ask(case)
    output = model.answer_opening(conversation, reasoning) + model.vocabulary.encode("A <b>é</b> [1] {2}")
    parsed = parse(model.parser(conversation), [*output, max(model.stop_tokens)])
    assert parsed.text == "A <b>é</b> [1] {2}"
    assert parsed.reasoning.strip() == reasoning or not case.reasons


def test_a_prefill_is_continued_as_text(case):
    model = case.model
    conversation = dataclasses.replace(ask(case), prefill=Assistant([Speech("It is")]))
    assert model.vocabulary.decode(prefill_tokens(conversation, model, "messages")).endswith("It is")
    assert parse(reply_parser(conversation, model), model.vocabulary.encode(" sunny.")).text == " sunny."


def test_a_string_goes_out_with_its_tokens(case):
    model = case.model
    reply = case.reply(model, [("edit", {"old": "word " * 120})], "Hm." if case.reasons else "")
    parser = model.parser(ask(case))
    deltas = [
        event.text
        for token in respell(model.vocabulary, tokens_of(model, reply))
        for event in parser.feed(token)
        if isinstance(event, Arguments)
    ]
    assert len(deltas) > 400


def test_a_call_that_is_cut_off_shows_no_markup_and_no_half_name(case):
    model = case.model
    calls = [("edit", {"line": "a b", "old": "c"})]
    tokens = respell(model.vocabulary, tokens_of(model, case.reply(model, calls, "Hm." if case.reasons else "")))
    [(_, whole)] = parse(model.parser(ask(case)), tokens).calls
    for length in range(len(tokens)):
        parsed = parse(model.parser(ask(case)), tokens[:length], cut_off=True)
        for name, arguments in parsed.calls:
            assert name == "edit"
            assert whole.startswith(arguments)


def test_a_tool_loop_extends_its_prompt_exactly(case):
    assert_loop_extends_prompt(case, case.model)


def test_a_history_from_elsewhere_is_the_templates_own(case):
    model = case.model
    thought = "Hm." if case.reasons else ""
    calls = [
        Call(f"toolu_{n}", name, json.dumps(arguments, ensure_ascii=False)) for n, (name, arguments) in enumerate(CALLS)
    ]
    conversation = ask(case)
    opening = model.vocabulary.decode(model.render(conversation))
    conversation.messages += [Assistant([Thought(thought), *calls]), *(ToolResult(call, ["Done"]) for call in calls)]
    prompt = model.vocabulary.decode(model.render(conversation))
    assert all(tool.description in opening for tool in TOOLS)
    assert "toolu_" not in prompt
    reply = model.vocabulary.decode(tokens_of(model, case.reply(model, CALLS, thought)))
    reply = reply.replace("abcdEFG0", "call0000")
    assert reply.removeprefix("<|message_model|>") in prompt


def test_text_before_calls_stays_before_them(case):
    call = Call("1", "edit", '{"old": "the argument"}')
    conversation = ask(case)
    conversation.messages += [Assistant([Speech("Let me see."), call]), ToolResult(call, ["the result"])]
    prompt = case.model.vocabulary.decode(case.model.render(conversation))
    assert prompt.index("Let me see.") < prompt.index("the argument") < prompt.index("the result")


def test_ordinary_histories_are_not_refused(case):
    broken = Call("1", "edit", '{"old": "cut o')
    messages = [Instruction("system", "Zero."), User(["One."]), User(["Two."]), Assistant([Speech("")])]
    messages += [User(["Three."]), Assistant([broken]), ToolResult(broken, [""]), Assistant([Speech("Four.")])]
    messages += [Instruction("developer", "Five."), User(["Six."])]
    prompt = case.model.vocabulary.decode(case.model.render(Conversation(messages, TOOLS)))
    assert all(word in prompt for word in ("Zero.", "One.", "Two.", "Three.", "cut o", "Four.", "Five.", "Six."))


def test_no_effort_is_refused(case):
    prompts = {
        effort: case.model.render(Conversation([User(["Hi"])], effort=effort)) for effort in typing.get_args(Effort)
    }
    switched_off = Conversation([User(["Hi"])], effort="high", options={"enable_thinking": False})
    assert case.model.render(switched_off) == prompts["none"]


def test_users_text_never_becomes_a_control_token(case):
    assert_text_stays_text(case, case.model)


def test_any_output_is_read_alike_however_it_is_split(case):
    """Well-formed replies with pieces dropped, repeated and swapped, which gets deep into every reader."""
    model, conversation = case.model, ask(case)
    whole = tokens_of(model, case.reply(model, CALLS, "Hm." if case.reasons else ""))
    controls = sorted(model.vocabulary.control_names)
    for seed in range(20):
        rng = random.Random(seed)
        tokens = list(whole)
        for _ in range(rng.randrange(1, 5)):
            start, source = rng.randrange(len(tokens)), rng.randrange(len(whole))
            insertion = rng.choice([[], [rng.choice(controls)], whole[source : source + rng.randrange(12)]])
            tokens[start : start + rng.randrange(6)] = insertion
        cut_off = seed % 4 == 0
        tokens = tokens[: rng.randrange(len(tokens))] if seed % 2 == 0 else tokens
        parsed = parse(model.parser(conversation), tokens, cut_off)
        assert parse(model.parser(conversation), respell(model.vocabulary, tokens), cut_off) == parsed
        shown = "\0".join([parsed.reasoning, parsed.text, *(part for call in parsed.calls for part in call)])
        assert shown.encode()


def test_no_run_of_tokens_piles_up_to_be_read_again(case):
    """Text that waits in the cursor is searched anew for each token, which would make the work per token grow."""
    model = case.model
    tokens = tokens_of(model, case.reply(model, CALLS[:1], "Hm." if case.reasons else ""))
    for length in range(0, len(tokens), len(tokens) // 5):
        for filler in " ", "a", "<":
            parser = model.parser(ask(case))
            for token in [*tokens[:length], *model.vocabulary.encode(filler) * 300]:
                parser.feed(token)
            assert len(parser.cursor.unread) < 200
