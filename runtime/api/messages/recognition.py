"""Tells a Messages body from a Chat one, for a route that takes both."""

from collections.abc import Iterator, Mapping

from parsers.conversation import Json

_OWN_FIELDS = {"system", "stop_sequences", "output_config"}
_OWN_BLOCKS = ("tool_use", "tool_result")


def is_messages_body(data: Json, headers: Mapping[str, str]) -> bool:
    """Anthropic's clients always send the header. Without it, the body has to hold something that Chat doesn't have."""
    if "anthropic-version" in headers or _OWN_FIELDS & data.keys():
        return True
    if any("input_schema" in tool for tool in _objects(data.get("tools"))):
        return True
    blocks = (block for message in _objects(data.get("messages")) for block in _objects(message.get("content")))
    return any(block.get("type") in _OWN_BLOCKS or "source" in block or "signature" in block for block in blocks)


def _objects(value: object) -> Iterator[Json]:
    if isinstance(value, list):
        yield from (member for member in value if isinstance(member, dict))
