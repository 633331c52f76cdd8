"""Runs a parser over tokens and folds its events, checking the rules in `parsers.events` on the way."""

import functools
from dataclasses import dataclass, field

from parsers.events import Arguments, CallClosed, CallOpened, Citation, Reasoning, Text
from runtime.model_files import read_model_files

model_files = functools.cache(lambda folder: read_model_files(str(folder)))


@dataclass
class Parsed:
    reasoning: str = ""
    text: str = ""
    calls: list = field(default_factory=list)
    """Each is (qualified name, arguments)."""
    citations: list = field(default_factory=list)
    events: list = field(default_factory=list, compare=False, repr=False)


def parse(parser, tokens, cut_off=False):
    parsed, call_is_open = Parsed(), False
    parsed.events = [event for token in tokens for event in parser.feed(token)]
    parsed.events += parser.finish(cut_off)
    for event in parsed.events:
        assert call_is_open == isinstance(event, Arguments | CallClosed), parsed.events
        assert getattr(event, "text", None) != "", parsed.events
        match event:
            case Reasoning(text):
                parsed.reasoning += text
            case Text(text):
                parsed.text += text
            case CallOpened(name, namespace):
                parsed.calls.append((f"{namespace}.{name}" if namespace else name, ""))
            case Arguments(text):
                parsed.calls[-1] = (parsed.calls[-1][0], parsed.calls[-1][1] + text)
            case Citation():
                parsed.citations.append(event)
        call_is_open = isinstance(event, CallOpened | Arguments)
    assert cut_off or not call_is_open
    return parsed


def respell(vocabulary, tokens, rng=None):
    """The same text in other tokens: the ordinary ones become single bytes, or with `rng` about half of them do."""
    single, respelled = _single_bytes(vocabulary), []
    for token in tokens:
        piece = vocabulary.pieces.get(token)
        is_split = piece and single.keys() >= set(piece) and (rng is None or rng.random() < 0.5)
        respelled += map(single.get, piece) if is_split else [token]
    return respelled


@functools.lru_cache(maxsize=1)
def _single_bytes(vocabulary):
    return {piece[0]: token for token, piece in vocabulary.pieces.items() if len(piece) == 1}
