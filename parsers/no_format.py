from typing import NoReturn

from parsers.conversation import Conversation
from parsers.errors import InvalidRequestError
from parsers.format import Format, FormatSettings, ModelFiles

_ADVICE = "so it serves only /v1/completions. For chat, start the server with --chat-template or --format"


class NoFormat(Format):
    """The format of a model that has none. It refuses every conversation."""

    name = "none"

    def __init__(self, files: ModelFiles, settings: FormatSettings) -> None:
        super().__init__(files, settings)
        self.warnings.append(f"{files.name} has no chat template, {_ADVICE}")

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        return not files.chat_template

    def with_options_read(self, conversation: Conversation) -> NoReturn:
        raise _no_chat()

    def render(self, conversation: Conversation) -> NoReturn:
        raise _no_chat()

    def answer_opening(self, conversation: Conversation, reasoning: str) -> NoReturn:
        raise _no_chat()

    def parser(self, conversation: Conversation) -> NoReturn:
        raise _no_chat()

    def grammar(self, conversation: Conversation) -> NoReturn:
        raise _no_chat()


def _no_chat() -> InvalidRequestError:
    return InvalidRequestError(f"this model has no chat template, {_ADVICE}", "model", "no_chat_template")
