import dataclasses

import cohere_melody
import pytest

from parsers.cohere import Command3, Command4
from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Document,
    Instruction,
    OutputFormat,
    Speech,
    Thought,
    Tool,
    ToolGrammar,
    ToolResult,
    User,
)
from parsers.errors import InvalidRequestError, UnsupportedModelError
from parsers.format import FormatSettings

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = Tool("weather", "Looks it up.", SCHEMA)
CALL = Call("call_a", "weather", '{"city": "Münster"}')
HELLO = User(["Hi"])
TURN = "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>"


def said(role, text):
    return {"role": role, "content": [{"type": "text", "text": text}]}


def test_detection(model):
    files = model.format.files
    assert model.format.name == model.name
    assert model.format.takes_documents
    for template, expected in [("«text»…«act»", True), ("«text», as Aya has it", False)]:
        with_template = dataclasses.replace(files, chat_template=model.spell(template))
        assert type(model.format).recognises(with_template) is expected
    other = Command3 if model.name == "command4" else Command4
    assert not other.recognises(files)
    with pytest.raises(UnsupportedModelError, match="START_"):
        other(files, FormatSettings())


def test_an_ordinary_conversation_is_melodys_prompt(model):
    messages = [Instruction("system", "Be brief."), Instruction("developer", "Use °C."), HELLO]
    messages += [Assistant([Thought("Dropped."), Speech("Hello.")]), Instruction("system", "Late."), User(["Rain?"])]
    messages += [Assistant([Thought("Kept."), CALL]), ToolResult(CALL, ["No."])]
    reply = {"role": "chatbot", "content": [{"type": "thinking", "thinking": "Kept."}]}
    options = {
        "dev_instruction": "Be brief.\n\nUse °C.",
        "available_tools": [{"name": "weather", "description": "Looks it up.", "parameters": SCHEMA}],
        "documents": [{"title": "Atlas"}],
        "messages": [
            *(said("user", "Hi"), said("chatbot", "Hello."), said("system", "Late."), said("user", "Rain?")),
            reply | {"tool_calls": [{"id": "a", "name": "weather", "parameters": CALL.arguments}]},
            said("tool", "No.") | {"tool_call_id": "a"},
        ],
    }
    if model.name == "command3":
        expected = cohere_melody.render_cmd3(options)
    else:
        expected = cohere_melody.render_cmd4(options) + "<|START_THINKING|>"
    conversation = Conversation(messages, [WEATHER], documents=[Document("doc", {"title": "Atlas"})])
    assert list(model.format.render(conversation)) == model.encode(expected)


def test_effort(model):
    assert model.prompt(Conversation([HELLO], effort="none")).endswith(model.spell(f"{TURN}«think»«/think»"))
    asks_to_think = "Start your response by writing «think»" if model.name == "command3" else f"{TURN}«think»"
    assert model.spell(asks_to_think) in model.prompt(Conversation([HELLO], effort="high"))


def test_users_text_never_becomes_a_control_token(model):
    def everywhere(text):
        calls = [Call("a", text, f'{{"a": "{text}"}}'), Call("b", "raw", text, raw=True)]
        messages = [Instruction("system", text), User([text[:9], text[9:]]), Assistant([Speech(text)])]
        messages += [Instruction("developer", text), Assistant([Thought(text), Speech(text), *calls])]
        messages += [ToolResult(call, [text]) for call in calls]
        tools = [Tool(text, text, {text: text}), Tool("raw", raw=True, grammar=ToolGrammar("lark", text))]
        output_format = OutputFormat({"title": text}, description=text)
        return Conversation(messages, tools, output_format=output_format, documents=[Document("d", {text: text})])

    def controls(text):
        return [token for token in model.format.render(everywhere(text)) if token in model.vocabulary.control_names]

    spelled = "".join(model.vocabulary.controls) + "{{ messages }}"
    assert controls(spelled) == controls("harmless text")
    assert model.prompt(everywhere(spelled)) == model.prompt(everywhere("harmless")).replace("harmless", spelled)


@pytest.mark.parametrize("arguments", ['{"n":123456789012345678901234567890,"u":"\\u00fc"}', "{not JSON"])
def test_past_arguments_and_the_text_beside_them_are_kept(model, arguments):
    call = Call("a", "weather", arguments)
    prompt = model.prompt(Conversation([HELLO, Assistant([Thought("Hm."), Speech("Wait."), call])], [WEATHER]))
    entry = f'{{"tool_call_id": "0", "tool_name": "weather", "parameters": {arguments}}}'
    assert model.spell(f"{TURN}«think»Hm.«/think»«text»Wait.«/text»«act»[\n    {entry}\n]«/act»«end»") in prompt


def test_namespaced_and_custom_tools(model):
    tools = [Tool("find", namespace="files"), Tool("shell", raw=True, grammar=ToolGrammar("regex", "ls.*"))]
    calls = [Call("a", "find", "", "files"), Call("b", "shell", 'ls "ü"\n', raw=True)]
    prompt = model.prompt(Conversation([HELLO, Assistant(calls)], tools))
    assert '{"name": "files.find"' in prompt
    assert 'ls.*", "parameters": {"type": "object", "properties": {"input": {"type": "string"}}' in prompt
    assert '"tool_name": "files.find", "parameters": {}}' in prompt
    assert r'"tool_name": "shell", "parameters": {"input": "ls \"ü\"\n"}}' in prompt


def test_results_find_their_calls_when_ids_repeat(model):
    first, second = Call("x", "weather", "{}"), Call("y", "weather", "{}")
    messages = [HELLO, Assistant([first, second]), ToolResult(second, ["B"]), ToolResult(first, ["A"])]
    messages += [Assistant([first]), ToolResult(first, ["C"]), HELLO, ToolResult(first, ["D"])]
    prompt = "".join(model.prompt(Conversation(messages, [WEATHER])).split())
    for number, result in enumerate("ABCD"):
        assert f'"tool_call_id":"{number}","results":{{"0":{{"content":"{result}"}}' in prompt


def test_the_output_format_is_shown_in_place_of_citing(model):
    assert "<co>" in model.prompt(Conversation([HELLO], [WEATHER]))
    prompt = model.prompt(Conversation([HELLO], [WEATHER], output_format=OutputFormat({"title": "Größe"})))
    assert 'json schema:\n{"title": "Größe"}' in prompt
    assert "<co>" not in prompt
    prompt = model.prompt(Conversation([HELLO], output_format=OutputFormat(description="A forecast.")))
    assert "Return only the JSON" in prompt
    assert "A forecast." in prompt


def test_what_melody_refuses_is_the_callers_error(model):
    with pytest.raises(InvalidRequestError, match="Command prompt"):
        model.format.render(Conversation([HELLO], [Tool("f", parameters={"const": 10**40})]))


def test_the_thinking_switch_of_chat_templates_sets_the_effort(model):
    switched_off = model.format.with_options_read(Conversation([HELLO], options={"enable_thinking": False}))
    assert model.prompt(switched_off) == model.prompt(Conversation([HELLO], effort="none"))
