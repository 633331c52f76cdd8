import pytest

from parsers.conversation import Conversation, Document, OutputFormat, Tool, ToolChoice, ToolGrammar, User
from tests.support.constraints import assert_as_asked
from tests.support.grammar_walk import walker
from tests.support.parsing import parse

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"enum": [1, 2]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
PATTERN = r'say "[a-z]{1,4}"\n'
STRICT, LOOSE = Tool("weather", parameters=SCHEMA, strict=True), Tool("find", namespace="files")
SHELL, SAY = Tool("shell", raw=True), Tool("say", raw=True, grammar=ToolGrammar("regex", PATTERN))
TOOLS = [STRICT, LOOSE, SHELL, SAY]
REQUESTS = {
    "strict under auto": {},
    "required": {"tool_choice": ToolChoice("required")},
    "named": {"tool_choice": ToolChoice("required", [SAY]), "effort": "none"},
    "allowed": {"tool_choice": ToolChoice("auto", [LOOSE, SHELL])},
    "one call": {"tool_choice": ToolChoice("required", parallel=False), "documents": [Document("d", {"a": "b"})]},
    "none": {"tool_choice": ToolChoice("none")},
    "schema": {"tools": [], "output_format": OutputFormat(SCHEMA)},
    "schema or call": {"output_format": OutputFormat(SCHEMA)},
}


def request(**fields):
    return Conversation([User(["Hi"])], **{"tools": TOOLS} | fields)


def test_an_unconstrained_request_has_no_grammar(model):
    assert model.format.grammar(request(tools=[LOOSE, SHELL])) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", REQUESTS)
def test_every_walk_is_what_was_asked_for(model, name):
    conversation = request(**REQUESTS[name])
    choice, grammar = conversation.tool_choice, model.format.grammar(conversation)
    outcomes = set()
    for seed in range(20):
        parsed = parse(model.format.parser(conversation), walker(model.folder).walk(grammar, seed))
        outcomes.add(bool(parsed.calls))
        assert_as_asked(conversation, parsed)
        assert parsed.calls or parsed.text
        assert conversation.effort != "none" or not parsed.reasoning
        if choice.mode == "required" or (conversation.output_format and parsed.calls):
            assert not parsed.text
    assert outcomes == {choice.mode == "required", bool(conversation.callable_tools)}


@pytest.mark.slow
def test_the_trained_layout_is_accepted(model):
    entry = '{{"tool_call_id": "{}", "tool_name": "weather", "parameters": {{"city": "Ulm", "days": 1}}}}'
    action = f"«act»[\n    {entry.format(0)},\n    {entry.format(1)}\n]«/act»"
    grammar = model.format.grammar(request())
    for output in (action, f"«think»Any {{thought]«/think»«text»Wait.«/text»{action}", "«text»Hello«/text»"):
        assert walker(model.folder).accepts(grammar, model.output(output))
    single = model.format.grammar(request(tool_choice=ToolChoice(parallel=False)))
    assert not walker(model.folder).accepts(single, model.output(action))


@pytest.mark.slow
@pytest.mark.parametrize("budget", [0, 5])
def test_the_budget_caps_reasoning_and_an_answer_follows(model, budget):
    def accepts(thought, answer):
        tokens = model.bytewise(model.output(f"«think»{thought}«/think»«text»{answer}«/text»"))
        return walker(model.folder).accepts(model.format.grammar(request(tools=[], reasoning_budget=budget)), tokens)

    assert accepts("x" * budget, "Hello")
    assert not accepts("x" * (budget + 1), "Hello")
    assert not accepts("x" * budget, "")
