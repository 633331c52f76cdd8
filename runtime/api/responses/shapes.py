"""How each kind of output item is written, and the names of its events."""

from dataclasses import dataclass

from parsers.conversation import Json
from runtime.generation.choices.output import Item
from runtime.settings import ReasoningEvents


@dataclass(frozen=True)
class ItemShape:
    type: str
    id_prefix: str
    events: str
    """Before `.delta` and `.done`."""
    text_field: str = "text"
    part_type: str | None = None
    """A call has no parts."""
    parts_field: str = "content"
    part_events: str = "response.content_part"


MESSAGE = ItemShape("message", "msg", "response.output_text", part_type="output_text")
_FUNCTION_CALL = ItemShape("function_call", "fc", "response.function_call_arguments", "arguments")
_CUSTOM_CALL = ItemShape("custom_tool_call", "ctc", "response.custom_tool_call_input", "input")
_REASONING: dict[ReasoningEvents, ItemShape] = {
    "text": ItemShape("reasoning", "rs", "response.reasoning_text", part_type="reasoning_text"),
    "open-responses": ItemShape("reasoning", "rs", "response.reasoning", part_type="reasoning_text"),
    "summary": ItemShape(
        "reasoning",
        "rs",
        "response.reasoning_summary_text",
        part_type="summary_text",
        parts_field="summary",
        part_events="response.reasoning_summary_part",
    ),
}


def shape_of(item: Item, reasoning_events: ReasoningEvents) -> ItemShape:
    if item.call:
        return _CUSTOM_CALL if item.call.raw else _FUNCTION_CALL
    return MESSAGE if item.kind == "text" else _REASONING[reasoning_events]


def opening_fields(item: Item, shape: ItemShape) -> Json:
    if item.call:
        call = {"call_id": item.call_id, "name": item.call.name, shape.text_field: ""}
        if item.call.namespace:
            call["namespace"] = item.call.namespace
        return call
    if shape is MESSAGE:
        return {"role": "assistant", "content": []}
    return {"summary": [], shape.parts_field: []}


def part(shape: ItemShape, text: str = "", **message_fields: object) -> Json:
    fields: Json = {"type": shape.part_type, "text": text}
    if shape is MESSAGE:
        fields |= {"annotations": [], "logprobs": []} | message_fields
    return fields
