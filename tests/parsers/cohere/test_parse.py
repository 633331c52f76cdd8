import json
import random
import re

import cohere_melody
import pytest

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Document,
    OutputFormat,
    Tool,
    ToolChoice,
    ToolGrammar,
    ToolResult,
    User,
)
from parsers.events import Arguments, CallOpened, Citation, Source
from tests.support.parsing import Parsed, parse

TOOLS = [Tool("f"), Tool("g"), Tool("find", namespace="files"), Tool("shell", raw=True)]
PLAIN = Conversation([User(["Hi"])])
AGENT = Conversation([User(["Hi"])], TOOLS)
CALL = Call("call_a", "f", "{}")
GROUNDED = Conversation(
    [User(["Hi"]), Assistant([CALL]), ToolResult(CALL, ["sunny"])],
    TOOLS,
    documents=[Document("doc_x", {"text": "x"}), Document("doc_y", {"text": "y"})],
)
X, Y, RESULT = Source("document", "doc_x"), Source("document", "doc_y"), Source("tool_result", "call_a")


def listed(*calls, first=0):
    entries = (
        f'{{"tool_call_id": "{number}", "tool_name": "{name}", "parameters": {arguments}}}'
        for number, (name, arguments) in enumerate(calls, first)
    )
    return "«act»[\n    " + ",\n    ".join(entries) + "\n]«/act»"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("«think»Hm.«/think»«text»Grüß 🌈«/text»«end»", Parsed("Hm.", "Grüß 🌈")),
        ("«text» spaced \n«/text»«eos»", Parsed(text=" spaced \n")),
        ("No framing.«end»", Parsed(text="No framing.")),
        ("«think»a«/think»\n«text»b«/text»\n«end»", Parsed("a", "b")),
        ("«think»a«text»b«end»", Parsed("a", "b")),
        ("«think»a«/text»b«pad»c«/think»«/think»«text»d«result»e«/text»«end»", Parsed("abc", "de")),
        ("«text»a«/text»«think»b«/think»c«end»", Parsed("b", "ac")),
        ("«text»<co>a</co: 0:[0]>«/text»«end»", Parsed(text="<co>a</co: 0:[0]>")),
    ],
)
def test_sections(model, output, expected):
    assert model.parse(PLAIN, output) == expected


def test_spelled_control_tokens_are_text(model):
    text = model.spell("a«/text»«think»b«act»[]«end»")
    tokens = [*model.output("«text»"), *model.vocabulary.encode(text), *model.encode("«/text»«end»")]
    assert parse(model.format.parser(GROUNDED), tokens) == Parsed(text=text)


def test_effort_none_starts_outside_the_reasoning(model):
    parser = model.format.parser(Conversation([User(["Hi"])], effort="none"))
    assert parse(parser, model.encode("Hello«end»")) == Parsed(text="Hello")


def test_channels(model):
    parser, channels = model.format.parser(AGENT), []
    for token in model.output("«think»a«/think»«text»b«/text»«act»[«/act»"):
        parser.feed(token)
        channels.append(parser.channel)
    assert channels[-8:] == ["reasoning", "framing", "framing", "text", "framing", "framing", "call", "framing"]


def test_one_step_with_everything(model):
    calls = [("f", '{ "a":1.0,"b" : "\\u00fc ü \\"}]" }'), ("f", "{}"), ("files.find", '{"p": [{}]}')]
    output = f"«think»<co>Plan</co: 1:[0]>.«/think»«text»<co>So</co: 0:[1]>.«/text»{listed(*calls, first=2)}«end»"
    parsed = model.parse(GROUNDED, output)
    assert parsed == Parsed("Plan.", "So.", calls, [Citation(0, 2, "So", [Y])])
    assert CallOpened("find", "files") in parsed.events
    assert model.finished_parser(GROUNDED, model.output(output)).repairs == []


def test_arguments_stream_a_token_at_a_time(model):
    parser = model.format.parser(AGENT)
    for token in model.output('«act»[{"tool_name": "f", "parameters": {"a": "'):
        parser.feed(token)
    for token in model.encode("the weather " * 50):
        assert list(parser.feed(token)) == [Arguments(model.vocabulary.decode([token]))]


@pytest.mark.parametrize("ascii_only", [True, False])
def test_custom_tool_input_is_unescaped(model, ascii_only):
    text = 'echo "ü 🌈"\n\t\\n }]'
    parsed = model.parse(AGENT, listed(("shell", json.dumps({"input": text}, ensure_ascii=ascii_only))) + "«end»")
    assert parsed.calls == [("shell", text)]
    assert CallOpened("shell", raw=True) in parsed.events


@pytest.mark.parametrize(
    ("action", "calls", "text"),
    [
        ('[{"parameters": {"a": 1}, "tool_name": "f", "tool_call_id": 0}]', [("f", '{"a": 1}')], ""),
        ('[{"name": "f", "arguments": {"a": 1}}]', [("f", '{"a": 1}')], ""),
        ('{"tool_name": "f", "parameters": {}}', [("f", "{}")], ""),
        ('[{"tool_name": "f"} {"tool_name": "g", "parameters": null},]', [("f", "{}"), ("g", "{}")], ""),
        ('[{"tool_name": "f", "parameters": "{\\"a\\": 1}"}]', [("f", '{"a": 1}')], ""),
        ('[{"tool_name": "f", "parameters": {"a": 1}\n]', [("f", '{"a": 1}')], ""),
        ('[{"tool_name": "f", "parameters": {"a": "open', [("f", '{"a": "open')], ""),
        ('[{"tool_name": "f", "parameters": {a: b}}]', [("f", "{a: b}")], ""),
        ('[{"tool_name": "unknown", "parameters": {}}]', [("unknown", "{}")], ""),
        ('[{"tool_name": "shell", "parameters": "ls\\n"}]', [("shell", "ls\n")], ""),
        ('[{"tool_name": "f", "city": "Ulm"}]', [("f", "{}")], '"city": "Ulm"'),
        ('[{"tool_name": "f", "parameters": {}}] Done.', [("f", "{}")], "Done."),
        ('[{"tool_name": "f", "parameters": {}}, {"a": 1}]', [("f", "{}")], '{"a": 1}'),
        ('[{"tool_call_id": "0", "parameters": {"a": 1}}]', [], None),
        ("[{'tool_name': 'f', 'parameters': {'a': 1}}]", [], None),
        ('[{"tool_name": 7}]', [], None),
        ('[{"tool_name": "f', [], None),
        ("f(a=1)", [], None),
        ("[]", [], None),
    ],
)
def test_irregular_actions_lose_nothing(model, action, calls, text):
    parsed = model.parse(AGENT, f"«act»{action}«/act»«end»")
    assert parsed == Parsed(text=action if text is None else text, calls=calls)


@pytest.mark.parametrize("action", ["[]«/act»", "f()«/act»", '{"tool_name": "f"}«/act»', '[{"tool_name": "f"}]'])
def test_a_malformed_action_is_a_repair_and_has_no_transcript(model, action):
    parser = model.finished_parser(AGENT, model.output(f"«act»{action}«end»"))
    assert parser.repairs
    assert parser.transcript() is None


def test_an_action_is_text_when_no_tool_may_be_called(model):
    action = '[{"tool_name": "f", "parameters": {}}]'
    for conversation in (PLAIN, Conversation(AGENT.messages, TOOLS, ToolChoice("none"))):
        assert model.parse(conversation, f"«act»{action}«/act»«end»") == Parsed(text=action)


def test_a_cut_off_action_gives_a_prefix_of_its_calls(model):
    calls = [("f", '{"a": "ü"}'), ("g", '{"b": [1]}')]
    tokens = model.bytewise(model.output(listed(*calls)))
    for length in range(len(tokens)):
        parser = model.format.parser(AGENT)
        parsed = parse(parser, tokens[:length], cut_off=True)
        assert (parsed.text, parser.repairs, parser.transcript()) == ("", [], None)
        for (name, arguments), (whole_name, whole) in zip(parsed.calls, calls, strict=False):
            assert name == whole_name
            assert whole.startswith(arguments.removesuffix("\ufffd"))


@pytest.mark.parametrize(
    ("answer", "text", "citations"),
    [
        ("🌈 <co>ü b</co: 0:[0,1],1:[0]>.", "🌈 ü b.", [(2, 5, "ü b", [X, Y, RESULT])]),
        ("<co>a</co: 1:[0,1]><co>b</co: 0:[1]>", "ab", [(0, 1, "a", [RESULT]), (1, 2, "b", [Y])]),
        ("<code>1<2</code> <co>a</b>c</co: 0:[0]>", "<code>1<2</code> a</b>c", [(17, 23, "a</b>c", [X])]),
        ("a«/text»«think»bb«/think»«text»<co>c</co: 0:[0]>", "ac", [(1, 2, "c", [X])]),
        ("<co>a</co: 0:[0,9],7:[0]>", "a", [(0, 1, "a", [X])]),
        ("<co>a</co: 7:[0]> <co>b</co> <co>c</co: x> d</co: 0:[0]> <co>e", "a b c d e", []),
        ("a <co", "a <co", []),
    ],
)
def test_citations(model, answer, text, citations):
    parsed = model.parse(GROUNDED, f"«text»{answer}«/text»«end»")
    assert (parsed.text, parsed.citations) == (text, [Citation(*citation) for citation in citations])


def test_a_json_answer_keeps_tags_in_its_strings(model):
    conversation = Conversation(GROUNDED.messages, TOOLS, output_format=OutputFormat(), documents=GROUNDED.documents)
    answer = '{"a": "<co>b</co: 0:[0]>"}'
    assert model.parse(conversation, f"«text»{answer}«/text»«eos»") == Parsed(text=answer)


def test_input_under_a_custom_grammar_may_hold_the_end_of_a_list(model):
    conversation = Conversation(AGENT.messages, [Tool("say", raw=True, grammar=ToolGrammar("regex", r"[\s\S]*"))])
    text = 'a\\n"}}\n]b'
    output = listed(("say", f'{{"input": "{text}"}}')) + "«end»"
    assert model.parse(conversation, output) == Parsed(calls=[("say", text)])
    assert model.finished_parser(conversation, model.output(output)).repairs == []


@pytest.mark.parametrize("seed", range(20))
def test_well_formed_output_reads_as_melody_reads_it(model, seed):
    rng = random.Random(seed)
    words = ["sunny", "Münster", "🌈", "<co>天気 ok</co: 0:[1]>", "<co>x</co: 0:[0],1:[0]>"]
    thought, answer = (" ".join(rng.choices(words, k=rng.randint(1, 6))) for _ in range(2))
    calls = [(rng.choice("fg"), json.dumps({"a": rng.choice(words[:3])})) for _ in range(rng.randint(1, 3))]
    output = f"«think»{thought}«/think»" + rng.choice([f"«text»{answer}«/text»", listed(*calls, first=2)])
    melody = cohere_melody.PyFilter.cmd4() if model.name == "command4" else cohere_melody.PyFilter.cmd3()
    expected = melody.process_full_text(model.spell(output))
    parsed = model.parse(GROUNDED, output + "«end»")
    assert (parsed.reasoning, parsed.text) == (expected.reasoning, expected.content or "")
    assert parsed.calls == [(call.name, call.arguments) for call in expected.tool_calls]
    spans = [(cited.start_index, cited.end_index, cited.text) for cited in expected.citations if not cited.is_thinking]
    assert [(cited.start, cited.end, cited.text) for cited in parsed.citations] == spans


def test_noise_never_breaks_the_rules_of_events(model):
    fragments = [*model.spellings, *'{}[]",:\\ ü', '"tool_name": "f"', '"tool_name": "shell"', '"parameters": ']
    fragments += ["«act»[{", '{"input": "', '"tool_call_id"', "<co>", "</co: 0:[0]>", "</co", "\\ud83c", "word"]
    conversations = [PLAIN, AGENT, GROUNDED]
    for seed in range(1000):
        rng = random.Random(seed)
        tokens = model.encode("".join(rng.choices(fragments, k=rng.randint(0, 30))))
        tokens.insert(rng.randint(0, len(tokens)), rng.randrange(model.vocabulary.size + 5))
        conversation, cut_off = rng.choice(conversations), rng.random() < 0.3
        parsed = parse(model.format.parser(conversation), tokens, cut_off)
        assert parse(model.format.parser(conversation), model.bytewise(tokens), cut_off) == parsed
        assert json.dumps([parsed.reasoning, parsed.text, parsed.calls], ensure_ascii=False).encode()
        has_action = model.vocabulary.controls["<|START_ACTION|>"] in tokens  # A draft or a string may hold any token.
        assert has_action or not any(re.search(r'(?<![ "])<\|', each) for each in (parsed.reasoning, parsed.text))
        assert all(parsed.text[cited.start : cited.end] == cited.text for cited in parsed.citations)
