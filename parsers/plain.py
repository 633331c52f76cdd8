"""Plain completions, which have no chat format."""

from collections.abc import Collection, Sequence

from parsers.conversation import OutputFormat, TextFormat
from parsers.events import Event, Text
from parsers.format import Parser
from parsers.grammar.blocks import Block, Token, either, optional, sequence
from parsers.grammar.contents import answer_schema, answer_text
from parsers.tokens.vocabulary import Decoder, Vocabulary


class PlainParser(Parser):
    """Everything is text, and control tokens are dropped."""

    channel = "text"

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._decoder = Decoder(vocabulary)

    def feed(self, token: int) -> Sequence[Event]:
        text = self._decoder.feed(token)
        return (Text(text),) if text else ()

    def finish(self, cut_off: bool) -> Sequence[Event]:
        text = self._decoder.flush()
        return (Text(text),) if text else ()

    def transcript(self) -> None:
        return None


def plain_grammar(shape: OutputFormat | TextFormat, stop_tokens: Collection[int]) -> Block:
    text = answer_text(shape) if isinstance(shape, TextFormat) else answer_schema(shape).block()
    stop = optional(either(*map(Token, sorted(stop_tokens)))) if stop_tokens else None
    return sequence(text, stop)
