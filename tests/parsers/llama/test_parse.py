import json
import random

import pytest

from parsers.conversation import OutputFormat, Tool, ToolChoice
from parsers.events import Arguments, CallClosed, CallOpened, Text
from tests.support.constraints import STRING, closed_object
from tests.support.parsing import Parsed, parse
from tests.support.text_formats import ANSWER, FIND, SHELL, STRICT, ask, read, tokens_of

TOOLS = [FIND, Tool("move"), Tool("say"), SHELL]
BUILT_IN = [Tool("brave_search"), Tool("wolfram_alpha"), Tool("code_interpreter")]


@pytest.mark.parametrize("tag", ["", "<|python_tag|>"])
@pytest.mark.parametrize(
    "output",
    [
        '{"name":"find","parameters":{"q":"Münster"}}',
        '{"name":"find","arguments":{"q":"Münster"}}',
        '\n{\n    "type": "function",\n    "name": "find",\n    "parameters": {"q":"Münster"}\n}\n',
        '{"parameters":{"q":"Münster"},"name":"find"}',
        '{"type": "function", "function": {"name": "find", "parameters": {"q":"Münster"}}}',
        '{"id": "call_1", "function": {"arguments": {"q":"Münster"}, "name": "find"}, "type": "function"}',
        '{"type": "function", "function": "find", "parameters": {"q":"Münster"}}',
        '[{"name":"find","parameters":{"q":"Münster"}}]',
        ' [\n  {"function": {"name": "find", "arguments": "{\\"q\\":\\"Münster\\"}"}}\n]',
        '<function=find>{"q":"Münster"}</function>',
        '<function=find={"q":"Münster"}</function>',
        '<function=find{"q":"Münster"}></function>',
        '<function=find>{"q":"Münster"}',
    ],
)
def test_json_arguments_are_forwarded_as_written(model, tag, output):
    assert read(model, ask(*TOOLS), tag + output) == Parsed(calls=[("find", '{"q":"Münster"}')])


@pytest.mark.parametrize("separator", [";", "; ", "\n", ", ", "<|python_tag|>"])
def test_several_json_calls(model, separator):
    arguments = '{"a":{"b":["};"]}}'
    output = separator.join([f'{{"name":"find","parameters":{arguments}}}'] * 2)
    assert read(model, ask(*TOOLS), output) == Parsed(calls=[("find", arguments)] * 2)


def test_an_array_of_calls_keeps_an_item_that_is_none_as_text(model):
    call = '{"name":"find","parameters":{}}'
    assert read(model, ask(*TOOLS), f"[{call}, {call}]") == Parsed(calls=[("find", "{}")] * 2)
    assert read(model, ask(*TOOLS), f'[{call},{{"n":3}}]') == Parsed(text='{"n":3}]', calls=[("find", "{}")])


def test_function_tags_amid_text(model):
    output = """See. <function=find>{"q":"it's </function>"}</function>\n<function=move></function> Done <b>."""
    calls = [("find", """{"q":"it's </function>"}"""), ("move", "{}")]
    assert read(model, ask(*TOOLS), output) == Parsed(text="See. Done <b>.", calls=calls)


@pytest.mark.parametrize(
    "text",
    [
        '{"n":3} is the result',
        '{"name":"Bob"}',
        '{"name":"find"}',
        '{"name":"Bob","parameters":{}}',
        '{"parameters":{"a":1}} and so on',
        "[1, 2] are the roots",
        ' [{"name":"Bob"}, {"name":"find"}]',
        '{"id":"a","function":{"function":{"name":"find","parameters":{}}}}',
        '{"function":"sine"}',
        "[find](https://example.com)",
        "[move(x) is a function]",
        "[move(dx=1+2)]",
        "[move(dx=__import__('os').getcwd())]",
        "[move(dx=[1 2])]",
        "[unknown(a=1)]",
        "  [",
        "a <function=> b <function=find> c <func",
        'Write {"name":"find","parameters":{}}',
        'brave_search.call(query="x")',
    ],
)
def test_what_only_looks_like_a_call_is_unchanged(model, text):
    assert read(model, ask(*TOOLS, *BUILT_IN), text) == Parsed(text=text)


@pytest.mark.parametrize("text", ['{"n"', '{"name":"B', "[1", "[mouse", "[move(dx=y", "Hello", "<b"])
def test_text_is_released_as_soon_as_it_is_no_call(model, text):
    parser = model.parser(ask(*TOOLS))
    assert "".join(event.text for token in tokens_of(model, text) for event in parser.feed(token)) == text


@pytest.mark.parametrize("tag", ["", "<|python_tag|>"])
def test_python_list(model, tag):
    parsed = read(model, ask(*TOOLS), tag + '[move(dx=-2), say(text="a]b", loud=true), find(),\n shell(input="a\\n")]')
    calls = [("move", '{"dx": -2}'), ("say", '{"text": "a]b", "loud": true}'), ("find", "{}"), ("shell", "a\n")]
    assert parsed == Parsed(calls=calls)


def random_value(rng, depth=0):
    kinds = [
        lambda: rng.choice([True, False, None, 0, -7, 10**30, 1.5e-9]),
        lambda: "".join(rng.choices("a'\"\\\n\x00\x80\U000e0001é🎉)], ", k=rng.randrange(6))),
        lambda: [random_value(rng, depth + 1) for _ in range(rng.randrange(3))],
        lambda: {f"k'{key}": random_value(rng, depth + 1) for key in range(rng.randrange(3))},
    ]
    return rng.choice(kinds[: 4 if depth < 3 else 2])()


@pytest.mark.parametrize("spell", [repr, json.dumps])
def test_any_literal_keeps_its_value(model, spell):
    for seed in range(100):
        value = random_value(random.Random(seed))
        [(_, arguments)] = read(model, ask(*TOOLS), f"[move(to={spell(value)})]").calls
        assert json.loads(arguments) == {"to": value}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("a = (1, 2,), b=.5, c=+1_0,", {"a": [1, 2], "b": 0.5, "c": 10}),
        ('a="""x"\ny""", b=""', {"a": 'x"\ny', "b": ""}),
        ('**{"two words": None}', {"two words": None}),
    ],
)
def test_python_spellings(model, written, value):
    assert json.loads(read(model, ask(*TOOLS), f"[move({written})]").calls[0][1]) == value


def test_a_broken_later_item_is_text(model):
    assert read(model, ask(*TOOLS), "[move(), say(oops)]") == Parsed(text="say(oops)]", calls=[("move", "{}")])


@pytest.mark.parametrize(
    "lead",
    ['{"name":"find","parameters":{"q":"', '<function=find>{"q":"', '[find(q="' + "long " * 50, "<|python_tag|>x = 1"],
)
def test_arguments_stream(model, lead):
    parser = model.parser(ask(*TOOLS, *BUILT_IN))
    assert isinstance(
        next(iter([event for token in tokens_of(model, lead) for event in parser.feed(token)])), CallOpened
    )
    assert list(parser.feed(*tokens_of(model, " more"))) == [Arguments(" more")]
    assert CallClosed() not in parser.finish(cut_off=True)


def test_built_in_tools(model):
    search, code = '<|python_tag|>brave_search.call(query="x")<|eom_id|>', 'print("é")\n[find] <b'
    assert read(model, ask(*BUILT_IN), search) == Parsed(calls=[("brave_search", '{"query": "x"}')])
    for tool, arguments in [
        (Tool("code_interpreter"), json.dumps({"code": code}, ensure_ascii=False)),
        (Tool("code_interpreter", parameters=closed_object(src=STRING)), json.dumps({"src": code}, ensure_ascii=False)),
        (Tool("code_interpreter", raw=True), code),
    ]:
        assert read(model, ask(tool), f"<|python_tag|>{code}") == Parsed(calls=[("code_interpreter", arguments)])
    assert read(model, ask(FIND), f"<|python_tag|>{code}") == Parsed(text=code)


@pytest.mark.parametrize("code", ["[1, 2]", '{"name": "Bob"}', "brave = 1"])
def test_code_that_starts_like_a_call(model, code):
    parsed = read(model, ask(*TOOLS, *BUILT_IN), f"<|python_tag|>{code}")
    assert parsed.calls == [("code_interpreter", json.dumps({"code": code}))]


def test_no_call_is_reported_when_none_is_allowed(model):
    text = '{"name":"find","parameters":{}} <function=find>{}</function>'
    assert read(model, ask(FIND, tool_choice=ToolChoice("none")), f"<|python_tag|>{text}") == Parsed(text=text)


def test_an_answer_that_could_be_a_call_needs_the_tag_to_be_one(model):
    text = '{"name":"find","parameters":{}}'
    assert read(model, ask(FIND, output_format=OutputFormat()), text) == Parsed(text=text)
    assert read(model, ask(FIND, output_format=OutputFormat()), f"<|python_tag|>{text}").calls
    assert read(model, ask(FIND, output_format=ANSWER), text).calls


def test_tags_in_a_constrained_string_are_its_text(model):
    value = '{"q": "<function=find>{}"}'
    assert read(model, ask(STRICT), f"<function=find>{value}</function>") == Parsed(calls=[("find", value)])
    assert read(model, ask(STRICT), f"[find(q={value[6:-1]})]") == Parsed(calls=[("find", value)])
    assert read(model, ask(STRICT, output_format=ANSWER), value) == Parsed(text=value)


def test_any_output_is_a_call_or_unchanged(model):
    fragments = [
        *"{}[]()\"':,;=\\\n é<1",
        "[move(",
        "a=",
        '{"name":"find"',
        ',"parameters":',
        "<function=",
        "find>",
        "**",
    ]
    for seed in range(1500):
        rng = random.Random(seed)
        text = "".join(rng.choices(fragments, k=rng.randrange(1, 9)))
        tag = rng.choice(["", "<|python_tag|>"])
        parsed = parse(model.parser(ask(*TOOLS)), tokens_of(model, tag + text), cut_off=seed % 2)
        assert parsed.calls or parsed.text == text
        assert all(event.text.encode() for event in parsed.events if isinstance(event, Text | Arguments))
