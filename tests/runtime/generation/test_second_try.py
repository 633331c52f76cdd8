"""A reply that stops with no text and no call goes on once."""

from dataclasses import replace

import pytest

from tests.support import grammar_walk, messages, wire
from tests.support.every_format import SETUPS, ask
from tests.support.families import DISTINCT, with_speed_marks
from tests.support.family_checks import value_ending
from tests.support.grammar_requests import WEATHER
from tests.support.harmony import NEXT, call, final
from tests.support.parsing import parse
from tests.support.responses import SEALED, create, results, stream, user
from tests.support.servers import eventually

THOUGHT = '<|channel|>analysis<|message|>Look it up. {"q": "x"}'
FIND = call("find", '{ "q":"x" }')
LOOSE_FIND = wire.tools("responses", "find", strict=False)


def assert_only_a_call_or_an_answer_follows(model, walker, conversation, reasoning, ending=()):
    conversation = replace(conversation, has_reasoned=True)
    closed, grammar = model.closed_reasoning(conversation, reasoning), model.grammar(conversation)
    before = parse(model.parser(conversation), closed).reasoning.strip()
    assert before in ("", reasoning)
    assert not any(walker.accepts(grammar, [stop]) for stop in model.stop_tokens)
    for seed in range(6):
        tokens = walker.walk(grammar, seed, ending=ending)
        parsed = parse(model.parser(conversation), [*closed, *tokens])
        assert (parsed.calls or parsed.text) and parsed.reasoning.strip() == before, model.vocabulary.decode(tokens)


@pytest.mark.slow
@pytest.mark.parametrize("reasoning", ["", "Let me see."])
@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_every_format_goes_on_to_a_call_or_an_answer(setup, reasoning):
    model = setup.load()
    ending = model.vocabulary.encode("'") if setup.label == "python_list" else ()
    for conversation in ask(WEATHER), ask():
        assert_only_a_call_or_an_answer_follows(
            model, grammar_walk.walker(setup.folder()), conversation, reasoning, ending
        )


@pytest.mark.parametrize("case", with_speed_marks(DISTINCT))
def test_every_family_goes_on_to_a_call_or_an_answer(case):
    walker = grammar_walk.walker(case.tokens.small_folder())
    for reasoning in "", "Let me see.":
        conversation = ask(WEATHER, options=case.options)
        assert_only_a_call_or_an_answer_follows(case.model, walker, conversation, reasoning, value_ending(case))


@pytest.mark.parametrize("case", with_speed_marks(DISTINCT))
def test_the_line_break_that_a_model_wrote_before_its_closing_tag_is_not_doubled(case):
    closed = case.model.closed_reasoning(ask(WEATHER, options=case.options), "Let me see.\n")
    assert "see.\n\n" not in case.model.vocabulary.decode(closed)


@pytest.mark.parametrize("stop", ["<|return|>", "<|call|>", f"{NEXT}<|channel|>final<|message|><|return|>"])
@pytest.mark.parametrize("mode", wire.MODES)
def test_it_is_one_reply_from_the_cached_prefix(engine, server, mode, stop):
    play = engine.stage(THOUGHT + stop, under_grammar=FIND)
    repairs = server.metric("descant_repairs_total", kind="empty_turn")
    reply = wire.ask(server.http, mode, play.marker, tools=wire.tools(mode, "find", strict=False))
    assert (reply.reasoning, reply.calls) == ('Look it up. {"q": "x"}', [("find", '{ "q":"x" }')])
    assert play.prompts[1] == play.prompts[0] + THOUGHT + NEXT
    grammar = play.requests[1]["sampling_params"]["ebnf"]
    assert "functions.find" in grammar and "analysis" not in grammar
    assert server.metric("descant_repairs_total", kind="empty_turn") == repairs + 1


@pytest.mark.parametrize("is_streamed", [False, True])
def test_on_messages_too(engine, http, is_streamed):
    play = engine.stage(f"{THOUGHT}<|return|>", under_grammar=final("Yes."))
    message = messages.create(http, play.marker, stream=is_streamed)
    assert (messages.kinds(message), message["stop_reason"]) == (["thinking", "text"], "end_turn")
    usage = message["usage"]
    assert usage["input_tokens"] + usage["cache_read_input_tokens"] == len(play.requests[0]["input_ids"])
    assert usage["output_tokens"] == len(play.turns[0]) + len(engine.encode(final("Yes.")))


def test_both_tries_keep_the_ids_that_the_model_wrote(engine, http):
    odd_spelling = [*engine.encode("<|channel|>analysis<|message|>L"), *engine.encode("oo"), *engine.encode("k")]
    play = engine.stage([*odd_spelling, *engine.encode("<|call|>")], final("Done."), under_grammar=FIND)
    first = create(http, play.marker, tools=LOOSE_FIND, **SEALED)
    create(http, [user(play.marker), *first["output"], *results(first)], tools=LOOSE_FIND, **SEALED)
    opening, second, third = (request["input_ids"] for request in play.requests)
    assert second == opening + odd_spelling + engine.encode(NEXT)
    assert third[: len(second) + len(engine.encode(FIND))] == second + engine.encode(FIND)


@pytest.mark.parametrize("more_tokens", [0, 5])
def test_the_token_limit_is_for_both_tries(engine, http, more_tokens):
    play = engine.stage(f"{THOUGHT}<|return|>", under_grammar=final("word " * 50))
    limit = len(play.turns[0]) + more_tokens
    response = create(http, play.marker, max_output_tokens=limit)
    assert (response["status"], response["usage"]["output_tokens"]) == ("incomplete", limit)


def test_there_is_no_third_try_and_each_choice_has_its_own_second(engine, http):
    play = engine.stage("<|return|>")
    reply = wire.post(http, wire.CHAT, messages=[user(play.marker)], n=2).json()
    assert ([choice["finish_reason"] for choice in reply["choices"]], len(play.requests)) == (["stop"] * 2, 4)


def test_a_client_that_leaves_ends_the_second_try(engine, http):
    play = engine.stage("<|return|>", under_grammar=final("word " * 50), hold_after=9)
    with http.stream("POST", wire.CHAT, json={"messages": [user(play.marker)], "stream": True}):
        eventually(lambda: len(play.requests) == 2)
    eventually(lambda: play.aborts == 1)


def test_a_trace_shows_it(engine, http):
    events = stream(http, engine.stage("<|return|>", under_grammar=final("Yes.")).marker, include=["trace"])
    assert [event["kind"] for event in events if event["type"] == "response.trace.repair"] == ["empty_turn"]
    assert "Yes" in [event["piece"] for event in events if event["type"] == "response.trace.token"]


def test_what_asks_for_the_models_own_tokens_or_may_be_empty_is_left_alone(engine, http):
    play = engine.stage("<|return|>")
    begun = [user(play.marker), {"role": "assistant", "content": "All said."}]
    wire.post(http, "/v1/completions", prompt=play.marker)
    wire.post(http, wire.CHAT, messages=[user(play.marker)], return_token_ids=True)
    wire.post(http, wire.CHAT, messages=[user(play.marker)], stop_token_ids=[13])
    wire.post(http, wire.CHAT, messages=begun, continue_final_message=True)
    assert len(play.requests) == 4
