"""Input items, read leniently and written out again in the full shape that is stored and listed."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.fields import ImageUrl, unsupported


class ContentPart(Shape):
    type: Literal["input_text", "output_text", "text", "reasoning_text", "summary_text", "refusal", "input_image"] = (
        "text"
    )
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None
    detail: str | None = None
    annotations: list[Json] | None = None

    def normalised(self, text_type: str, param: str) -> Json:
        if self.type == "input_image":
            if not self.image_url:
                raise unsupported(param, "an image without image_url")
            url = self.image_url if isinstance(self.image_url, str) else self.image_url.url
            return {"type": "input_image", "image_url": url, "detail": self.detail or "auto"}
        text = self.refusal if self.type == "refusal" else self.text
        if text is None:
            raise InvalidRequestError(f"{param}: a part of type {self.type} has no text", param)
        return _text_part(text_type, text, self.annotations)


class MessageItem(Shape):
    type: Literal["message"] | None = None
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[ContentPart]
    phase: Any = None

    def normalised(self, param: str) -> Json:
        content = _parts(self.content, "output_text" if self.role == "assistant" else "input_text", f"{param}.content")
        item: Json = {"type": "message", "id": self.id, "role": self.role, "content": content, "status": "completed"}
        if self.role == "assistant" and self.phase in ("commentary", "final_answer"):
            item["phase"] = self.phase
        return item


class ReasoningItem(Shape):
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
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str | None = None
    input: str | None = None

    def normalised(self, param: str) -> Json:
        item: Json = {
            "type": self.type,
            "id": self.id,
            "call_id": self.call_id,
            "name": self.name,
            "status": "completed",
        }
        item |= {"arguments": self.arguments or "{}"} if self.type == "function_call" else {"input": self.input or ""}
        return item | {"namespace": self.namespace} if self.namespace else item


class CallOutputItem(Shape):
    type: Literal["function_call_output", "custom_tool_call_output"]
    id: str | None = None
    call_id: str
    output: str | list[ContentPart]

    def normalised(self, param: str) -> Json:
        output = self.output if isinstance(self.output, str) else _parts(self.output, "input_text", f"{param}.output")
        return {"type": self.type, "id": self.id, "call_id": self.call_id, "output": output, "status": "completed"}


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
    type: Literal["item_reference"] | None = None
    id: str


def _kind(item: Any) -> str | None:
    if not isinstance(item, dict):
        return None
    kind = str(item.get("type") or ("item_reference" if "id" in item and "role" not in item else "message"))
    return kind.replace("custom_tool_call", "function_call")


InputItem = Annotated[
    Annotated[MessageItem, Tag("message")]
    | Annotated[ReasoningItem, Tag("reasoning")]
    | Annotated[CallItem, Tag("function_call")]
    | Annotated[CallOutputItem, Tag("function_call_output")]
    | Annotated[CompactionItem, Tag("compaction")]
    | Annotated[CompactionTrigger, Tag("compaction_trigger")]
    | Annotated[ItemReference, Tag("item_reference")],
    Discriminator(_kind),
]
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
]


def _parts(content: str | list[ContentPart], text_type: str, param: str) -> list[Json]:
    if isinstance(content, str):
        return [_text_part(text_type, content)]
    return [part.normalised(text_type, param) for part in content]


def _text_part(text_type: str, text: str, annotations: list[Json] | None = None) -> Json:
    part: Json = {"type": text_type, "text": text}
    return part | {"annotations": annotations or []} if text_type == "output_text" else part
