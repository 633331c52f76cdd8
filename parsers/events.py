"""What a parser makes of a model's tokens.

A call is `CallOpened`, any number of `Arguments`, then `CallClosed`, with no other event in between. Only a call
that the token limit cut off lacks its `CallClosed`. No text is empty, and none ends inside a character.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Reasoning:
    text: str


@dataclass(slots=True)
class Text:
    text: str


@dataclass(slots=True)
class CallOpened:
    name: str
    namespace: str | None = None
    raw: bool = False


@dataclass(slots=True)
class Arguments:
    text: str


@dataclass(slots=True)
class CallClosed:
    pass


@dataclass(slots=True)
class Source:
    kind: Literal["document", "tool_result", "page"]
    id: str
    """The document's id, or the id of the call that the result answers, or the page's URL."""
    title: str = ""


@dataclass(slots=True)
class Citation:
    """It follows the text that it covers. Offsets count code points over all of the choice's `Text`."""

    start: int
    end: int
    text: str
    sources: list[Source]


Event = Reasoning | Text | CallOpened | Arguments | CallClosed | Citation
