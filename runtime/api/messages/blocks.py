"""The content blocks of a request. Anthropic keeps adding types, so one that isn't known is read as an `OtherBlock`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from parsers.conversation import Effort, Json
from runtime.agent.history import ListedTool
from runtime.api.body import Shape
from runtime.api.messages.tools import ToolDefinition
from runtime.limits import MAX_TOOLS


class TextBlock(Shape):
    type: Literal["text"]
    text: str


class Base64Image(Shape):
    type: Literal["base64"]
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    data: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class UrlImage(Shape):
    type: Literal["url"]
    url: str


class ImageTransformations(Shape):
    oversized_image: Literal["downsize"] | None = Field(None, description="The engine scales images as it sees fit.")


class ImageBlock(Shape):
    type: Literal["image"]
    source: Annotated[Base64Image | UrlImage, Field(discriminator="type")]
    transformations: ImageTransformations | None = None


class CitationsSwitch(Shape):
    enabled: bool | None = None


class DocumentSource(Shape):
    type: str = Field(description="Only `text` and `content` can be read.")
    data: str = ""
    content: str | list[TextBlock | ImageBlock] = ""


class DocumentBlock(Shape):
    type: Literal["document"]
    source: DocumentSource
    title: str | None = None
    context: str | None = None
    citations: CitationsSwitch | None = None


class SearchResultBlock(Shape):
    type: Literal["search_result"]
    source: str
    title: str
    content: list[TextBlock]
    citations: CitationsSwitch | None = None


class ThinkingBlock(Shape):
    type: Literal["thinking"]
    thinking: str = ""
    signature: str | None = None


class ToolUseBlock(Shape):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json | None = None


class ToolResultBlock(Shape):
    type: Literal["tool_result"]
    tool_use_id: str
    content: "str | list[Block] | None" = None
    is_error: bool | None = None
    status: str | None = None


class ToolReferenceBlock(Shape):
    """In the result of a tool search, it loads a deferred tool."""

    type: Literal["tool_reference"]
    tool_name: str


class ChangedTool(Shape):
    name: str = ""
    definition: ToolDefinition | None = None


class ToolChangeBlock(Shape):
    type: Literal["tool_addition", "tool_removal"]
    tool: ChangedTool


class HostedUseBlock(Shape):
    type: Literal["server_tool_use", "mcp_tool_use"]
    id: str = ""
    name: str = ""
    server_name: str | None = None
    input: Json | None = None


class HostedResultBlock(Shape):
    type: Literal["web_search_tool_result", "code_execution_tool_result", "mcp_tool_result"]
    tool_use_id: str = ""
    content: str | Json | list[Json] | None = None
    text: str | None = Field(None, description="What the model read, where `content` has no place for that.")

    @property
    def seal(self) -> str:
        first = self.content[0] if self.content and isinstance(self.content, list) else {}
        return str(first.get("encrypted_content") or "")


class McpListingBlock(Shape):
    type: Literal["mcp_tool_listing"]
    mcp_server_name: str
    tools: Annotated[list[ListedTool], Field(max_length=MAX_TOOLS)]


class CompactionBlock(Shape):
    """Stands for all that came before it, unless its content is null."""

    type: Literal["compaction"]
    content: str | None = None
    encrypted_content: str | None = None
    tool_changes: list[ToolChangeBlock] | None = None


class OtherBlock(Shape):
    type: str


_CLASS_NAMES = {
    "text": "TextBlock",
    "image": "ImageBlock",
    "document": "DocumentBlock",
    "search_result": "SearchResultBlock",
    "thinking": "ThinkingBlock",
    "tool_use": "ToolUseBlock",
    "tool_result": "ToolResultBlock",
    "tool_reference": "ToolReferenceBlock",
    "tool_addition": "ToolChangeBlock",
    "tool_removal": "ToolChangeBlock",
    "server_tool_use": "HostedUseBlock",
    "mcp_tool_use": "HostedUseBlock",
    "web_search_tool_result": "HostedResultBlock",
    "code_execution_tool_result": "HostedResultBlock",
    "mcp_tool_result": "HostedResultBlock",
    "mcp_tool_listing": "McpListingBlock",
    "compaction": "CompactionBlock",
}


def _class_name(block: Any) -> str:
    kind = block.get("type") if isinstance(block, dict) else None
    return _CLASS_NAMES.get(kind, "OtherBlock") if isinstance(kind, str) else "OtherBlock"


Block = Annotated[
    Annotated[TextBlock, Tag("TextBlock")]
    | Annotated[ImageBlock, Tag("ImageBlock")]
    | Annotated[DocumentBlock, Tag("DocumentBlock")]
    | Annotated[SearchResultBlock, Tag("SearchResultBlock")]
    | Annotated[ThinkingBlock, Tag("ThinkingBlock")]
    | Annotated[ToolUseBlock, Tag("ToolUseBlock")]
    | Annotated[ToolResultBlock, Tag("ToolResultBlock")]
    | Annotated[ToolReferenceBlock, Tag("ToolReferenceBlock")]
    | Annotated[ToolChangeBlock, Tag("ToolChangeBlock")]
    | Annotated[HostedUseBlock, Tag("HostedUseBlock")]
    | Annotated[HostedResultBlock, Tag("HostedResultBlock")]
    | Annotated[McpListingBlock, Tag("McpListingBlock")]
    | Annotated[CompactionBlock, Tag("CompactionBlock")]
    | Annotated[OtherBlock, Tag("OtherBlock")],
    Discriminator(_class_name),
]


class TurnConfig(Shape):
    effort: Effort | None = None


class InputMessage(Shape):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block] | None = None
    clear_at: Literal["never", "next_user_message"] | None = None
    """On a system message: until when the model is shown it."""
    output_config: TurnConfig | None = None
    """On a system message. The last effort among the messages overrides the request's."""

    @model_validator(mode="after")
    def _needs_content(self) -> Self:
        if self.content is None and not (self.role == "system" and self.output_config):
            raise ValueError("a message needs content")
        return self


def as_blocks(content: str | list[Block] | None) -> list[Block]:
    """Clients switch between a string and one text block as their cache marks move, so both have to read alike."""
    if isinstance(content, str):
        return [TextBlock(type="text", text=content)]
    return content or []
