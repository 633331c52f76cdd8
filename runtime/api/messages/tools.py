"""A request's tools, of which some are declared at the start of the prompt and some later.

A tool with `defer_loading` stays out of the prompt until a block in the history loads it. It is then described in that
block's place, so the prompt before it stays as it was.
"""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from parsers.calls.functions import declaration, dump
from parsers.conversation import Json, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.tools import AllowedCallers, ToolName, check_tools, choose, force


class ToolDefinition(Shape):
    type: str | None = Field(None, description="A tool of any type but `custom` is Anthropic's own, and is left out.")
    name: ToolName | None = None
    description: str | None = None
    input_schema: Json | None = None
    input_examples: list[Json] | None = None
    strict: bool | None = None
    defer_loading: bool | None = None
    allowed_callers: AllowedCallers = None
    eager_input_streaming: bool | None = Field(None, description="Stream the input as it is written.")

    @property
    def is_custom(self) -> bool:
        return self.type in (None, "custom")

    def to_tool(self, place: str) -> Tool:
        if self.name is None:
            raise InvalidRequestError(f"{place}: a tool needs a name", f"{place}.name")
        lines = [self.description] if self.description else []
        lines += [f"Example input: {dump(example)}" for example in self.input_examples or ()]
        return Tool(self.name, "\n".join(lines), self.input_schema, bool(self.strict), place=f"{place}.input_schema")


class MessagesToolChoice(Shape):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None

    def among(self, tools: Sequence[Tool]) -> ToolChoice:
        if self.type == "tool":
            if self.name is None:
                raise InvalidRequestError("tool_choice: the name field is missing", "tool_choice.name")
            return force(tools, [(None, self.name)])
        choice = choose(tools, "required" if self.type == "any" else self.type)
        choice.parallel = not self.disable_parallel_tool_use
        return choice


class Toolbox:
    def __init__(self, definitions: Sequence[ToolDefinition], chosen_name: str | None) -> None:
        """`chosen_name` is the tool that the request forces a call to, which the model therefore has to see."""
        self.declared: list[Tool] = []
        self.loaded: dict[str, Tool] = {}
        self._deferred: dict[str, Tool] = {}
        defers = _can_be_loaded(definitions)
        tools = []
        for index, definition in enumerate(definitions):
            if not definition.is_custom:
                if definition.type == "function":
                    message = f"tools[{index}]: this is OpenAI's shape; give `name` and `input_schema`, with no `type`"
                    raise InvalidRequestError(message, f"tools[{index}].type")
                continue
            tool = definition.to_tool(f"tools[{index}]")
            tools.append(tool)
            if defers and definition.defer_loading and tool.name != chosen_name:
                self._deferred[tool.name] = tool
            else:
                self.declared.append(tool)
        check_tools(tools)
        self._declared_names = {tool.name for tool in self.declared}

    def define(self, definition: ToolDefinition, place: str) -> str:
        """Loads a tool that the history itself defines."""
        if definition.is_custom:
            tool = definition.to_tool(place)
            if tool.name not in self._declared_names:
                self._deferred[tool.name] = tool
                self.loaded.pop(tool.name, None)
        return self.load(definition.name or "")

    def load(self, name: str) -> str:
        """Returns what tells the model of the tool. Only the first mention describes it."""
        if name in self._declared_names or name in self.loaded:
            return f"The tool {name} is available."
        if name not in self._deferred:
            return self.withdrawal(name)
        tool = self.loaded[name] = self._deferred[name]
        # Claude Code tells the model to expect these tags.
        return f"<functions>\n<function>{dump(declaration(tool))}</function>\n</functions>"

    def withdrawal(self, name: str) -> str:
        return f"The tool {name} is not available."


def _can_be_loaded(definitions: Sequence[ToolDefinition]) -> bool:
    """It takes a search tool that the client runs. Descant doesn't run Anthropic's own."""
    if any(tool.type and tool.type.startswith("tool_search_tool") for tool in definitions):
        return False
    return any(tool.is_custom and not tool.defer_loading for tool in definitions)
