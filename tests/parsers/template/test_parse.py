import json
import random

import pytest

from parsers.conversation import Tool, ToolChoice
from parsers.events import Arguments, CallOpened, Text
from tests.support import data, templates
from tests.support.parsing import Parsed, parse
from tests.support.text_formats import ANSWER, FIND, OPTIONAL, QUOTE, SHELL, STRICT, ask, read, tokens_of


@pytest.fixture(scope="module", params=[templates.qwen3_folder, templates.sentencepiece_folder])
def model(request):
    return templates.template_format(request.param())


@pytest.fixture(scope="module")
def qwen():
    return templates.template_format(templates.qwen3_folder())


def call(arguments, name="find"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("  1 < 2 <b>世界</b> 🎉\n", Parsed(text="  1 < 2 <b>世界</b> 🎉\n")),
        ("<tool_cal <thinker>", Parsed(text="<tool_cal <thinker>")),
        ("<think>\nHm </b>.\n</think>\n\n    code", Parsed("Hm </b>.\n", "    code")),
        ("\n<think>\n\n</think>\n\nYes", Parsed(text="Yes")),
        ("<think>never closed", Parsed("never closed")),
        (call('{"q":  "Münster"}'), Parsed(calls=[("find", '{"q":  "Münster"}')])),
        (f"Let me see.\n{call('{}')}\n{call('[1]')}\n", Parsed("", "Let me see.\n", [("find", "{}"), ("find", "[1]")])),
        (f"<think>a</think>\n\n{call('{}')}\nDone", Parsed("a", "Done", [("find", "{}")])),
        (call('{"q": "}\\"{"}'), Parsed(calls=[("find", '{"q": "}\\"{"}')])),
        (call('"{\\"q\\": 1}"'), Parsed(calls=[("find", '{"q": 1}')])),
        (call("null"), Parsed(calls=[("find", "{}")])),
        (call("{}}"), Parsed(calls=[("find", "{}")])),
        (call('{}, "id": "1"'), Parsed(calls=[("find", "{}")])),
        (call("{}", "unknown"), Parsed(calls=[("unknown", "{}")])),
        ('<tool_call>{"arguments":{"q":1},"name":"find"}</tool_call>', Parsed(calls=[("find", '{"q":1}')])),
        ('<tool_call>{"name":"find"}</tool_call>', Parsed(calls=[("find", "{}")])),
        ('<tool_call>{"name":"find","parameters":{"q":1}', Parsed(calls=[("find", '{"q":1}')])),
        ('<tool_call>{"name":"find","arguments":{"q":', Parsed(calls=[("find", '{"q":')])),
    ],
)
def test_outputs(model, output, expected):
    assert read(model, ask(FIND), output) == expected


def test_a_tag_without_a_call_is_text(model):
    parsed = read(model, ask(FIND), '<tool_call>{"name": 3} hm')
    assert parsed == Parsed(text='<tool_call>{"name": 3} hm')


def test_no_call_is_reported_when_none_is_allowed(model):
    parsed = read(model, ask(FIND, tool_choice=ToolChoice("none")), call("{}"))
    assert not parsed.calls
    assert '{"name": "find", "arguments": {}}' in parsed.text


def test_tags_spelled_out_are_text_where_they_have_tokens(qwen):
    text = f"<think>a</think>{call('{}')}"
    assert parse(qwen.parser(ask(FIND)), qwen.vocabulary.encode(text)) == Parsed(text=text)


def test_a_call_token_ends_reasoning(qwen):
    assert read(qwen, ask(FIND), f"<think>a{call('{}')}") == Parsed("a", calls=[("find", "{}")])


def test_reasoning_that_the_prompt_opened():
    model = templates.template_format(templates.qwen3_folder(), data.chat_template("qwen3_thinking_2507"))
    assert read(model, ask(), "Hm.</think>\n\nYes") == Parsed("Hm.", "Yes")
    assert read(model, ask(), "<think>Hm.</think>Yes") == Parsed("Hm.", "Yes")


def test_namespaces(model):
    assert read(model, ask(OPTIONAL), call("{}", "canvas.draw")).events[0] == CallOpened("draw", "canvas")
    assert read(model, ask(Tool("a.b")), call("{}", "a.b")).events[0] == CallOpened("a.b")


@pytest.mark.parametrize("ascii_only", [True, False])
@pytest.mark.parametrize("text", ["", 'echo "a\\b"\n\tü 🎉 \x01 /'])
def test_a_custom_tools_text_is_unescaped(model, text, ascii_only):
    parsed = read(model, ask(SHELL), call(json.dumps({"input": text}, ensure_ascii=ascii_only), "shell"))
    assert parsed == Parsed(calls=[("shell", text)])
    assert parsed.events[0] == CallOpened("shell", raw=True)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [(r'{"input": "\ud83c \q \u12"}', "\ufffd \\q \\u12"), ('"ls"', "ls"), ('{"command": "ls"}', '{"command": "ls"}')],
)
def test_a_custom_tools_odd_arguments(model, arguments, text):
    assert read(model, ask(SHELL), call(arguments, "shell")) == Parsed(calls=[("shell", text)])


def test_text_under_a_tools_grammar_has_no_escapes(model):
    assert read(model, ask(QUOTE), call('{"input": ""ab"\\n\n"}', "quote")) == Parsed(calls=[("quote", '"ab"\\n\n')])


def test_one_call_at_most_when_asked(model):
    conversation = ask(QUOTE, tool_choice=ToolChoice(parallel=False))
    assert read(model, conversation, call('{"input": "a"}', "quote") * 2).calls == [("quote", "a")]


def test_tags_that_are_text_are_text_in_a_string():
    model = templates.template_format(templates.sentencepiece_folder())
    value = '{"q": "</tool_call><think><tool_call>"}'
    assert read(model, ask(STRICT), call(value)) == Parsed(calls=[("find", value)])
    assert read(model, ask(STRICT, output_format=ANSWER), value) == Parsed(text=value)


def test_the_closing_token_ends_an_unconstrained_string(qwen):
    assert read(qwen, ask(FIND), call('{"q": "a') + call("{}")).calls == [("find", '{"q": "a}\n'), ("find", "{}")]


def test_text_and_arguments_go_out_with_their_token(model):
    parser = model.parser(ask(FIND))
    for lead, kind in [("Well", Text), ('<tool_call>{"name": "find", "arguments": {"q": "', Arguments)]:
        for token in tokens_of(model, lead):
            parser.feed(token)
        for token in tokens_of(model, " the weather"):
            assert list(parser.feed(token)) == [kind(model.vocabulary.decode([token]))]


def test_only_a_whole_well_formed_output_has_a_transcript(qwen):
    def transcript(output, cut_off=False):
        parser = qwen.parser(ask(FIND))
        parse(parser, tokens_of(qwen, output), cut_off)
        return parser.transcript()

    assert list(transcript(call("{}") + "<|im_end|>")) == tokens_of(qwen, call("{}") + "<|im_end|>")
    assert transcript(call("{}"), cut_off=True) is None
    assert transcript(call("{") + "<|im_end|>") is None
    assert transcript("<|im_start|>" + call("{}") + "<|im_end|>") is None


def test_any_output_is_read_as_whole_characters(model):
    fragments = [*model.vocabulary.controls, "<think>", "</think>", "<tool_call>", "</tool_call>", *'{}[]":,\\\n é<']
    fragments += [
        '<tool_call>{"name":"find","arguments":',
        '<tool_call>{"name":"shell","arguments":{"input":"',
        "\\ud8",
    ]
    for seed in range(400):
        rng = random.Random(seed)
        tokens = [token for _ in range(12) for token in tokens_of(model, rng.choice(fragments))]
        tokens.insert(rng.randrange(len(tokens)), rng.randrange(model.vocabulary.size + 5))
        parsed = parse(model.parser(ask(FIND, SHELL)), tokens, cut_off=seed % 2)
        shown = "\0".join([parsed.reasoning, parsed.text, *(arguments for _, arguments in parsed.calls)])
        assert shown.encode()  # A mark is a lone surrogate, which this refuses.
