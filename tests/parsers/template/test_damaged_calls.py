"""Whichever tag a model leaves out, and wherever it stops, a call that a client would run has the right values."""

import json
import re

import jsonschema
import pytest

from parsers.conversation import Tool
from tests.support.constraints import STRING
from tests.support.families import CASE, with_speed_marks
from tests.support.family_checks import ask, markup_of_calls, markup_of_reply
from tests.support.parsing import parse, respell
from tests.support.text_formats import tokens_of

INTEGER = {"type": "integer"}
STORE = {
    "at": {"type": "object", "properties": {"x": INTEGER, "y": STRING}},
    "count": INTEGER,
    "lines": {"type": "array", "items": STRING},
    "modes": {"type": "array", "items": STRING},
    "path": STRING,
    "text": STRING,
}
# Nothing is required and anything more is allowed, so a client's own check would miss what is lost.
SCHEMAS = {"store": {"type": "object", "properties": STORE}, "sh": {"type": "object", "properties": {"cmd": STRING}}}
CALLS = {
    "store": {"at": {"x": 1, "y": "up"}, "count": 12, "lines": ["a", "b"], "modes": ["c"], "path": "p", "text": "d e"},
    "sh": {"cmd": "uptime"},
}
# One of each way to spell values, with what a model may leave out of it.
_TAG = r"\n?</parameter>|<[^<>\n]*>|(?<=<)/"
_PUNCTUATION = r"[\[\]{}(),:=]"
PARTS = {
    "qwen3": r"[\[\]{,:]",  # Without an inner `}`, the call's own closes the arguments, and they are the model's JSON.
    "qwen3.8": _TAG,
    "glm4.5": r"<[^<>]*>",
    "glm4.7": r"<[^<>]*>",
    "deepseek-v4": _TAG,
    "kimi-k2.5": _PUNCTUATION,
    "kimi-k3": r"<\|open\|>.*?<\|sep\|>|<\|close\|>.*?<\|sep\|>",
    "minimax-m2": _TAG,
    "minimax-m3": r"\]<\]minimax\[>\[<[^<>]*>",
    "gemma4": rf'<\|"\|>|{_PUNCTUATION}',
    "lfm2.5": _PUNCTUATION,
    "muse-glimmer": r"</?atem:[^<>]*>",
}


@pytest.fixture(params=with_speed_marks([CASE[label] for label in PARTS]))
def case(request):
    return request.param


def conversation_of(case):
    return ask(case, [Tool(name, parameters=schema) for name, schema in SCHEMAS.items()])


def runnable_calls(case, tokens):
    model = case.model
    tokens = [*tokens, max(model.stop_tokens)]
    parsed = parse(model.parser(conversation_of(case)), tokens)
    assert parse(model.parser(conversation_of(case)), respell(model.vocabulary, tokens)) == parsed
    for name, text in parsed.calls:
        try:
            arguments = json.loads(text)
        except json.JSONDecodeError:
            continue
        if name in SCHEMAS and jsonschema.Draft202012Validator(SCHEMAS[name]).is_valid(arguments):
            yield name, arguments


def whole_reply(case):
    return markup_of_reply(case.model, conversation_of(case), calls=CALLS.items())


def test_a_part_is_left_out(case):
    whole = whole_reply(case)
    parts = list(re.compile(PARTS[case.label]).finditer(whole, whole.index(markup_of_calls(case.model, CALLS.items()))))
    assert len(parts) > len(STORE)
    for part in parts:
        damaged = whole[: part.start()] + whole[part.end() :]
        for name, arguments in runnable_calls(case, tokens_of(case.model, damaged)):
            assert arguments == CALLS[name], damaged


def test_the_model_stops_early(case):
    """It does when a file that it writes quotes its stop token."""
    tokens = respell(case.model.vocabulary, tokens_of(case.model, whole_reply(case)))
    assert dict(runnable_calls(case, tokens)) == CALLS
    for length in range(0, len(tokens), 2):
        for name, arguments in runnable_calls(case, tokens[:length]):
            assert arguments == {key: CALLS[name][key] for key in arguments}, case.model.vocabulary.decode(
                tokens[:length]
            )
