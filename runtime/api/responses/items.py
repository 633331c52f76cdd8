"""Input items, read leniently and written out again in the full shape that is stored and listed."""

from typing import Annotated, Any, Literal

import orjson
from pydantic import ConfigDict, Discriminator, Field, Tag

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.fields import IN_ANY_CASE, ImageUrl, left_out_note
from runtime.api.responses.tool_items import UNCHECKED_TYPES
from runtime.api.responses.tools import DeclaredTool, HostedTool, echo_tool
from runtime.api.unsupported import unsupported
from runtime.limits import MAX_TOOLS

_TEXT_TYPES = ("input_text", "output_text", "text", "reasoning_text", "summary_text", "refusal")
_IMAGE_TYPES = ("input_image", "image_url")


class ContentPart(Shape):
    type: str = "text"
    """A kind of text, `input_image`, or the assistant's `thinking`. In a tool's output, any other is noted."""
    text: str | None = None
    refusal: str | None = None
    thinking: str | None = None
    image_url: str | ImageUrl | None = None
    detail: str | None = None
    annotations: list[Json] | None = None

    def or_note(self) -> "ContentPart":
        """This part, or a note in its place if no model could be shown it."""
        is_image = self.type in _IMAGE_TYPES and self.image_url
        if is_image or self.type in _TEXT_TYPES:
            return self
        return ContentPart(text=left_out_note(self.type[:64]))

    def normalised(self, text_type: str, param: str, index: int) -> Json:
        if self.type in _IMAGE_TYPES:
            if not self.image_url:
                raise unsupported(param, "an image without image_url")
            url = self.image_url if isinstance(self.image_url, str) else self.image_url.url
            return {"type": "input_image", "image_url": url, "detail": self.detail or "auto"}
        if self.type in ("thinking", "reasoning") and text_type in ("output_text", "reasoning_text"):
            return _text_part("reasoning_text", self.thinking or self.text or "")
        if self.type not in _TEXT_TYPES:
            raise unsupported(f"{param}[{index}].type", f"a part of type {self.type[:64]!r} here")
        text = self.refusal if self.type == "refusal" else self.text
        if text is None:
            raise InvalidRequestError(f"{param}: a part of type {self.type} has no text", param)
        return _text_part(text_type, text, self.annotations)


class MessageItem(Shape):
    type: Literal["message"] | None = None
    id: str | None = None
    role: Annotated[Literal["system", "developer", "user", "assistant"], IN_ANY_CASE]
    content: str | list[ContentPart] | None = None
    phase: Any = None
    """`final_answer` marks where a generation ended. Send an assistant's message back with the one that it had."""

    def normalised(self, param: str) -> Json:
        if self.content is None and self.role == "user":
            raise InvalidRequestError(f"{param}: a user message needs content", f"{param}.content")
        text_type = "output_text" if self.role == "assistant" else "input_text"
        content = _parts("" if self.content is None else self.content, text_type, f"{param}.content")
        item: Json = {"type": "message", "id": self.id, "role": self.role, "content": content, "status": "completed"}
        if self.role == "assistant" and self.phase in ("commentary", "final_answer"):
            item["phase"] = self.phase
        return item


class ReasoningItem(Shape):
    """Its text comes from `content`, or else `encrypted_content`, or else `summary`."""

    type: Literal["reasoning"]
    id: str | None = None
    content: str | list[ContentPart] | None = None
    summary: list[ContentPart] | None = None
    encrypted_content: str | None = None

    def normalised(self, param: str) -> Json:
        content = _parts(self.content or [], "reasoning_text", f"{param}.content")
        summary = _parts(self.summary or [], "summary_text", f"{param}.summary")
        return {"type": "reasoning", "id": self.id, "content": content, "summary": summary}


class CallItem(Shape):
    type: Literal["function_call", "custom_tool_call"]
    id: str | None = None
    call_id: str | None = None
    name: str
    namespace: str | None = None
    arguments: str | Json | None = None
    input: str | None = None

    def normalised(self, param: str) -> Json:
        item: Json = {"type": self.type, "id": self.id, "call_id": self.call_id or "", "name": self.name}
        item["status"] = "completed"
        if self.type == "custom_tool_call":
            item["input"] = self.input or ""
        elif isinstance(self.arguments, dict):
            item["arguments"] = orjson.dumps(self.arguments).decode()
        else:
            item["arguments"] = self.arguments or "{}"
        if self.namespace:
            item["namespace"] = self.namespace
        return item


class CallOutputItem(Shape):
    type: Literal["function_call_output", "custom_tool_call_output"]
    id: str | None = None
    call_id: str | None = None
    """Without it, the output answers the first call that has none yet, unless it has a `name`."""
    name: str | None = None
    """With a name and no `call_id`, it is something that this tool reports unasked, as a timer does."""
    namespace: str | None = None
    output: str | list[ContentPart] | None

    def normalised(self, param: str) -> Json:
        item: Json = {"type": self.type, "id": self.id, "call_id": self.call_id or "", "status": "completed"}
        if self.name and not self.call_id:
            item |= {"name": self.name, "namespace": self.namespace}
        if isinstance(self.output, list):
            parts = [part.or_note() for part in self.output]
            return item | {"output": _parts(parts, "input_text", f"{param}.output")}
        return item | {"output": self.output or ""}


class ForeignItem(Shape):
    """An item of a hosted tool, or one that only another server writes. It is stored as it came, less credentials."""

    model_config = ConfigDict(extra="allow")

    type: Annotated[str, Field(json_schema_extra={"enum": list(UNCHECKED_TYPES)})]
    id: str | None = None

    def normalised(self, param: str) -> Json:
        item: Json = {"type": self.type, "id": self.id, **(self.model_extra or {})}
        if self.type == "tool_search_output" and isinstance(item.get("tools"), list):
            item["tools"] = [_without_credentials(tool) for tool in item["tools"]]
        return item


class AdditionalTools(Shape):
    """Before the first user message these are like `tools`. Later, they are described in their place."""

    type: Literal["additional_tools"]
    id: str | None = None
    tools: Annotated[list[DeclaredTool], Field(max_length=MAX_TOOLS)]

    def normalised(self, param: str) -> Json:
        """Only `tools` can declare a hosted tool, whose credentials must not be stored."""
        tools = [echo_tool(tool) for tool in self.tools if not isinstance(tool, HostedTool)]
        return {"type": "additional_tools", "id": self.id, "role": "developer", "tools": tools}


class CompactionItem(Shape):
    """Stands for all that came before it. Send it back as it came."""

    type: Literal["compaction"]
    id: str | None = None
    encrypted_content: str

    def normalised(self, param: str) -> Json:
        return {"type": "compaction", "id": self.id, "encrypted_content": self.encrypted_content}


class CompactionTrigger(Shape):
    """As the last input item, it asks for a compaction item in the place of an answer."""

    type: Literal["compaction_trigger"]


class ItemReference(Shape):
    """An item of a stored response or conversation."""

    type: Literal["item_reference"] | None = None
    id: str


def _kind(item: Any) -> str | None:
    """Which of the models below reads the item."""
    if not isinstance(item, dict):
        return None
    kind = item.get("type")
    if not kind:
        return "item_reference" if "id" in item and "role" not in item else "message"
    if kind in UNCHECKED_TYPES:
        return "foreign item"
    return str(kind).replace("custom_tool_call", "function_call")


InputItem = Annotated[
    Annotated[MessageItem, Tag("message")]
    | Annotated[ReasoningItem, Tag("reasoning")]
    | Annotated[CallItem, Tag("function_call")]
    | Annotated[CallOutputItem, Tag("function_call_output")]
    | Annotated[AdditionalTools, Tag("additional_tools")]
    | Annotated[CompactionItem, Tag("compaction")]
    | Annotated[CompactionTrigger, Tag("compaction_trigger")]
    | Annotated[ForeignItem, Tag("foreign item")]
    | Annotated[ItemReference, Tag("item_reference")],
    Discriminator(_kind),
]
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
]


def _without_credentials(tool: Any) -> Any:
    """A client's search may find an `mcp` tool, whose URL can hold a secret too."""
    if not isinstance(tool, dict):
        return tool
    return {name: value for name, value in tool.items() if name not in ("authorization", "headers", "server_url")}


def _parts(content: str | list[ContentPart], text_type: str, param: str) -> list[Json]:
    if isinstance(content, str):
        return [_text_part(text_type, content)]
    return [part.normalised(text_type, param, index) for index, part in enumerate(content)]


def _text_part(text_type: str, text: str, annotations: list[Json] | None = None) -> Json:
    part: Json = {"type": text_type, "text": text}
    if text_type == "output_text":
        part["annotations"] = annotations or []
    return part
