"""Puts a note in the place of each image that the model can't be shown.

An agent sends its whole history with every request. If an image in it were refused, so would every later request be.
Only the images of the user's latest message are left to be refused, since the user is there to read why.
"""

from dataclasses import replace

from parsers.conversation import Content, Conversation, Image, ToolResult, User, joined
from runtime.limits import MAX_IMAGES

TEXT_ONLY_NOTE = "[An image is left out here, because this model reads only text.]"
TOO_MANY_NOTE = "[An older image is left out here.]"


def with_image_notes(conversation: Conversation, takes_images: bool) -> Conversation:
    """A model that takes images loses the oldest, when there are more than a request may have."""
    surplus = len(conversation.images) - (MAX_IMAGES if takes_images else 0)
    if surplus <= 0:
        return conversation
    note = TOO_MANY_NOTE if takes_images else TEXT_ONLY_NOTE
    messages = list(conversation.messages)
    latest_question = max((index for index, message in enumerate(messages) if isinstance(message, User)), default=None)
    for index, message in enumerate(messages):
        if isinstance(message, User | ToolResult) and index != latest_question:
            count = min(surplus, sum(isinstance(part, Image) for part in message.content))
            if count:
                messages[index] = replace(message, content=_with_notes(message.content, count, note))
                surplus -= count
    return replace(conversation, messages=messages)


def _with_notes(content: Content, count: int, note: str) -> Content:
    parts: list[str | Image] = []
    for part in content:
        if isinstance(part, Image) and count:
            parts.append(note)
            count -= 1
        else:
            parts.append(part)
    return joined(parts)
