import dataclasses
import io

import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Image,
    Instruction,
    Speech,
    Tool,
    ToolChoice,
    ToolResult,
    User,
)
from parsers.format import FormatSettings
from parsers.llama import Llama3
from tests.support import data, templates
from tests.support.parsing import model_files
from tests.support.text_formats import ANSWER, FIND, OPTIONAL, SHELL, ask, assert_exact_prefix, read

SYNTAXES = ["json", "function_tag", "python_list"]
HEADER = "<|start_header_id|>assistant<|end_header_id|>\n\n"


def prompt(model, conversation):
    return model.vocabulary.decode(model.render(conversation))


def variant(model, settings=None, **changes):
    return Llama3(dataclasses.replace(model.files, **changes), settings or FormatSettings())


@pytest.mark.slow
def test_framing_matches_llama_models(model):
    import PIL.Image
    from llama_models.datatypes import BuiltinTool, RawMediaItem, RawMessage, RawTextItem, StopReason, ToolCall
    from llama_models.llama3.chat_format import ChatFormat
    from llama_models.llama3.tokenizer import Tokenizer

    picture, text = io.BytesIO(), "\n Münster 世界 🎉 <|eot_id|> "
    PIL.Image.new("RGB", (1, 1)).save(picture, "PNG")
    call, code = Call("1", "code_interpreter", '{"code": "print(1)"}'), {"code": "print(1)"}
    ours = [
        Instruction("system", text),
        User([text, Image("data:,"), "b"]),
        Assistant([call]),
        ToolResult(call, [text]),
        Assistant([Speech(text)]),
        Instruction("developer", "Late."),
        User([""]),
    ]
    calls = [ToolCall(call_id="1", tool_name=BuiltinTool.code_interpreter, arguments=code)]
    theirs = [
        RawMessage(role="system", content=text),
        RawMessage(role="user", content=[RawTextItem(text=text), RawMediaItem(data=picture), RawTextItem(text="b")]),
        RawMessage(role="assistant", content="", tool_calls=calls, stop_reason=StopReason.end_of_message),
        RawMessage(role="tool", content=text),
        RawMessage(role="assistant", content=text),
        RawMessage(role="system", content="Late."),
        RawMessage(role="user", content=""),
    ]
    # ChatFormat moves the image token to the id that Meta's vision checkpoints give it.
    image = model.vocabulary.control("<|image|>")
    expected = ChatFormat(Tokenizer.get_instance()).encode_dialog_prompt(theirs).tokens
    assert list(model.render(Conversation(ours))) == [image if token == 128256 else token for token in expected]


def test_only_llama_3_instruct_models_are_recognised(model):
    def recognised(**changes):
        return Llama3.recognises(dataclasses.replace(model.files, **changes))

    assert recognised()
    assert recognised(chat_template=data.chat_template("llama3_2"))
    assert not recognised(chat_template=data.chat_template("qwen2_5"))
    assert not recognised(generation_config={}, tokenizer_config={"eos_token": "<|end_of_text|>"})
    assert not Llama3.recognises(model_files(templates.qwen3_folder()))


@pytest.mark.parametrize(
    ("name", "config", "example"),
    [
        ("meta-llama/Llama-3.1-70B-Instruct", {}, '{"name": "function_name"'),
        ("meta-llama/Llama-3.2-11B-Vision-Instruct", {"vision_config": {}}, '{"name": "function_name"'),
        ("meta-llama/Llama-3.2-3B-Instruct", {}, "[function_name("),
        ("/models/llama3.1/Llama-3.3-70B-Instruct", {}, "[function_name("),
        ("/model", {"hidden_size": 2048}, "[function_name("),
        ("/model", {"hidden_size": 8192}, '{"name": "function_name"'),
    ],
)
def test_each_family_has_its_syntax(model, name, config, example):
    family = variant(model, name=name, config=config)
    assert example in prompt(family, ask(FIND))
    assert family.takes_images == ("vision_config" in config)


def test_the_request_overrides_the_server(model):
    server = variant(model, FormatSettings(tool_prompt_format="function_tag"))
    assert "<function=" in prompt(server, ask(FIND))
    assert "[function_name(" in prompt(server, ask(FIND, options={"tool_prompt_format": "python_list"}))


def test_built_in_tools_are_announced(model):
    text = prompt(model, ask(Tool("brave_search"), Tool("wolfram_alpha"), Tool("code_interpreter")))
    dates = "Cutting Knowledge Date: December 2023\nToday Date: 4 March 2025"
    assert f"\n\nEnvironment: ipython\nTools: brave_search, wolfram_alpha\n{dates}<|eot_id|>" in text


def test_the_system_message_is_appended_or_replaces_the_tool_prompt(model):
    messages = [Instruction("system", "Mine: {{ function_description }}"), User(["Hi"])]
    conversation = Conversation(messages, [FIND], ToolChoice("required"), ANSWER)
    appended = prompt(model, conversation)
    replaced = prompt(model, dataclasses.replace(conversation, options={"system_message_behavior": "replace"}))
    assert appended.index("You can call") < appended.index("Mine: {{")
    assert "You can call" not in replaced
    assert 'Mine: {"type": "function", "function": {"name": "find"' in replaced
    assert all('"city"' in text for text in (appended, replaced))


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    "calls",
    [
        [Call("1", "find", '{"q": "it\'s ü", "n": [true, null, {"a": 1.5}]}'), Call("2", "draw", "{}", "canvas")],
        [Call("1", "find", '{"two words": 1}'), Call("2", "shell", 'echo "a"\n', raw=True)],
        [Call("1", "brave_search", '{"query": "x"}')],
        [Call("1", "code_interpreter", '{"code": "print(1)\\n"}')],
    ],
)
def test_past_calls_read_back_as_themselves(model, syntax, calls):
    conversation = ask(
        FIND, OPTIONAL, SHELL, Tool("brave_search"), Tool("code_interpreter"), options={"tool_prompt_format": syntax}
    )
    conversation.messages.append(Assistant([Speech("So."), *calls]))
    parsed = read(model, conversation, prompt(model, conversation).split(HEADER)[1])
    assert parsed.text == "So."
    assert parsed.calls == [(f"canvas.{c.name}" if c.namespace else c.name, c.arguments) for c in calls]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_tool_loop_extends_its_prompt_exactly(model, syntax):
    outputs = [
        '<|python_tag|>{"type":"function","name":"find","parameters":{"q":"ü"}}<|eom_id|>',
        "\n[find(q='a'),find(q='b')]<|eot_id|>",
        'So <function=find>{"q":  1}</function><|eot_id|>',
    ]
    assert_exact_prefix(model, ask(FIND, options={"tool_prompt_format": syntax}), outputs)


def test_the_templates_date_variable_sets_the_date(model):
    for tools in (), (FIND,):
        assert "Today Date: 1 May 2030" in prompt(model, ask(*tools, options={"date_string": "1 May 2030"}))
