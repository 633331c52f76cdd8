"""Every combination of tools, choice, budget and format of the answer, with the replies that each permits."""

import dataclasses
import itertools
import json
from dataclasses import dataclass

from parsers.conversation import Conversation, OutputFormat, TextFormat, Tool, ToolChoice, ToolGrammar, User
from tests.support.constraints import STRING, closed_object
from tests.support.parsing import parse

FIND = Tool("find", "Finds.", closed_object(["city"], city=STRING, days={"type": "integer"}))
FIND_ALL = Tool("find_all", "Finds all.", closed_object())
ROME, BERN, ALL = ("find", {"city": "Rome", "days": 0}), ("find", {"city": "<b>Bérn</b>\n"}), ("find_all", {})
THOUGHT = "1 < 2, né?"
ANSWERS = [
    "It is 3.",
    "[1, 2]",
    '{"name": "Bob", "parameters": 1}',
    "<p>Hi</p>",
    "世界\n\n- `a`",
    'Use "find" or find(x), with "arguments"',
]
FORMATS = {
    "text": ({}, ANSWERS),
    "object": ({"output_format": OutputFormat()}, ['{"name": "é"}', '{\n  "a": [0]\n}']),
    "schema": ({"output_format": OutputFormat({"type": "array", "items": {"type": "integer"}})}, ["[1, 20]"]),
    "regex": ({"text_format": TextFormat(ToolGrammar("regex", "[^.]{3}"), "regex")}, ["[é]", "a b"]),
}


@dataclass(frozen=True)
class Reply:
    reasoning: str = ""
    text: str = ""
    calls: tuple = ()


def requests(**fields):
    """Pairs of a conversation and the replies that it permits, without their reasoning."""
    for budget, (answer_format, answers) in itertools.product([None, 0, 500], FORMATS.values()):
        for tools, choice in _tools_and_choices():
            conversation = Conversation(
                [User(["Hi"])], tools, choice, reasoning_budget=budget, **answer_format, **fields
            )
            if conversation.is_constrained and (budget != 0 or choice == ToolChoice()):
                yield conversation, _replies(conversation, answers, may_lead_up=not answer_format)


def _tools_and_choices():
    yield [], ToolChoice()
    for strict in False, True:
        tools = [dataclasses.replace(tool, strict=strict) for tool in (FIND, FIND_ALL)]
        for choice in (
            *map(ToolChoice, ["auto", "none", "required"]),
            ToolChoice("required", tools[:1], parallel=False),
            ToolChoice("auto", tools[1:]),
            ToolChoice("auto", parallel=False),
        ):
            yield tools, choice


def _replies(conversation, answers, may_lead_up):
    choice, names = conversation.tool_choice, {tool.name for tool in conversation.callable_tools}
    calls = tuple(call for call in (BERN, ALL, ROME) if call[0] in names)
    replies = [Reply(calls=calls if choice.parallel else calls[:1])] if calls else []
    if choice.mode != "required":
        replies += [Reply(text=answer) for answer in answers]
        if calls and may_lead_up:
            replies.append(Reply(text="Let me see.", calls=calls[-1:]))
    return replies


def assert_permitted(model, walker, conversation, replies_and_tokens):
    """A sampler can write each reply, with a mask for each token up to the stop token, and it is read back."""
    grammar = model.grammar(conversation)
    if grammar is None:
        return
    matcher = walker.matcher(grammar)
    for reply, tokens in replies_and_tokens:
        obstacle = walker.obstacle(matcher.deep_copy(), tokens)
        assert obstacle is None, f"{obstacle}\n{conversation}"
        parsed = parse(model.parser(conversation), tokens)
        calls = tuple((name, json.loads(arguments)) for name, arguments in parsed.calls)
        assert Reply(parsed.reasoning.strip(), parsed.text.strip(), calls) == reply, model.vocabulary.decode(tokens)
