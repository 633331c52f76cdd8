from collections.abc import Collection, Sequence

from parsers.events import Event
from parsers.format import Parser


class WithoutStopTokens(Parser):
    """Keeps a request's own stop tokens from its parser. Like a stop string, such a token is not part of the reply."""

    def __init__(self, parser: Parser, stop_tokens: Collection[int]) -> None:
        self._parser = parser
        self._stop_tokens = stop_tokens
        self.repairs = parser.repairs

    def feed(self, token: int) -> Sequence[Event]:
        if token in self._stop_tokens:
            self.channel = "framing"
            return ()
        events = self._parser.feed(token)
        self.channel = self._parser.channel
        self.in_preamble = self._parser.in_preamble
        return events

    def finish(self, cut_off: bool) -> Sequence[Event]:
        return self._parser.finish(cut_off)

    def transcript(self) -> Sequence[int] | None:
        return self._parser.transcript()
