"""The checks that a family passes on its small vocabulary and on its real one."""

import dataclasses
import json
import random

from parsers.calls.functions import ShownCall
from parsers.calls.key_value import KeyValue
from parsers.calls.tree import Tree
from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Instruction,
    Speech,
    Thought,
    Tool,
    ToolChoice,
    ToolResult,
    User,
)
from parsers.tokens.vocabulary import token_ids
from tests.support import typical_schemas
from tests.support.constraints import STRING, closed_object
from tests.support.every_format import byte_tokens
from tests.support.parsing import parse, respell
from tests.support.text_formats import tokens_of

_DETAIL = {"type": "object", "properties": {"ratio": {"type": "number"}, "tags": {"type": "array", "items": STRING}}}
_WEATHER = {"city": STRING, "days": {"type": "integer"}, "detail": _DETAIL, "metric": {"type": "boolean"}}
STRINGS = {
    "blank": " \n",
    "empty": "",
    "flag": "true",
    "json": '{"a": 1}',
    "line": "    return x\n",
    "old": "\n\n    if a < b && c:\n\tprint(\"<b>ü</b>\\n\", '</parameter> </think>')\n  ",
    "version": "1.10",
}
TOOLS = [
    Tool("weather", "Tells the weather.", {"type": "object", "properties": _WEATHER}),
    Tool("edit", "Edits a file.", {"type": "object", "properties": dict.fromkeys(STRINGS, STRING)}),
    Tool("ping", "Does nothing."),
]
CALLS = [
    ("weather", {"city": "Zürich 東京 🌧", "days": 3, "detail": {"ratio": 0.5, "tags": ["1", "é"]}, "metric": True}),
    ("edit", STRINGS),
    ("ping", {}),
]


def ask(case, tools=TOOLS, **fields):
    return Conversation([Instruction("system", "Be brief."), User(["Hi"])], tools, options=case.options, **fields)


def assert_reads_calls(case, model):
    reasoning = "Three calls: 天気." if case.reasons else ""
    tokens = tokens_of(model, case.reply(model, CALLS, reasoning))
    for spelling in tokens, respell(model.vocabulary, tokens), respell(model.vocabulary, tokens, random.Random(0)):
        parser = model.parser(ask(case))
        parsed = parse(parser, spelling)
        # Compared as text, since 1 == True.
        calls = [(name, json.loads(arguments)) for name, arguments in parsed.calls]
        assert json.dumps(calls) == json.dumps(CALLS)
        assert (parsed.reasoning.strip(), parsed.text, parser.repairs) == (reasoning, "", [])


def assert_loop_extends_prompt(case, model):
    """The model spells its replies in odd tokens, and the client sends back other arguments than it wrote."""
    conversation = ask(case)
    for turn, calls in enumerate([CALLS, CALLS[2:], CALLS[:1], CALLS[:2]]):
        if turn == 3:
            conversation.messages.append(User(["Go on."]))
        prompt, parser = model.render(conversation), model.parser(conversation)
        reply = case.reply(model, calls, "Hm." if case.reasons else "")
        generated = respell(model.vocabulary, tokens_of(model, reply), random.Random(turn))
        parsed = parse(parser, generated)
        sent = [Call(f"call_{turn}_{index}", name, "{}") for index, (name, _) in enumerate(parsed.calls)]
        assert len(sent) == len(calls)
        conversation.messages.append(Assistant([Thought(parsed.reasoning), *sent], parser.transcript()))
        conversation.messages += [ToolResult(call, [f"result {turn}"]) for call in sent]
        seen, following = prompt + token_ids(generated), model.render(conversation)
        assert model.vocabulary.decode(following[: len(seen)]) == model.vocabulary.decode(seen)
        assert following[: len(seen)] == seen
        assert model.vocabulary.decode(following[len(seen) :]).count(f"result {turn}") == len(calls)
        assert following[len(seen)] not in model.stop_tokens


def assert_grammar_takes_the_templates_calls(case, model, walker):
    strict = [dataclasses.replace(tool, strict=True) for tool in TOOLS]
    reasoning = "Three calls." if case.reasons else ""
    for choice in ToolChoice("auto"), ToolChoice("required"):
        grammar = model.grammar(ask(case, strict, tool_choice=choice))
        assert walker.obstacle(walker.matcher(grammar), tokens_of(model, case.reply(model, CALLS, reasoning))) is None
        for wrong in ("weather", {"days": "three"}), ("unknown", {}):
            assert not walker.accepts(grammar, tokens_of(model, case.reply(model, [wrong], reasoning))[:-1])


def assert_typical_schemas_can_be_filled(case, model, walker):
    conversation = ask(case, typical_schemas.TOOLS)
    matcher = walker.matcher(model.grammar(conversation))
    for call in typical_schemas.CALLS:
        # In a Python call, only a string in double quotes can be held to a length or a pattern.
        markup = markup_of_reply(model, conversation, calls=[call]).replace("'", '"')
        tokens = [*tokens_of(model, markup), max(model.stop_tokens)]
        assert walker.obstacle(matcher.deep_copy(), tokens) is None
        assert [(name, json.loads(text)) for name, text in parse(model.parser(conversation), tokens).calls] == [call]


def assert_a_string_is_held_to_its_max_length(case, model, walker):
    tool = Tool("note", parameters=closed_object(text=STRING | {"maxLength": 2000}), strict=True)
    conversation = ask(case, [tool])
    matcher = walker.matcher(model.grammar(conversation))
    for length in 2000, 2001:
        text = ("international understanding " * 80)[: length - 8] + "<b>é</b>"
        markup = markup_of_reply(model, conversation, calls=[("note", {"text": text})]).replace("'", '"')
        tokens = [*tokens_of(model, markup), max(model.stop_tokens)]
        # The first tokens of the string go in without a mask each, which would take long.
        ahead, split = matcher.deep_copy(), max(0, len(tokens) - 40)
        assert ahead.consume_tokens(tokens[:split])
        assert (walker.obstacle(ahead, tokens[split:]) is None) == (length == 2000)


def assert_text_stays_text(case, model):
    def controls(text):
        call = Call(text, text, json.dumps({text: text, "think": {"mm:think": text}}))
        messages = [Instruction("system", text), User([text], text), Assistant([Thought(text), Speech(text), call])]
        tool = Tool(text, text, {"type": "object", "properties": {text: {"type": "string", "description": text}}})
        prompt = model.render(Conversation([*messages, ToolResult(call, [text])], [tool], options=case.options))
        return [token for token in prompt if token in model.vocabulary.control_names]

    names = list(model.vocabulary.controls)
    overlapping = "".join(name + name[1:] for name in names)
    for text in "".join(names), overlapping, "[e~", "｜DSML":
        assert controls(text) == controls("plain")


def markup_of_reply(model, conversation, reasoning="", text="", calls=()):
    """A reply in the family's row, which `test_families` holds to its template. It lacks the stop token."""
    wire, turn, opening = model.wire, model.wire.turn, opening_of(model, conversation)
    parts = []
    if opening.is_thinking or reasoning:
        parts.append(("" if opening.is_thinking else wire.thought.opening) + reasoning + wire.thought.closing)
    if text or turn.always_has_answer:
        parts.append(("" if opening.is_answering else turn.answer.opening) + text + turn.answer.closing)
    if calls:
        parts.append(markup_of_calls(model, calls))
    start = wire.message_starts[-1] if opening.lacks_message_start else ""
    return start + turn.between.join(parts) + turn.ending


def markup_of_calls(model, calls):
    syntax = model.wire.family.calls[0]
    shown = [
        ShownCall(name, syntax.call_id(name, count), arguments, json.dumps(arguments, ensure_ascii=False))
        for count, (name, arguments) in enumerate(calls)
    ]
    return syntax.write(shown)


def written_reply(model, conversation, reasoning="", text="", calls=()):
    markup = markup_of_reply(model, conversation, reasoning, text, calls)
    return [*tokens_of(model, markup), max(model.stop_tokens)]


def opening_of(model, conversation):
    return model.parser(conversation)._opening


def value_ending(case):
    """The tokens that close a string in the family's calls. A random walk would never spell them."""
    body = case.model.wire.family.calls[0].body
    closing = body.closing if isinstance(body, KeyValue) else {Tree: ">"}.get(type(body), "'")
    return byte_tokens(case.model.vocabulary, closing)
