"""Continues a reply that the caller has begun, in any format.

The prompt is the usual one, followed by the format's `answer_opening` and the caller's text. The parser is the usual
one too. It is first fed that opening and one plain word, which leaves it in the middle of an answer. It never sees the
caller's text, so it can't take that for the start of a call, or hold some of it back and report it later.
"""

from collections.abc import Sequence
from dataclasses import replace

from parsers.conversation import Conversation
from parsers.errors import InvalidRequestError
from parsers.events import Citation, Event
from parsers.format import Format, Parser
from parsers.tokens.vocabulary import TokenIds, token_ids

_PLAIN_WORD = "So"


def prefill_tokens(conversation: Conversation, model_format: Format, param: str) -> TokenIds:
    """What follows the rendered prompt. `param` is the request field that holds the messages."""
    prefill = conversation.prefill
    if prefill is None:
        return token_ids()
    if prefill.calls:
        raise InvalidRequestError(f"{param}: a message with tool calls can't be continued", param)
    is_governed = conversation.output_format or conversation.text_format or conversation.tool_choice.mode == "required"
    if is_governed and not conversation.is_aside:
        reason = "a message can't be continued under an output format or a required call, which govern the whole reply"
        raise InvalidRequestError(f"{param}: {reason}", param)
    opening = model_format.answer_opening(conversation, prefill.reasoning)
    return opening + model_format.vocabulary.encode(prefill.text)


def reply_parser(conversation: Conversation, model_format: Format) -> Parser:
    """The parser for what the model writes after the prompt and any prefill."""
    parser = model_format.parser(conversation)
    if conversation.prefill is None:
        return parser
    for token in model_format.answer_opening(conversation, "") + model_format.vocabulary.encode(_PLAIN_WORD):
        parser.feed(token)
    return _ContinuingParser(parser)


class _ContinuingParser(Parser):
    """Hides the plain word that the format's parser was fed."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self.repairs = parser.repairs

    def feed(self, token: int) -> Sequence[Event]:
        return self._pass_on(self._parser.feed(token))

    def finish(self, cut_off: bool) -> Sequence[Event]:
        return self._pass_on(self._parser.finish(cut_off))

    def transcript(self) -> None:
        """The generated ids are only the end of the reply, so a later prompt renders it anew."""

    def _pass_on(self, events: Sequence[Event]) -> Sequence[Event]:
        self.channel = self._parser.channel
        self.in_preamble = self._parser.in_preamble
        return [_moved_back(event) if isinstance(event, Citation) else event for event in events]


def _moved_back(citation: Citation) -> Citation:
    return replace(citation, start=citation.start - len(_PLAIN_WORD), end=citation.end - len(_PLAIN_WORD))
