"""Tells a tag that prose only talks about from one that the model means, by what stands around it."""

import re

from parsers.reading.cursor import Cursor, Reading

MENTION_END = r"""[`'".,;:)*?!’”、。，：；）？！]| [A-Za-z(À-힣]"""
"""What follows a tag in a sentence, and never follows it in a call. Grammars use this regex too."""
_MENTION_END = re.compile(MENTION_END)
_OPENING_QUOTE = re.compile(r"""(?:\A|[\s(\[=*])([`'"])\Z""")
_CODE_DELIMITER = re.compile(
    r"""
    ^[ \t>]{0,16}(?P<fence>`{3,})
    | (?<![A-Za-z0-9`])(?P<opening>``(?!`)|`+(?![ `]))
    | (?P<other>`+)
    | \n(?=[ \t]*\n)
    """,
    re.MULTILINE | re.VERBOSE,
)
"""A run of backticks, named by what it could start, or else the end of a paragraph."""


def ends_mention(cursor: Cursor, start: int = 0) -> Reading[bool]:
    """Whether the unread text, from `start` on, goes on like a sentence that has just named a tag."""
    while cursor.unread[start : start + 2] in ("", " "):
        yield
    return bool(_MENTION_END.match(cursor.unread, start))


def opening_quote(text: str) -> str:
    """The quote or backtick that the text ends with, if that opens a quotation."""
    found = _OPENING_QUOTE.search(text[-2:])
    return found[1] if found else ""


def leads_to_mention(text: str) -> bool:
    """Whether a tag after this text stands in a sentence."""
    return text.endswith(" ") or bool(opening_quote(text))


class Shown:
    """The reasoning or text so far. Adding to it is an append, and it is looked at only where a tag comes."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._scanned = 0
        self._backticks = ""
        self._is_fenced = False

    def clear(self) -> None:
        self.pieces.clear()
        self._scanned = 0
        self._backticks = ""
        self._is_fenced = False

    def add(self, text: str) -> None:
        if text:
            self.pieces.append(text)

    @property
    def last_character(self) -> str:
        return self.pieces[-1][-1] if self.pieces else ""

    def opening_quote(self) -> str:
        return opening_quote("".join(self.pieces[-2:]))

    def open_code(self) -> str:
        """The backticks that would close the Markdown code in which it ends, if it does."""
        for fence, opening, other in _CODE_DELIMITER.findall("".join(self.pieces[self._scanned :])):
            run = fence or opening or other
            if not self._backticks:
                self._backticks, self._is_fenced = fence or opening, bool(fence)
            elif len(run) >= len(self._backticks) or not (run or self._is_fenced):
                self._backticks = ""
        self._scanned = len(self.pieces)
        return self._backticks
