"""What turns messages into a prompt's text: a chat template, or code for a checkpoint that ships none."""

from collections.abc import Mapping
from typing import Any, Protocol

from parsers.conversation import Json
from parsers.errors import InvalidRequestError


class Prompter(Protocol):
    def render(self, messages: list[Json], tools: list[Json] | None, variables: Mapping[str, Any]) -> str:
        """Messages and tools are in the shape that transformers gives a template. May raise `InvalidRequestError`."""


def attempt(
    prompter: Prompter, messages: list[Json], tools: list[Json] | None = None, variables: Json | None = None
) -> str:
    """The prompt, or an empty string if the prompter refuses."""
    try:
        return prompter.render(messages, tools, variables or {})
    except InvalidRequestError:
        return ""
