"""What a message's header means, however badly it was written.

A header is all that stands between `<|start|>` and `<|message|>`. Its two control tokens split it into sections:

    assistant  <|channel|> commentary to=functions.find  <|constrain|> json

The channel is the first word after `<|channel|>`, and a recipient may be in any section. When the model never writes
`<|message|>`, the header runs on into the message's text, and whatever follows a section's fields is that text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from parsers.conversation import BUILT_IN, Tool
from parsers.harmony.syntax import FUNCTIONS, Syntax, address

_CHANNEL = re.compile(r"\s*(analysis|commentary|final)", re.IGNORECASE | re.ASCII)
_RECIPIENT = re.compile(r"to=\s*([^\s{]+)")
_LEADING_RECIPIENTS = re.compile(r"(?:\s*to=\s*[^\s{]*)*")
_LEADING_ROLES = re.compile(r"(?:\s*assistant)*")
_NAME = re.compile(r"[\w.:/-]*")
_WORD = re.compile(r"(to=\s*)?([\w.:/-]+)")
_CONTENT_TYPES = ("json", "code")
_CONTENT_TYPE = re.compile(r"\s*(?:json|code)?")
_WELL_FORMED = re.compile(
    r"<\|channel\|>(?:analysis|commentary|final(?: ?<\|constrain\|>json)?)"
    r"|(?:<\|channel\|>commentary to=(?P<after>[^\s<]+)| to=(?P<before>[^\s<]+)<\|channel\|>commentary)"
    r"(?: json| ?<\|constrain\|> ?json)?"
)
_BUILT_IN_CALL = re.compile(
    r"(?:<\|channel\|>(?:analysis|commentary) to=(?P<after>[^\s<]+)"
    r"| to=(?P<before>[^\s<]+)<\|channel\|>(?:analysis|commentary))"
    r"(?:(?: | ?<\|constrain\|> ?)(?:code|json))?"
)
_READERS = ("user", "all")
_NOT_TOOLS = (*_READERS, "assistant", "self", "system", "developer")
_BUILT_IN_NAMESPACES = ("python", "browser")


@dataclass(slots=True)
class Header:
    channel: str | None = None
    recipients: list[str] = field(default_factory=list)
    fields: str = ""
    """All that it has besides its role and channel."""
    body: str = ""
    """In a header that never reached `<|message|>`, what was written after its fields."""

    @property
    def is_for_the_user(self) -> bool:
        if self.channel == "commentary":
            return all(recipient in _READERS for recipient in self.recipients)
        return self.channel == "final"


def read_header(tokens: Sequence[int], syntax: Syntax, reached_message: bool) -> Header:
    """The last known channel counts. Without `<|message|>`, a `to=` further on in the text is only text."""
    header = Header()
    for opener, text in _sections(tokens, syntax):
        if opener is None:
            text = text[_match_length(_LEADING_ROLES, text) :]
            channel = _CHANNEL.fullmatch(text)
            if channel and reached_message:  # The model left out only `<|channel|>`.
                header.channel = channel[1].lower()
        elif opener == syntax.channel and (channel := _CHANNEL.match(text)):
            header.channel = channel[1].lower()
            header.body = ""
            text = text[channel.end() :]
        fields_end = len(text) if reached_message else _match_length(_LEADING_RECIPIENTS, text)
        header.recipients += _RECIPIENT.findall(text, 0, fields_end)
        header.fields += f" {text[:fields_end]}"
        if fields_end or opener == syntax.constrain:
            fields_end += _match_length(_CONTENT_TYPE, text[fields_end:])
        header.body += text[fields_end:]
    return header


def is_well_formed(tokens: Sequence[int], syntax: Syntax, tool: Tool | None) -> bool:
    pattern = _BUILT_IN_CALL if tool and tool.namespace == BUILT_IN else _WELL_FORMED
    found = pattern.fullmatch(syntax.vocabulary.decode(tokens))
    if found is None:
        return False
    recipient = found["after"] or found["before"]
    return recipient == (address(tool) if tool else None)


class Recipients:
    """Resolves what the model wrote after `to=` against the request's tools."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {address(tool): tool for tool in tools}
        self._namespaces = {FUNCTIONS} | {tool.namespace for tool in tools if tool.namespace}

    def declared(self, header: Header) -> Tool | None:
        return next(filter(None, map(self._named, header.recipients)), None)

    def names_another(self, header: Header, tool: Tool) -> bool:
        """Whether the header also names some other tool, declared or not."""
        for mark, word in _WORD.findall(header.fields):
            named = self._named(word)
            if named is not tool and word not in (*_NOT_TOOLS, *_CONTENT_TYPES, tool.namespace) and (named or mark):
                return True
        return False

    def undeclared(self, header: Header) -> Tool | None:
        """A call to a made-up tool is reported too. The agent can answer it with an error, and the model try again."""
        if not self._tools:
            return None
        recipients = [_without_punctuation(recipient) for recipient in header.recipients]
        for recipient in recipients:
            namespace, _, name = recipient.partition(".")
            if name and namespace in self._namespaces:
                return Tool(name, namespace=None if namespace == FUNCTIONS else namespace)
            if name and namespace == "browser" and "browser.search" in self._tools:
                return Tool(recipient, namespace=BUILT_IN)
        for recipient in recipients:
            if _is_meant_as_call(recipient, header.channel):
                return Tool(recipient)
        return None

    def _named(self, recipient: str) -> Tool | None:
        return next(filter(None, map(self._tools.get, _possible_addresses(recipient))), None)


def _possible_addresses(recipient: str) -> list[str]:
    """The likeliest first. The model may leave out `functions.`, add it, or run the next word into the name."""
    trimmed = _without_punctuation(recipient)
    addresses = []
    for name in recipient, trimmed, trimmed.removesuffix("json"), trimmed.removesuffix("commentary"):
        if name != "assistant":
            addresses += [name, f"{FUNCTIONS}.{name}", name.removeprefix(f"{FUNCTIONS}.")]
    return addresses


def _is_meant_as_call(recipient: str, channel: str | None) -> bool:
    """For a recipient outside the request's namespaces."""
    if not recipient or recipient in _NOT_TOOLS or channel == "final":
        return False
    if channel == "commentary":
        return True
    # The model uses its built-in tools as a part of its reasoning, which is not for the client to run.
    namespace, _, name = recipient.partition(".")
    return bool(name) and namespace not in _BUILT_IN_NAMESPACES


def _sections(tokens: Sequence[int], syntax: Syntax) -> list[tuple[int | None, str]]:
    """Each section's opening token, which the first one lacks, and its text."""
    sections: list[tuple[int | None, list[int]]] = [(None, [])]
    for token in tokens:
        if token in (syntax.channel, syntax.constrain):
            sections.append((token, []))
        else:
            sections[-1][1].append(token)
    return [(opener, syntax.vocabulary.decode(text)) for opener, text in sections]


def _match_length(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0


def _without_punctuation(recipient: str) -> str:
    return recipient[: _match_length(_NAME, recipient)].rstrip(".:/")
