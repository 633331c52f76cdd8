"""What a message's header means, however badly it was written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from parsers.conversation import Tool
from parsers.harmony.syntax import FUNCTIONS, Syntax, address

_CHANNEL = re.compile(r"\s*(analysis|commentary|final)")
_RECIPIENT = re.compile(r"to=\s*([^\s{]+)")
_LEADING_RECIPIENTS = re.compile(r"(?:\s*to=\s*[^\s{]*)*")
_LEADING_ROLES = re.compile(r"(?:\s*assistant)*")
_NAME = re.compile(r"[\w.:/-]*")
_CONTENT_TYPE = re.compile(r"\s*(?:json|code)?")
_WELL_FORMED = re.compile(
    r"<\|channel\|>(?:analysis|commentary|final(?: ?<\|constrain\|>json)?)"
    r"|(?:<\|channel\|>commentary to=(?P<after>[^\s<]+)| to=(?P<before>[^\s<]+)<\|channel\|>commentary)"
    r"(?: json| ?<\|constrain\|> ?json)?"
)


@dataclass(slots=True)
class Header:
    channel: str | None
    recipients: list[str]
    body: str = ""
    """In a header that never reached `<|message|>`, what was written after its fields."""


def read_header(tokens: Sequence[int], syntax: Syntax, reached_message: bool) -> Header:
    """The last known channel counts. Without `<|message|>`, a `to=` further on in the text is only text."""
    header = Header(None, [])
    for opener, text in _sections(tokens, syntax):
        if opener is None:
            text = text[_length(_LEADING_ROLES, text) :]
            if reached_message and (channel := _CHANNEL.fullmatch(text)):  # Only `<|channel|>` is missing.
                header.channel = channel[1]
        elif opener == syntax.channel and (channel := _CHANNEL.match(text)):
            header.channel, header.body, text = channel[1], "", text[channel.end() :]
        fields = len(text) if reached_message else _length(_LEADING_RECIPIENTS, text)
        header.recipients += _RECIPIENT.findall(text, 0, fields)
        if fields or opener == syntax.constrain:
            fields += _length(_CONTENT_TYPE, text[fields:])
        header.body += text[fields:]
    return header


def is_well_formed(tokens: Sequence[int], syntax: Syntax, tool: Tool | None) -> bool:
    found = _WELL_FORMED.fullmatch(syntax.vocabulary.decode(tokens))
    return found is not None and (found["after"] or found["before"]) == (address(tool) if tool else None)


class Recipients:
    """Resolves what the model wrote after `to=` against the request's tools."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {address(tool): tool for tool in tools}
        self._namespaces = {tool.namespace or FUNCTIONS for tool in tools} | ({FUNCTIONS} if tools else set())

    def declared(self, recipients: list[str]) -> Tool | None:
        for recipient in recipients:
            trimmed = _trim(recipient)
            for name in (recipient, trimmed, trimmed.removesuffix("json"), trimmed.removesuffix("commentary")):
                spellings = (name, f"{FUNCTIONS}.{name}", name.removeprefix(f"{FUNCTIONS}."))
                for spelling in spellings if name != "assistant" else ():
                    if spelling in self._tools:
                        return self._tools[spelling]
        return None

    def undeclared(self, recipients: list[str]) -> Tool | None:
        """A made-up name in a real namespace is still a call, so that the agent can answer it with an error."""
        for recipient in recipients:
            namespace, _, name = _trim(recipient).partition(".")
            if name and namespace in self._namespaces:
                return Tool(name, namespace=None if namespace == FUNCTIONS else namespace)
        return None


def _sections(tokens: Sequence[int], syntax: Syntax) -> list[tuple[int | None, str]]:
    sections: list[tuple[int | None, list[int]]] = [(None, [])]
    for token in tokens:
        if token in (syntax.channel, syntax.constrain):
            sections.append((token, []))
        else:
            sections[-1][1].append(token)
    return [(opener, syntax.vocabulary.decode(text)) for opener, text in sections]


def _length(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0


def _trim(recipient: str) -> str:
    return recipient[: _length(_NAME, recipient)].rstrip(".:/")
