"""Takes `<co>span</co: 0:[1,2]>` out of reasoning and text, and reports the citations of the text.

Melody reads each citation's sources. The text around the tags goes past it, because its filter takes a control token's
spelling for the token, drops trailing whitespace and a `</` inside a span, and rescans an open span on every token.

The filter sits after the parser. Text passes at once, a span's too, and only what may be the start of a tag is held
back. A span is also kept aside until its closing tag comes, to be reported as a `Citation`.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from cohere_melody import PyFilter

from parsers.cohere.numbering import Numbering
from parsers.events import Citation, Event, Reasoning, Source, Text

_OPEN = "<co>"
_SOURCES = r"[^<>\n]{0,1024}"
_TAG = re.compile(rf"(<co>|</co(?::{_SOURCES})?>)")
_UNFINISHED_TAG = re.compile(rf"<(?:/?(?:co?)?|/co:{_SOURCES})\Z")


class CitationFilter:
    def __init__(self, numbering: Numbering, kinds: Sequence[type[Event]], repair: Callable[[str], None]) -> None:
        """Tags are markup in events of the given `kinds`, and ordinary text in others."""
        self._numbering = numbering
        self._kinds = kinds
        self._repair = repair
        self._kind: type[Text | Reasoning] = Reasoning
        """That of the last event in which tags were read."""
        self._text_length = 0
        self._held = ""
        self._span: list[str] | None = None
        """The text since `<co>`. None outside a span."""

    def apply(self, events: Sequence[Event]) -> Sequence[Event]:
        # Most tokens give one event with no tag in it or open before it, which passes unchanged.
        if len(events) == 1 and not self._held and self._span is None:
            event = events[0]
            if type(event) not in self._kinds:
                return events
            if type(event) is self._kind and "<" not in event.text:
                self._count(event.text)
                return events
        return [result for event in events for result in self._filter(event)]

    def flush(self) -> list[Event]:
        held = self._held
        self._held = ""
        self._abandon_span()
        return [self._emit(held)] if held else []

    def _filter(self, event: Event) -> Iterator[Event]:
        if type(event) is not self._kind:
            yield from self.flush()
        if isinstance(event, Text | Reasoning) and type(event) in self._kinds:
            self._kind = type(event)
            yield from self._read_tags(self._held + event.text)
        else:
            yield event

    def _read_tags(self, text: str) -> Iterator[Event]:
        unfinished = _UNFINISHED_TAG.search(text)
        cut = unfinished.start() if unfinished else len(text)
        self._held = text[cut:]
        for position, piece in enumerate(_TAG.split(text[:cut])):
            if position % 2 == 0:  # `split` gives text and tags by turns.
                if piece:
                    yield self._emit(piece)
            elif piece == _OPEN:
                self._abandon_span()
                self._span = []
            else:
                yield from self._cite(piece)

    def _emit(self, text: str) -> Event:
        self._count(text)
        if self._span is not None:
            self._span.append(text)
        return self._kind(text)

    def _count(self, text: str) -> None:
        if self._kind is Text:
            self._text_length += len(text)

    def _cite(self, closing_tag: str) -> Iterator[Citation]:
        span = "".join(self._span or ())
        self._span = None
        sources = self._sources(closing_tag)
        if not span or not sources:
            self._repair("malformed_citation")
        elif self._kind is Text:
            yield Citation(self._text_length - len(span), self._text_length, span, sources)

    def _sources(self, closing_tag: str) -> list[Source]:
        # Command 4 writes citations as Command 3 does.
        citations = PyFilter.cmd3().write_decoded(f"{_OPEN}span{closing_tag}").citations
        distinct: dict[tuple[str, str], Source] = {}
        for citation in citations:
            for cited in citation.sources:
                for source in self._numbering.sources(cited.tool_call_index, cited.tool_result_indices):
                    distinct[source.kind, source.id] = source
        return list(distinct.values())

    def _abandon_span(self) -> None:
        if self._span is not None:
            self._repair("malformed_citation")
            self._span = None
