import datetime
import json

import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Image,
    Instruction,
    OutputFormat,
    Speech,
    Thought,
    Tool,
    ToolChoice,
    ToolResult,
    User,
)
from parsers.errors import InvalidRequestError, UnsupportedModelError
from parsers.format import FormatSettings
from tests.support import data, templates
from tests.support.text_formats import FIND, OPTIONAL, QUOTE, ask, assert_exact_prefix

CALL = Call("call_1", "find", '{"q": "Münster"}')
CHAT = [Instruction("system", "Be brief."), User(["Hi 世界"]), Assistant([Speech("Hello.")]), User(["Where?"])]
LOOP = [*CHAT, Assistant([Thought("Look."), CALL, CALL]), ToolResult(CALL, ["north"]), ToolResult(CALL, ["west"])]
CHAT_JSON = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi 世界"},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Where?"},
]
CALL_JSON = {"type": "function", "function": {"name": "find", "arguments": json.loads(CALL.arguments)}}
LOOP_JSON = [
    *CHAT_JSON,
    {"role": "assistant", "content": "", "reasoning_content": "Look.", "tool_calls": [CALL_JSON] * 2},
    {"role": "tool", "content": "north"},
    {"role": "tool", "content": "west"},
]
WITH_JSON_CALLS = ["qwen2_5", "qwen3", "qwen3_thinking_2507", "qwen3_instruct_2507", "qwen3_vl"]
WITHOUT = ["smollm2", "qwen2_5_vl", "phi4", "gemma3", "gemma", "mistral", "mistral_v3"]


def with_template(name, **config):
    folder = templates.sentencepiece_folder if name.startswith(("gemma", "mistral")) else templates.qwen3_folder
    return templates.template_format(folder(), data.chat_template(name), **config)


def prompt(model, conversation):
    return model.vocabulary.decode(model.render(conversation))


def reference(folder, name, messages, **options):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    source = data.chat_template(name)
    return tokenizer.apply_chat_template(messages, chat_template=source, add_generation_prompt=True, **options)[
        "input_ids"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "name"),
    [
        *((templates.qwen3_folder, name) for name in [*WITH_JSON_CALLS, "qwen2_5_vl", "qwen3_coder", "qwen3_training"]),
        (templates.sentencepiece_folder, "gemma3"),
        (templates.sentencepiece_folder, "mistral"),
        (data.smol_folder, "smollm2"),
    ],
)
def test_a_chat_matches_transformers(folder, name):
    model = templates.template_format(folder(), data.chat_template(name))
    assert list(model.render(Conversation(CHAT))) == reference(folder(), name, CHAT_JSON)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_JSON_CALLS)
def test_a_tool_loop_matches_transformers(name):
    tool = {"type": "function", "function": {"name": "find", "description": FIND.description}}
    tool["function"]["parameters"] = FIND.parameters
    expected = reference(templates.qwen3_folder(), name, LOOP_JSON, tools=[tool])
    assert list(with_template(name).render(Conversation(LOOP, [FIND]))) == expected


@pytest.mark.parametrize("name", WITHOUT)
def test_tools_are_written_as_text_where_the_template_has_none(name):
    text = prompt(with_template(name), Conversation(LOOP, [FIND]))
    assert text.count("Finds a place.") == 1
    assert text.count('<tool_call>\n{"name": "find", "arguments": {"q": "Münster"}}\n</tool_call>') == 2
    result = "The result of find is: {}\nWhat follows from that?"
    assert f"{result.format('north')}\n\n{result.format('west')}" in text


@pytest.mark.parametrize("name", WITH_JSON_CALLS + WITHOUT)
def test_every_instruction_is_shown_in_order(name):
    messages = [Instruction("developer", "Zero."), *CHAT[:3], Instruction("system", "Late."), User(["Where?"])]
    text = prompt(with_template(name), Conversation(messages))
    positions = [text.index(part) for part in ("Zero.", "Be brief.", "Hello.", "Late.", "Where?")]
    assert positions == sorted(positions)


@pytest.mark.parametrize("effort", [None, "none"])
@pytest.mark.parametrize("name", WITH_JSON_CALLS + WITHOUT)
def test_a_tool_loop_extends_its_prompt_exactly(name, effort):
    model, conversation = with_template(name), Conversation(list(CHAT), [FIND], effort=effort)
    thought = " Hm.</think>" if prompt(model, conversation).endswith("<think>\n") else "<think> Hm.</think>"
    stop = "<|im_end|>" if "<|im_end|>" in model.vocabulary.controls else "<end_of_turn>"
    stop = "<eos>" if name.startswith("mistral") else stop
    call = '<tool_call>{"arguments":{"q":"ü"},"name":"find"}</tool_call>'
    assert_exact_prefix(model, conversation, [thought + text + stop for text in (call, f"So {call}{call}", call)])


def test_a_new_turn_that_starts_with_more_control_tokens_than_a_past_one():
    source = (
        "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
        "<|im_start|>assistant:<|vision_start|>go<|vision_end|>"
    )
    model = templates.template_format(templates.qwen3_folder(), source)
    assert_exact_prefix(model, ask(FIND), ['<tool_call>{"name":"find"}</tool_call><|im_end|>'] * 2)


def test_finished_turns_lose_reasoning_and_transcripts():
    model = with_template("qwen3")
    first = Assistant([Thought("Secret."), CALL], model.vocabulary.encode("Transcript"))
    messages = [User(["Hi"]), first, ToolResult(CALL, ["north"]), Assistant([Speech("North.")]), User(["Thanks"])]
    text = prompt(model, Conversation(messages, [FIND]))
    assert CALL.arguments in text
    assert "Secret" not in text
    assert "Transcript" not in text


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "smollm2"])
def test_past_calls_keep_their_spelling(name):
    calls = [Call("1", "draw", '{"a":1,  broken', "canvas"), Call("2", "quote", 'a "b"', raw=True)]
    text = prompt(with_template(name), Conversation([User(["Hi"]), Assistant(calls)], [OPTIONAL, QUOTE]))
    assert '{"name": "canvas.draw", "arguments": {"a":1,  broken}' in text
    assert '{"name": "quote", "arguments": {"input": "a \\"b\\""}}' in text
    assert "must match this regex grammar" in text


@pytest.mark.parametrize("name", ["qwen3", "smollm2", "gemma3"])
def test_users_text_never_becomes_a_control_token(name):
    model = with_template(name)

    def controls(text):
        call = Call(text, text, text, text)
        turn = [User([text], text), Assistant([Thought(text), Speech(text), call]), ToolResult(call, [text])]
        messages = [Instruction("system", text), *turn, Instruction("developer", text)]
        tools, output = [Tool(text, text, {text: text})], OutputFormat({text: text}, text, text)
        ids = model.render(Conversation(messages, tools, ToolChoice("required", tools), output))
        assert text in model.vocabulary.decode(ids)
        return [token for token in ids if token in model.vocabulary.control_names]

    assert controls("".join(model.vocabulary.controls)) == controls("plain")


def test_each_image_gets_a_placeholder():
    model = with_template("qwen2_5_vl", vision_config={})
    picture = Image("data:,")
    messages = [User(["a", picture, "b", picture]), Assistant([CALL]), ToolResult(CALL, [picture])]
    text, placeholder = prompt(model, Conversation(messages)), "<|vision_start|><|image_pad|><|vision_end|>"
    assert model.takes_images
    assert not with_template("qwen2_5_vl").takes_images
    assert f"a{placeholder}b{placeholder}" in text
    assert f"The result of find is: {placeholder}" in text


def test_a_template_that_only_reads_parts():
    assert "Where?" in prompt(with_template("idefics3"), Conversation(CHAT))


def test_what_a_template_is_given():
    source = (
        "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}{% break %}{% endfor %}"
        "|{{ strftime_now('%d %b %Y') }}|{{ enable_thinking }}|{{ reasoning_effort }}|{{ extra|tojson }}{{ eos_token }}"
    )
    model = templates.template_format(templates.qwen3_folder(), source, FormatSettings(date=datetime.date(2025, 3, 4)))
    conversation = ask(effort="low", options={"extra": ["<é>"], "messages": []})
    assert prompt(model, conversation) == 'Hi|04 Mar 2025|True|low|["<é>"]<|im_end|>'


def test_effort_none_switches_thinking_off():
    assert prompt(with_template("qwen3"), ask(effort="none")).endswith("assistant\n<think>\n\n</think>\n\n")


def test_user_messages_in_a_row_are_joined_only_where_roles_must_alternate():
    conversation = Conversation([User(["a"]), User(["b"])])
    assert "user\na\n\nb<" in prompt(with_template("gemma3"), conversation)
    assert "user\nb<" in prompt(with_template("qwen3"), conversation)


def test_a_templates_refusal_is_the_callers_error():
    picky = "{{ raise_exception('No pirates.') if 'Arr' in messages[-1].content else messages[-1].content }}"
    with pytest.raises(InvalidRequestError, match="No pirates"):
        templates.template_format(templates.qwen3_folder(), picky).render(Conversation([User(["Arr"])]))


def test_an_invalid_template_is_refused_at_the_start():
    with pytest.raises(UnsupportedModelError, match="chat template"):
        templates.template_format(templates.qwen3_folder(), "{% if %}")


def test_a_history_is_encoded_once(monkeypatch):
    model, encoded = with_template("qwen3"), []
    messages = [each for step in range(100) for each in (User([f"Q{step}"]), Assistant([Speech(f"A{step}")]))]
    model.render(Conversation([*messages, User(["First"])]))
    monkeypatch.setattr(model.vocabulary, "_encode", lambda text: encoded.append(text) or [])
    model.render(Conversation([*messages, User(["Never seen"])]))
    assert encoded == ["user\nNever seen"]
