"""Tools, requests and checks that the tests of the `template` and `llama3` formats share."""

import random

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
from parsers.tokens.markup import encode_markup
from parsers.tokens.vocabulary import token_ids
from tests.support.constraints import STRING, closed_object
from tests.support.parsing import parse, respell

BOOLEAN = {"type": "boolean"}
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


def tokens_of(model, markup):
    return list(encode_markup(markup, model.vocabulary))


def read(model, conversation, markup, cut_off=False):
    """Parses an output, and checks that other token boundaries give the same result."""
    tokens = tokens_of(model, markup) + ([] if cut_off else [max(model.stop_tokens)])
    parsed = parse(model.parser(conversation), tokens, cut_off)
    for seed in range(3):
        assert (
            parse(model.parser(conversation), respell(model.vocabulary, tokens, random.Random(seed)), cut_off) == parsed
        )
    return parsed


def assert_exact_prefix(model, conversation, outputs):
    """Runs a tool loop in which the client sends back other arguments than the model wrote."""
    for turn, output in enumerate(outputs):
        prompt, parser = model.render(conversation), model.parser(conversation)
        generated = respell(model.vocabulary, tokens_of(model, output), random.Random(turn))
        parsed = parse(parser, generated)
        calls = [Call(f"call_{turn}_{index}", name, "{}") for index, (name, _) in enumerate(parsed.calls)]
        assert calls
        conversation.messages.append(Assistant([Thought(parsed.reasoning), *calls], parser.transcript()))
        conversation.messages += [ToolResult(call, [f"result {turn}"]) for call in calls]
        seen, following = prompt + token_ids(generated), model.render(conversation)
        assert following[: len(seen)] == seen
        assert model.vocabulary.decode(following[len(seen) :]).count(f"result {turn}") == len(calls)
        assert following[len(seen)] not in model.stop_tokens
