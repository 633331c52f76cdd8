"""What a request may choose about Llama's tool prompt. The names are those of Meta's own server."""

from typing import Literal

import pydantic

from parsers.conversation import Conversation
from parsers.errors import InvalidRequestError

ToolPromptFormat = Literal["json", "function_tag", "python_list"]


class LlamaOptions(pydantic.BaseModel):
    tool_prompt_format: ToolPromptFormat | None = pydantic.Field(
        None, description="Llama 3 only: the call syntax that the prompt asks for."
    )
    system_message_behavior: Literal["append", "replace"] | None = pydantic.Field(
        None,
        description="Llama 3 only: with `replace`, the system message stands in for the tool prompt, and "
        "`{{ function_description }}` in it becomes the list of functions.",
    )


def read_options(conversation: Conversation) -> LlamaOptions:
    try:
        return LlamaOptions.model_validate(dict(conversation.options))
    except pydantic.ValidationError as invalid:
        fault = invalid.errors()[0]
        name = str(fault["loc"][0])
        raise InvalidRequestError(f"{name}: {fault['msg']}", name) from None
