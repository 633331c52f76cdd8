from collections.abc import Sequence

from parsers.events import Event, Text
from parsers.format import Parser
from parsers.tokens.vocabulary import Decoder, Vocabulary


class PlainParser(Parser):
    """For plain completions: everything is text, and control tokens are dropped."""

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
