"""DeepSeek V4 and V4.1, through their maker's library."""

from collections.abc import Mapping
from typing import Any

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from parsers.template.built_in.shared import calls_in, effort_word, is_thinking, text_in


class DeepSeekV4:
    def __init__(self, is_v41: bool) -> None:
        import deepseek_recipe  # It loads OpenCV, which no other model needs.

        self._recipe = deepseek_recipe
        self._encoding = deepseek_recipe.DeepseekV41Encoding() if is_v41 else deepseek_recipe.DeepseekV4Encoding()

    def render(self, messages: list[Json], tools: list[Json] | None, variables: Mapping[str, Any]) -> str:
        effort = effort_word(variables, "reasoning_effort", ("low", "high", "xhigh", "max"))
        converted = [self._message(message) for message in messages]
        try:
            conversation = self._recipe.Conversation(
                converted,
                thinking_mode=is_thinking(variables, by_default=True),
                tools=[self._recipe.ToolDefinition(**tool["function"]) for tool in tools or ()],
                reasoning_effort=effort,
            )
            return self._encoding.render_conversation(conversation).prompt
        except (ValueError, TypeError, RuntimeError, OverflowError) as error:
            raise InvalidRequestError(f"DeepSeek's encoder refused the request: {error}", "messages") from error

    def _message(self, message: Json) -> Any:
        recipe, text = self._recipe, text_in(message)
        match message["role"]:
            case "system":
                return recipe.SystemMessage(text)
            case "user":
                return recipe.UserMessage(text)
            case "tool":
                return recipe.ToolMessage(text, message["tool_call_id"])
        calls = [recipe.ToolCall(call.id, call.name, call.arguments_text) for call in calls_in(message)]
        return recipe.AssistantMessage(text, message.get("reasoning_content", ""), calls or None)
