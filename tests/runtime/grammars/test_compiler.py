"""How `Service.plan` gets a grammar: where the work is done, and who waits for it."""

import asyncio
import copy
import dataclasses

import pytest

from parsers.conversation import Assistant, Call, OutputFormat, Speech, Tool, ToolChoice, ToolGrammar, ToolResult
from parsers.errors import InvalidRequestError
from parsers.grammar import validation
from parsers.grammar.lark import LarkWriter
from runtime import limits
from runtime.engine.parameters import SamplingParameters
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.generation.plan import Sampling
from runtime.grammars.compiler import Demand, GrammarCompiler
from runtime.grammars.workers import Workers
from runtime.tenants.tenant import Tenant
from tests.support.constraints import STRING, closed_object
from tests.support.every_format import SETUPS, ask
from tests.support.grammar_requests import REQUESTS
from tests.support.harmful_grammars import slow_lark
from tests.support.stepped_engine import serve

PYTHON_LIST = next(setup for setup in SETUPS if setup.label == "python_list")


@pytest.fixture(scope="module")
def service():
    """Its format spells each argument on its own, which takes the most work in the server's process."""
    roomy = serve(PYTHON_LIST.load())
    roomy.engine.max_tokens = 1_000_000
    return roomy


async def sent(service, conversation, caller=None, **parameters):
    sampling = Sampling(SamplingParameters(**parameters))
    return (await service.plan(caller or Caller(), conversation, sampling, "input")).prompts[0]


def slow(mark):
    return ask(Tool("t", raw=True, grammar=ToolGrammar("lark", slow_lark(mark)), place="tools[0].format"))


def implied(name, **properties):
    return Tool(name, parameters=closed_object(**properties), strict_if_possible=True)


async def test_the_server_never_calls_llguidance_and_a_known_request_needs_no_worker(service, monkeypatch):
    monkeypatch.setattr(validation, "LLMatcher", None)
    code = Tool("f", parameters=closed_object(code={**STRING, "pattern": "^new$", "maxLength": 9}), strict=True)
    conversations = [ask(code), ask(implied("g", q=STRING)), REQUESTS["custom grammars"], REQUESTS["json_schema"]]
    first = [(await sent(service, conversation)).parameters.grammar for conversation in conversations]
    monkeypatch.setattr(Workers, "run", None)
    assert all(first) and first == [(await sent(service, each)).parameters.grammar for each in conversations]


async def test_a_later_turn_only_looks_its_grammar_up(service, monkeypatch):
    def tools():
        nested = Tool("nest", raw=True, grammar=ToolGrammar("lark", 'start: "a" | "(" start ")"'))
        return [implied("held", a=STRING), implied("free", a={"type": "array", "uniqueItems": True}), nested]

    first = await sent(service, ask(*tools()))
    monkeypatch.setattr(service.format, "grammar", None)
    later = ask(*tools())
    later.messages += [Assistant([Speech("Yes?")]), *later.messages]
    assert (await sent(service, later)).parameters.grammar == first.parameters.grammar
    assert [tool.strict for tool in later.tools] == [True, False, False] and later.tools[2].grammar.is_recursive


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: setup.label)
def test_a_grammar_that_is_looked_up_is_the_one_that_would_be_written(service, setup, monkeypatch):
    monkeypatch.setattr(Workers, "run", lambda _, tasks, seconds: ((task(), 0) for task in tasks))
    model = setup.load()
    compiler = GrammarCompiler(model, service.engine)
    call = Call("call00001", "weather", "{}")
    for request in "strict under auto", "budget and call", "no reasoning":
        base = copy.deepcopy(REQUESTS[request])
        for change in (
            {},
            {"messages": [*base.messages, Assistant([call]), ToolResult(call, ["Sun."])]},
            {"options": {"enable_thinking": False, "thinking": False}},
            {"has_reasoned": True},
            {"prefill": Assistant([Speech("It")])},
        ):
            conversation = dataclasses.replace(base, **change)
            grammar = asyncio.run(compiler.prepare(Demand(conversation, "", has_left=lambda: False)))
            assert grammar.text == LarkWriter().write(model.grammar(conversation)), (request, change)


async def test_nobody_waits_for_slow_grammars_and_they_end_when_their_client_leaves(service):
    has_left = False
    slow_caller = Caller(Tenant("a"), has_left=lambda: has_left)
    waiting = [asyncio.create_task(sent(service, slow(number), slow_caller)) for number in range(3)]
    await asyncio.sleep(0.1)
    for owner in "ba":
        new = ask(output_format=OutputFormat(closed_object(**{f"of_{owner}": STRING})))
        assert f"of_{owner}" in (await sent(service, new, Caller(Tenant(owner)))).parameters.grammar
    assert not any(task.done() for task in waiting)
    has_left = True
    errors = await asyncio.gather(*waiting, return_exceptions=True)
    assert [error.status for error in errors if isinstance(error, ApiError)] == [499] * 3


async def test_an_overrun_is_refused_by_its_place_and_remembered(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GRAMMAR_SECONDS", 0.1)
    impatient = serve(PYTHON_LIST.load())
    impatient.engine.max_tokens = 1_000_000
    for _ in range(2):
        with pytest.raises(InvalidRequestError, match=r"takes over 0\.1 s") as refusal:
            await sent(impatient, slow(""))
        assert refusal.value.param == "tools[0].format"
        monkeypatch.setattr(Workers, "run", None)


async def test_a_tool_without_strict_is_enforced_if_it_can_be(service):
    unique = {"type": "array", "uniqueItems": True}
    tools = [implied("good", held=STRING), implied("gap", free=unique), implied("invalid", free={"type": "text"})]
    request = await sent(service, ask(*tools))
    assert "held=" in request.parameters.grammar and "free=" not in request.parameters.grammar
    assert request.grammar_is_implied
    assert (await sent(service, ask(*tools[1:]))).parameters.grammar is None
    assert (await sent(service, ask(*tools), min_tokens=3)).parameters.grammar is None
    assert (await sent(service, ask(*tools), ignore_eos=True)).parameters.grammar is None
    assert not (await sent(service, ask(*tools, tool_choice=ToolChoice(parallel=False)))).grammar_is_implied


async def test_beside_a_constraint_that_was_asked_for_it_adds_no_pattern(service):
    tools = [implied("plain", held=STRING), implied("hard", code={**STRING, "pattern": "a.{20}$"})]
    assert "code=" in (await sent(service, ask(*tools))).parameters.grammar
    grammar = (await sent(service, ask(*tools, tool_choice=ToolChoice(parallel=False)))).parameters.grammar
    assert "held=" in grammar and "code=" not in grammar


async def test_an_engine_with_no_usable_back_end_is_sent_no_grammar(service, monkeypatch):
    monkeypatch.setattr(service.engine, "grammar_backend", "none")
    tool = implied("f", q=STRING)
    assert (await sent(service, ask(tool))).parameters.grammar is None
    with pytest.raises(InvalidRequestError, match="--grammar-backend llguidance"):
        await sent(service, ask(dataclasses.replace(tool, strict=True, strict_if_possible=False)))
