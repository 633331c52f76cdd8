"""Tools, requests and checks that the tests of the `template` and `llama3` formats share."""

import json
import random
import re

import jsonschema

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    OutputFormat,
    Thought,
    Tool,
    ToolChoice,
    ToolGrammar,
    ToolResult,
    User,
)
from parsers.markup import encode_markup
from parsers.vocabulary import token_ids
from tests.support.parsing import parse


def closed_object(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


STRING, BOOLEAN = {"type": "string"}, {"type": "boolean"}
FIND = Tool("find", "Finds a place.", closed_object(q=STRING))
STRICT = Tool("find", "Finds a place.", closed_object(["q"], near=BOOLEAN, q=STRING, far=BOOLEAN), strict=True)
POINT = {"$ref": "#/$defs/Point"}
OPTIONAL = Tool(
    "draw",
    parameters=closed_object([], at=POINT, label=STRING) | {"$defs": {"Point": closed_object(up=BOOLEAN)}},
    strict=True,
    namespace="canvas",
)
ODD_KEYS = Tool("odd", parameters=closed_object(**{"two words": STRING}), strict=True)
SHELL = Tool("shell", "Runs a command.", raw=True)
QUOTE = Tool("quote", raw=True, grammar=ToolGrammar("regex", r'"[a-c]+"\\n\n[^"]{0,20}'))
ANSWER = OutputFormat(closed_object(city=STRING, big=BOOLEAN))


def ask(*tools, **options):
    return Conversation([User(["Hi"])], tools, **options)


def constrained_requests(**options):
    tools = (STRICT, OPTIONAL, ODD_KEYS, SHELL, QUOTE, Tool("free"))
    return {
        "auto": ask(*tools, **options),
        "required": ask(*tools, tool_choice=ToolChoice("required"), **options),
        "named": ask(*tools, tool_choice=ToolChoice("required", [OPTIONAL], parallel=False), **options),
        "none": ask(*tools, tool_choice=ToolChoice("none"), **options),
        "schema": ask(output_format=ANSWER, **options),
        "schema or call": ask(STRICT, output_format=ANSWER, **options),
        "object or call": ask(STRICT, output_format=OutputFormat(), **options),
    }


def assert_as_asked(conversation, parsed):
    tools = {tool.qualified_name: tool for tool in conversation.callable_tools}
    assert parsed.calls or conversation.tool_choice.mode != "required"
    assert len(parsed.calls) <= 1 or conversation.tool_choice.parallel
    for name, arguments in parsed.calls:
        tool = tools[name]
        if tool.grammar:
            assert re.fullmatch(tool.grammar.definition, arguments)
        elif not tool.raw:
            jsonschema.validate(json.loads(arguments), tool.parameters if tool.strict else {"type": "object"})
    if conversation.output_format and not parsed.calls:
        jsonschema.validate(json.loads(parsed.text), conversation.output_format.schema or {"type": "object"})


def tokens_of(model, markup):
    return list(encode_markup(markup, model.vocabulary))


def respell(model, tokens, rng):
    """The same text in other tokens: about half of the ordinary ones become single bytes."""
    pieces = model.vocabulary.pieces
    return [
        part
        for token in tokens
        for part in (map(_bytes(model).get, pieces[token]) if token in pieces and rng.random() < 0.5 else [token])
    ]


_BYTE_TOKENS = {}


def _bytes(model):
    vocabulary = model.vocabulary
    if vocabulary not in _BYTE_TOKENS:
        _BYTE_TOKENS[vocabulary] = {piece[0]: token for token, piece in vocabulary.pieces.items() if len(piece) == 1}
    return _BYTE_TOKENS[vocabulary]


def read(model, conversation, markup, cut_off=False):
    """Parses an output, and checks that other token boundaries give the same result."""
    tokens = tokens_of(model, markup) + ([] if cut_off else [max(model.stop_tokens)])
    parsed = parse(model.parser(conversation), tokens, cut_off)
    for seed in range(3):
        assert parse(model.parser(conversation), respell(model, tokens, random.Random(seed)), cut_off) == parsed
    return parsed


def assert_exact_prefix(model, conversation, outputs):
    """Runs a tool loop in which the client sends back other arguments than the model wrote."""
    for step, output in enumerate(outputs):
        prompt, parser = model.render(conversation), model.parser(conversation)
        generated = respell(model, tokens_of(model, output), random.Random(step))
        parsed = parse(parser, generated)
        calls = [Call(f"call_{step}_{index}", name, "{}") for index, (name, _) in enumerate(parsed.calls)]
        assert calls
        conversation.messages.append(Assistant([Thought(parsed.reasoning), *calls], parser.transcript()))
        conversation.messages += [ToolResult(call, [f"result {step}"]) for call in calls]
        seen, following = prompt + token_ids(generated), model.render(conversation)
        assert following[: len(seen)] == seen
        assert model.vocabulary.decode(following[len(seen) :]).count(f"result {step}") == len(calls)
        assert following[len(seen)] not in model.stop_tokens
