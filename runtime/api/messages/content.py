"""The blocks that a client gives the model, as text and images."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from parsers.conversation import Image
from parsers.errors import InvalidRequestError
from runtime.api.messages.blocks import (
    Block,
    DocumentBlock,
    ImageBlock,
    SearchResultBlock,
    TextBlock,
    ThinkingBlock,
    ToolChangeBlock,
    ToolReferenceBlock,
    ToolResultBlock,
    ToolUseBlock,
    as_blocks,
)
from runtime.api.messages.tools import ToolCatalog
from runtime.api.unsupported import unsupported


@dataclass(slots=True)
class ContentReader:
    catalog: ToolCatalog
    is_question: bool
    """Whether the user has just written this. What can't be read is then refused, and otherwise noted in the prompt.

    An agent sends its whole history each time, so refusing a block there would refuse every later request too.
    """

    def parts(self, block: Block, place: str) -> Iterator[str | Image]:
        match block:
            case TextBlock():
                yield block.text
            case ImageBlock():
                yield Image(block.source.url)
            case DocumentBlock():
                yield from self._document(block, place)
            case SearchResultBlock():
                _refuse_citations(block, place)
                fields = {"Title": block.title, "Source": block.source}
                yield from _framed("search_result", fields, (text.text for text in block.content))
            case ToolReferenceBlock():
                yield self.catalog.load(block.tool_name)
            case ToolChangeBlock():
                yield self._tool_change(block, place)
            case ThinkingBlock() | ToolUseBlock() | ToolResultBlock():
                raise misplaced(block, place)
            case _:
                yield self._unreadable(f"a block of type {block.type[:100]!r}", place)

    def result_parts(self, result: ToolResultBlock, place: str) -> Iterator[str | Image]:
        if result.is_error or result.status == "failed":
            yield "The call failed."
        for index, block in enumerate(as_blocks(result.content)):
            yield from self.parts(block, f"{place}.content[{index}]")

    def _document(self, document: DocumentBlock, place: str) -> Iterator[str | Image]:
        _refuse_citations(document, place)
        source = document.source
        body: list[str | Image]
        if source.type == "text":
            body = [source.data]
        elif source.type != "content":
            body = [self._unreadable("a PDF or an uploaded file", f"{place}.source")]
        elif isinstance(source.content, str):
            body = [source.content]
        else:
            body = [part for block in source.content for part in self.parts(block, place)]
        return _framed("document", {"Title": document.title, "Context": document.context}, body)

    def _tool_change(self, change: ToolChangeBlock, place: str) -> str:
        if change.type == "tool_removal":
            return self.catalog.withdrawal(change.tool.name)
        if change.tool.definition:
            return self.catalog.define(change.tool.definition, f"{place}.tool.definition")
        return self.catalog.load(change.tool.name)

    def _unreadable(self, what: str, place: str) -> str:
        if self.is_question:
            raise unsupported(place, what)
        return f"[Left out here, because this model can't read it: {what}.]"


def misplaced(block: Block, place: str) -> InvalidRequestError:
    return InvalidRequestError(f"{place}: a block of type {block.type} can't stand in this place", place)


def _refuse_citations(block: DocumentBlock | SearchResultBlock, place: str) -> None:
    if block.citations and block.citations.enabled:
        raise unsupported(f"{place}.citations")


def _framed(tag: str, fields: Mapping[str, str | None], body: Iterable[str | Image]) -> Iterator[str | Image]:
    yield f"<{tag}>"
    yield from (f"{name}: {value}" for name, value in fields.items() if value)
    yield from body
    yield f"</{tag}>"
