import random

import pytest
from openai_harmony import Role

from parsers.conversation import Conversation, Tool, ToolChoice, User
from tests.support import o200k
from tests.support.harmony import NEXT, call, final, think
from tests.support.parsing import Parsed, parse

TOOLS = [Tool("find"), Tool("files.read"), Tool("tojson"), Tool("look", namespace="crm"), Tool("patch", raw=True)]
TOOLS.append(Tool("find/all:v2"))
Q = '{"q":"x"}'
BODY = f"<|message|>{Q}<|call|>"
FIND = Parsed(calls=[("find", Q)])
YES = Parsed(text="Yes.")
THOUGHT_THEN_YES = Parsed("Think.", "Yes.")
WIDE = "Tromsø 床前明月光 🦩👨‍👩‍👧 𠮷"

WELL_FORMED = {
    think() + final("Yes."): THOUGHT_THEN_YES,
    think(WIDE) + final(WIDE): Parsed(WIDE, WIDE),
    call("find", Q): FIND,
    call("find", Q, NEXT) + call("find", "[1]"): Parsed(calls=[("find", Q), ("find", "[1]")]),
    call("files.read", Q + "]"): Parsed(calls=[("files.read", Q + "]")]),
    call("tojson", ""): Parsed(calls=[("tojson", "{}")]),
    f" to=functions.find<|channel|>commentary json{BODY}": FIND,
    f"<|channel|>commentary to=crm.look<|constrain|>json{BODY}": Parsed(calls=[("crm.look", Q)]),
    "<|channel|>commentary to=functions.patch<|message|><|call|>": Parsed(calls=[("patch", "")]),
    f"<|channel|>commentary<|message|>Yes.{NEXT}{call('find', Q)}": Parsed(text="Yes.", calls=FIND.calls),
    f"<|channel|>final <|constrain|>json<|message|>{Q}<|return|>": Parsed(text=Q),
}
MALFORMED = {
    f"<|channel|>analysis to=functions.find code{BODY}": FIND,
    f"<|channel|>final to=functions.find{BODY}": FIND,
    f"<|channel|>commentary to=functions.find<|channel|>commentary{BODY}": FIND,
    f"<|channel|>commentary to=find<|constrain|>json{BODY}": FIND,
    f"<|channel|>commentary to=functions.find to=functions.find json{BODY}": FIND,
    f"<|channel|>commentary to=functions.findjson{BODY}": FIND,
    f"<|channel|>commentary to=functions.find?{BODY}": FIND,
    f"<|channel|>commentaryto=functions.find{BODY}": FIND,
    f"<|channel|>commentary to=assistant to=functions.find{BODY}": FIND,
    f"<|channel|>commentary<|constrain|>to=functions.find{BODY}": FIND,
    f"<|channel|>commentary to=functions.find <|constrain|>json{Q}<|call|>": FIND,
    f"<|channel|>commentary to=functions.find{Q}<|call|>": FIND,
    "<|channel|>commentary to=functions.find json<|call|>": Parsed(calls=[("find", "{}")]),
    f"<|channel|>commentary to=functions.crm.look{BODY}": Parsed(calls=[("crm.look", Q)]),
    f"<|channel|>commentary to=functions.find/all:v2json{BODY}": Parsed(calls=[("find/all:v2", Q)]),
    f"<|channel|>commentary to=functions.find:{BODY}": FIND,
    call("invented", Q): Parsed(calls=[("invented", Q)]),
    f"<|channel|>analysis to=python code{BODY}": Parsed(reasoning=Q),
    f"<|channel|>analysis to=browser.search{BODY}": Parsed(reasoning=Q),
    f"<|channel|>commentary to=browser.search{BODY}": Parsed(calls=[("browser.search", Q)]),
    f"<|channel|>commentary to=container.exec{BODY}": Parsed(calls=[("container.exec", Q)]),
    f"<|channel|>analysis to=repo_browser.open code{BODY}": Parsed(calls=[("repo_browser.open", Q)]),
    f"<|channel|>Commentary to=shell{BODY}": Parsed(calls=[("shell", Q)]),
    "<|channel|>commentary to=user<|message|>Yes.<|return|>": YES,
    "<|channel|>final to=user.name<|message|>Yes.<|return|>": YES,
    f"<|channel|>ANALYSIS<|message|>Think.{NEXT}<|channel|>Final<|message|>Yes.<|return|>": THOUGHT_THEN_YES,
    f"<|channel|>commentary to=assistant<|message|>Think.{NEXT}{final('Yes.')}": THOUGHT_THEN_YES,
    f"<|channel|>??<|message|>Think.{NEXT}{final('Yes.')}": THOUGHT_THEN_YES,
    f"<|channel|>analysis Think.{NEXT}{final('Yes.')}": THOUGHT_THEN_YES,
    f"<|channel|>analysis<|message|>Think.<|end|>{final('Yes.')}": THOUGHT_THEN_YES,
    f"<|channel|>analysis<|message|>Think.<|end|> noise <|start|>assistant{final('Yes.')}": THOUGHT_THEN_YES,
    f"<|channel|>analysis<|message|>Think.{final('Yes.')}": THOUGHT_THEN_YES,
    f"<|channel|>analysis<|message|>Think.<|start|>assistantassistant{final('Yes.')}": THOUGHT_THEN_YES,
    f"Think.{NEXT}{final('Yes.')}": THOUGHT_THEN_YES,
    f"{think()}final<|message|>Yes.<|return|>": THOUGHT_THEN_YES,
    "<|channel|>analysis<|message|>Think.<|end|><|start|>final<|message|>Yes.<|return|>": THOUGHT_THEN_YES,
    f"{think()} Yes.<|return|>": THOUGHT_THEN_YES,
    f"{think()}<|channel|>final Yes.<|return|>": THOUGHT_THEN_YES,
    "<|channel|>final Set to=functions.find<|return|>": Parsed(text="Set to=functions.find"),
    "Yes.<|return|>": YES,
    "Yes.<|end|><|return|>": YES,
    "assistant roles vary<|return|>": Parsed(text="assistant roles vary"),
    final("Ye<|constrain|><|reserved_200013|><|message|>s."): YES,
    think("Use.<|channel|>Later.") + final("Yes."): Parsed("Use.Later.", "Yes."),
}


def conversation(**options):
    return Conversation([User(["Hi."])], **{"tools": TOOLS} | options)


def run(harmony, output, cut_off=False, **options):
    parser = harmony.parser(conversation(**options))
    return parse(parser, o200k.encode(output) if isinstance(output, str) else output, cut_off), parser


@pytest.mark.parametrize("output", WELL_FORMED)
def test_well_formed_output_needs_no_repair_and_is_its_own_transcript(harmony, output):
    parsed, parser = run(harmony, output)
    assert (parsed, parser.repairs) == (WELL_FORMED[output], [])
    assert list(parser.transcript()) == o200k.encode(output.replace("<|return|>", "<|end|>"))


@pytest.mark.parametrize("output", MALFORMED)
def test_malformed_output_is_recovered_and_its_transcript_is_well_formed(harmony, oracle, output):
    parsed, parser = run(harmony, output)
    assert parsed == MALFORMED[output]
    assert parser.repairs and "two_recipients" not in parser.repairs
    again, second_parser = run(harmony, parser.transcript())
    assert (again, set(second_parser.repairs) - {"undeclared_tool"}) == (parsed, set())
    assert oracle.parse_messages_from_completion_tokens(list(parser.transcript()), Role.ASSISTANT)


@pytest.mark.parametrize("options", [{"tools": ()}, {"tool_choice": ToolChoice("none")}])
def test_there_is_no_call_without_a_callable_tool(harmony, options):
    assert run(harmony, call("find", Q), **options)[0] == Parsed(reasoning=Q)


def test_output_cut_off_anywhere_is_a_prefix_of_the_whole(harmony):
    for output, whole in WELL_FORMED.items():
        tokens = o200k.encode(output)
        for length in range(len(tokens)):
            parsed = run(harmony, tokens[:length], cut_off=True)[0]
            assert whole.reasoning.startswith(parsed.reasoning.rstrip("\ufffd"))
            assert whole.text.startswith(parsed.text.rstrip("\ufffd"))
            for (name, arguments), (whole_name, whole_arguments) in zip(parsed.calls, whole.calls, strict=False):
                assert (name, whole_arguments[: len(arguments)]) == (whole_name, arguments)


def test_invalid_utf8_is_replaced_and_decoding_goes_on(harmony):
    tokens = o200k.encode("<|channel|>final<|message|>") + o200k.encode("🦩")[:1] + o200k.encode(" ok<|return|>")
    assert run(harmony, tokens)[0].text == "\ufffd ok"


def test_a_control_token_spelled_from_text_is_text(harmony):
    spelled = o200k.encoding().encode_ordinary("a<|end|>b")
    assert run(harmony, o200k.encode("<|channel|>final<|message|>") + spelled)[0].text == "a<|end|>b"


def test_with_no_reasoning_effort_the_output_continues_the_prompt(harmony):
    assert run(harmony, "Yes.<|return|>", effort="none", tools=())[0] == YES
    parsed, parser = run(harmony, call("find", Q), effort="none")
    assert (parsed, parser.repairs) == (FIND, [])
    assert o200k.decode(parser.transcript()) == think("") + call("find", Q)


@pytest.mark.parametrize("seed", range(10))
def test_no_damage_to_the_output_shows_an_analysis_as_text(harmony, seed):
    rng = random.Random(seed)
    fragments = [*o200k.CONTROLS, "assistant", "final", "commentary", "analysis", " to=functions.find", " json", "🦩"]
    secret = o200k.encode("<|start|>assistant<|channel|>analysis<|message|>SECRET<|end|>")
    for _ in range(100):
        before, after = (o200k.encode("".join(rng.choices(fragments, k=rng.randrange(12)))) for _ in range(2))
        parsed = run(harmony, before + secret + after, cut_off=rng.random() < 0.3)[0]
        assert "SECRET" in parsed.reasoning
        assert "SECRET" not in parsed.text
        assert "<|" not in repr(parsed)
