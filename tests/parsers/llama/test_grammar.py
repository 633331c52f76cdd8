import pytest

from parsers.conversation import Tool, ToolChoice
from tests.support import llama
from tests.support.constraints import STRING, assert_as_asked, closed_object
from tests.support.grammar_walk import walker
from tests.support.parsing import parse
from tests.support.text_formats import FIND, STRICT, ask, constrained_requests, tokens_of

SYNTAXES = ["json", "function_tag", "python_list"]
BUILT_IN = [
    Tool("brave_search", parameters=closed_object(query=STRING), strict=True),
    Tool("code_interpreter", parameters=closed_object(code=STRING), strict=True),
]


def accepts(model, conversation, output):
    return walker(llama.model_folder()).accepts(model.grammar(conversation), tokens_of(model, output))


def check_walks(model, conversation, count):
    apostrophe = tokens_of(model, "'")  # It closes a Python string, which the walker's own closers don't.
    for seed in range(count):
        tokens = walker(llama.model_folder()).walk(model.grammar(conversation), seed, patience=20, ending=apostrophe)
        assert_as_asked(conversation, parse(model.parser(conversation), tokens))


def test_a_plain_request_has_no_grammar(model):
    assert model.grammar(ask(FIND)) is None
    assert model.grammar(ask(reasoning_budget=5)) is None


@pytest.mark.slow
@pytest.mark.parametrize("request_name", constrained_requests())
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_every_walk_is_what_was_asked_for(model, syntax, request_name):
    check_walks(model, constrained_requests(options={"tool_prompt_format": syntax})[request_name], 6)


@pytest.mark.slow
def test_walks_of_built_in_tools(model):
    check_walks(model, ask(*BUILT_IN, tool_choice=ToolChoice("required")), 15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("syntax", "output", "allowed"),
    [
        ("json", '{"name": "find", "parameters": {"q": "Münster"}}', True),
        ("json", '<|python_tag|>{\n    "type": "function",\n    "name": "find",\n    "parameters": {"q": ""}\n}', True),
        ("json", '{"name": "find", "parameters": {"q": 1}}', False),
        ("json", ' {"name":"find","arguments":{"q":1}}', False),
        ("json", "[find(q=1)]", False),
        ("json", "See <function=find>{}</function>", False),
        ("json", '{"name": "Bob"}', True),
        ("json", "[1, 2] are the roots", True),
        ("json", 'The "parameters" of [find(q)]', True),
        ("json", '<|python_tag|>brave_search.call(query="x")', True),
        ("json", "<|python_tag|>brave_search.call(query=1)", False),
        ("json", "<|python_tag|>print(1)", True),
        ("function_tag", 'See <function=find>{"q": "x"}</function>', True),
        ("function_tag", '<function=find>{"q": 1}</function>', False),
        ("python_list", '[find(near=true, q="a"), find(q="b", far=false)]', True),
        ("python_list", "[find(near=true)]", False),
    ],
)
def test_strict_tools_under_auto(model, syntax, output, allowed):
    assert accepts(model, ask(STRICT, *BUILT_IN, options={"tool_prompt_format": syntax}), output) == allowed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "output"),
    [
        (None, "[run()]"),
        ({"type": "object"}, '[run(a=1, b=["x"])]'),
        (closed_object(["b"], a={"enum": []}, b=STRING), '[run(b="x")]'),
        (closed_object(**{"a b": STRING}), '[run(**{"a b": "x"})]'),
    ],
)
def test_python_calls_for_unusual_schemas(model, parameters, output):
    required = ToolChoice("required")
    conversation = ask(
        Tool("run", parameters=parameters), tool_choice=required, options={"tool_prompt_format": "python_list"}
    )
    assert accepts(model, conversation, output)
