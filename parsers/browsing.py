"""The pages that gpt-oss's browser shows, and the marks with which a model cites them. Any format may be given it.

A page opens with `[cursor] title (url)`, and the model cites it as `【cursor†L9-L11】`. `CitingParser` puts a
Markdown link in the place of such a mark, and reports a citation for it. It holds back text from a `【` until it is
clear whether that opens a mark. A mark for an unknown page stays as it was written.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from parsers.events import Citation, Event, Source, Text
from parsers.format import Parser

_HEADING = re.compile(r"\[([0-9]{1,9})\] (.*) \((https?://[^/\s].*)\)")
_LONGEST_HEADING = 4096
_FIND_SUFFIX = "/find?pattern="
_MARK = re.compile(r"【([0-9]{1,9})†[^【】]*】")
_LONGEST_MARK = 64
_LINK = re.compile(r"【[0-9]{1,9}†([^【】†]*)†([^【】†]*)】")
_LINE_START = re.compile(r"\s*\nL[0-9]+: ")


@dataclass(frozen=True, slots=True)
class Page:
    cursor: int
    title: str
    url: str


def page_of(shown: str) -> Page | None:
    """None for what has no URL, such as an error or a list of search results."""
    heading = _HEADING.fullmatch(shown[:_LONGEST_HEADING].partition("\n")[0])
    if heading is None:
        return None
    unquoted_url = heading[3].partition(_FIND_SUFFIX)[0]  # The reference browser shows a URL with its escapes undone.
    return Page(int(heading[1]), heading[2], quote(unquoted_url, safe=":/?#[]@!$&'()*+,;=%"))


def links_of(shown: str) -> list[tuple[str, str]]:
    """The title and the site's URL of each link to another site. The browser doesn't show the rest of a link's URL."""
    links = []
    for title, host in _LINK.findall(shown):  # A link may be wrapped over two lines.
        links.append((_LINE_START.sub(" ", title), f"https://{quote(_LINE_START.sub('', host), safe=':')}"))
    return links


def pages_by_cursor(shown: Iterable[Page]) -> dict[int, Page]:
    """The matches that were found in a page stand for that page. A browser that restarts uses its cursors again."""
    pages = {}
    titles: dict[str, str] = {}
    for page in shown:
        pages[page.cursor] = Page(page.cursor, titles.setdefault(page.url, page.title), page.url)
    return pages


class CitingParser(Parser):
    def __init__(self, inner: Parser, pages: Mapping[int, Page], writes_links: bool) -> None:
        """Without `writes_links` the marks stay, as they have to in an answer that a grammar has shaped."""
        self.repairs = inner.repairs
        self._inner = inner
        self._pages = pages
        self._writes_links = writes_links
        self._held = ""
        self._text_length = 0

    def feed(self, token: int) -> Sequence[Event]:
        return self._with_citations(self._inner.feed(token))

    def finish(self, cut_off: bool) -> Sequence[Event]:
        return self._with_citations(self._inner.finish(cut_off)) + self._release_held()

    def transcript(self) -> Sequence[int] | None:
        return self._inner.transcript()

    def _with_citations(self, events: Sequence[Event]) -> list[Event]:
        self.channel = self._inner.channel
        self.in_preamble = self._inner.in_preamble
        passed: list[Event] = []
        for event in events:
            if isinstance(event, Text):
                passed += self._read(event.text)
            else:
                passed += [*self._release_held(), event]
        return passed

    def _read(self, text: str) -> list[Event]:
        if not self._held and "【" not in text:
            return self._write(text)
        events: list[Event] = []
        for character in text:
            if character == "【":
                events += self._release_held()
            self._held += character
            if character == "】":
                events += self._close_mark()
            elif len(self._held) >= _LONGEST_MARK and self._held[0] == "【":
                events += self._release_held()
        if not self._held.startswith("【"):
            events += self._release_held()
        return events

    def _close_mark(self) -> list[Event]:
        mark = _MARK.fullmatch(self._held)
        page = self._pages.get(int(mark[1])) if mark else None
        if page is None:
            return self._release_held()
        if self._writes_links:
            self._held = _link(page.url)
        citation = Citation(
            self._text_length, self._text_length + len(self._held), self._held, [Source("page", page.url, page.title)]
        )
        return [*self._release_held(), citation]

    def _release_held(self) -> list[Event]:
        held = self._held
        self._held = ""
        return self._write(held) if held else []

    def _write(self, text: str) -> list[Event]:
        self._text_length += len(text)
        return [Text(text)]


def _link(url: str) -> str:
    """Quoted, so that no URL can break out of the link."""
    quoted = quote(url, safe=":/?#@!$&*+,;=%")
    host = quoted.split("/")[2]
    return f"([{host}]({quoted}))"
