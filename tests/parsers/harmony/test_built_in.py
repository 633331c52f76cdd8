import openai_harmony as library
import pytest

from parsers.conversation import BUILT_IN, Assistant, Call, Conversation, Speech, Tool, ToolChoice, ToolResult, User
from parsers.harmony import built_in
from tests.support import grammar_walk, o200k
from tests.support.harmony import think
from tests.support.parsing import Parsed, parse

TRAINED = built_in.trained_namespace("browser")
BROWSER = [
    Tool(f"browser.{tool.name}", tool.description, tool.parameters, False, BUILT_IN, TRAINED.description)
    for tool in TRAINED.tools
]
PYTHON = Tool("python", built_in.python_description(120), namespace=BUILT_IN, raw=True)


def ask(*tools):
    return Conversation([User(["Hi."])], tools)


def test_they_are_declared_as_the_library_declares_them(harmony, oracle):
    system = library.SystemContent.new().with_conversation_start_date("2026-01-02")
    system = system.with_browser_tool().with_python_tool()
    developer = library.DeveloperContent.new().with_function_tools([library.ToolDescription.new("find", "Finds.")])
    contents = {"system": system, "developer": developer, "user": "Hi."}
    messages = [library.Message.from_role_and_content(library.Role(role), each) for role, each in contents.items()]
    whole = library.Conversation.from_messages(messages)
    expected = oracle.render_conversation_for_completion(whole, library.Role.ASSISTANT)
    assert o200k.decode(harmony.render(ask(Tool("find", "Finds."), PYTHON, *BROWSER))) == o200k.decode(expected)


def test_the_description_has_the_servers_time_limit():
    assert "after 7.5 seconds" in built_in.python_description(7.5)


@pytest.mark.parametrize(
    ("header", "name", "channel"),
    [
        ("<|channel|>analysis to=python code", "python", "analysis"),
        ("<|channel|>analysis to=python", "python", "analysis"),
        (" to=python<|channel|>analysis", "python", "analysis"),
        ("<|channel|>commentary to=python <|constrain|>code", "python", "commentary"),
        ("<|channel|>analysis to=browser.search code", "browser.search", "analysis"),
        ("<|channel|>analysis to=browser.open <|constrain|>json", "browser.open", "analysis"),
    ],
)
def test_a_call_is_repeated_exactly_and_answered_on_its_channel(harmony, header, name, channel):
    conversation = ask(PYTHON, *BROWSER)
    prompt, parser = o200k.decode(harmony.render(conversation)), harmony.parser(conversation)
    output = f"{think()}{header}<|message|>{{}}<|call|>"
    assert parse(parser, o200k.encode(output)) == Parsed("Think.", calls=[(f"@.{name}", "{}")])
    assert parser.repairs == []
    call = Call("1", name, "{}", BUILT_IN)
    conversation.messages += [Assistant([call], parser.transcript()), ToolResult(call, ["R"])]
    result = f"<|start|>{name} to=assistant<|channel|>{channel}<|message|>R<|end|>"
    assert o200k.decode(harmony.render(conversation)) == f"{prompt}{output}{result}<|start|>assistant"


@pytest.mark.parametrize(
    ("tools", "recipient", "called"),
    [
        ([PYTHON], "functions.python", ["@.python"]),
        ([PYTHON, Tool("python")], "functions.python", ["python"]),
        ([PYTHON, Tool("python")], "python", ["@.python"]),
        (BROWSER, "browser.click", ["@.browser.click"]),
        (BROWSER, "python", []),
        ([PYTHON], "browser.search", []),
    ],
)
def test_whom_a_recipient_means(harmony, tools, recipient, called):
    tokens = o200k.encode(f"<|channel|>analysis to={recipient}<|message|>{{}}<|call|>")
    assert [name for name, _ in parse(harmony.parser(ask(*tools)), tokens).calls] == called


@pytest.mark.slow
def test_a_grammar_lets_them_be_called_as_trained(harmony):
    conversation = Conversation([User(["Hi."])], [PYTHON, *BROWSER], ToolChoice("required"))
    grammar, walker = harmony.grammar(conversation), grammar_walk.walker(o200k.model_folder())
    for call in "python code<|message|>1 + 1", 'browser.search code<|message|>{"query": "a"}':
        assert walker.accepts(grammar, o200k.encode(f"{think()}<|channel|>analysis to={call}"))
    for seed in range(5):
        parser = harmony.parser(conversation)
        assert parse(parser, walker.walk(grammar, seed)).calls and not parser.repairs


def test_the_calls_of_an_earlier_turn_stay(harmony):
    call = Call("1", "python", "x = 1", BUILT_IN, raw=True)
    history = [Assistant([call]), ToolResult(call, ["R"]), Assistant([Speech("Done.")]), User(["More."])]
    shown = o200k.decode(harmony.render(Conversation(history, [PYTHON])))
    assert "analysis to=python code<|message|>x = 1<|call|><|start|>python to=assistant<|channel|>analysis" in shown
