"""A request's tools, of which some are declared at the start of the prompt and some later.

A tool with `defer_loading` stays out of the prompt until a block in the history loads it. It is then described in that
block's place, so the prompt before it stays as it was.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import ConfigDict, Field

from parsers.calls.functions import declaration, dump
from parsers.conversation import Json, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.agent.hosted import BROWSER, PYTHON
from runtime.api.body import Shape
from runtime.api.messages.client_tools import FAMILIES, client_tool
from runtime.api.tools import AllowedCallers, ChoiceMode, ToolName, check_tools, choose, force

DESCRIPTION_OPENING = "<functions>\n<function>"  # Claude Code tells the model to expect these tags.
_VERSION = re.compile(r"_[0-9]{8}$")
_MODES: dict[str, ChoiceMode] = {"auto": "auto", "any": "required", "none": "none"}
_HOSTED_KINDS = {"web_search": BROWSER, "code_execution": PYTHON}


class ToolDefinition(Shape):
    model_config = ConfigDict(extra="allow")  # The fields of hosted tools.

    type: str | None = Field(None, description="One of Anthropic's own types that is not served here is left out.")
    name: ToolName | None = None
    description: str | None = None
    input_schema: Json | None = None
    input_examples: list[Json] | None = None
    strict: bool | None = None
    defer_loading: bool | None = None
    allowed_callers: AllowedCallers = None
    eager_input_streaming: bool | None = Field(None, description="Stream the input as it is written.")

    @property
    def family(self) -> str:
        """The type without its date."""
        return _VERSION.sub("", self.type) if self.type else "custom"

    @property
    def runs_on_client(self) -> bool:
        return self.family == "custom" or self.family in FAMILIES

    def to_tool(self, place: str) -> Tool:
        if self.name is None:
            raise InvalidRequestError(f"{place}: a tool needs a name", f"{place}.name")
        tool = Tool(self.name, self.description or "", self.input_schema)
        if self.type and self.family in FAMILIES:
            tool = client_tool(self.family, self.type, self.name)
        examples = [f"Example input: {dump(example)}" for example in self.input_examples or ()]
        tool.description = "\n".join(filter(None, [tool.description, *examples]))
        tool.strict = bool(self.strict)
        tool.place = f"{place}.input_schema"
        return tool


class MessagesToolChoice(Shape):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None

    def among(self, tools: Sequence[Tool], has_called: bool) -> ToolChoice:
        check_tools(tools)
        if self.type == "tool" and not has_called:
            return force(tools, [self._address(tools)])
        choice = choose(tools, "auto" if has_called else _MODES[self.type])
        choice.parallel = not self.disable_parallel_tool_use
        return choice

    def _address(self, tools: Sequence[Tool]) -> tuple[str | None, str]:
        """The forced tool's namespace and name. `web_search` forces the browser's first tool, which is `search`."""
        if self.name is None:
            raise InvalidRequestError("tool_choice: the name field is missing", "tool_choice.name")
        hosted = next((tool for tool in tools if tool.kind == _HOSTED_KINDS.get(self.name)), None)
        return (hosted.namespace, hosted.name) if hosted else (None, self.name)


class ToolCatalog:
    def __init__(self, definitions: Sequence[ToolDefinition], chosen_name: str | None) -> None:
        """`chosen_name` is the tool that the request forces a call to, which the model therefore has to see."""
        self.declared: list[Tool] = []
        self.loaded: dict[str, Tool] = {}
        self._deferred: dict[str, Tool] = {}
        defers = _can_be_loaded(definitions)
        tools = []
        for index, definition in enumerate(definitions):
            if not definition.runs_on_client:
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

    def declare(self, names: Iterable[str]) -> None:
        """For tools that a compaction has kept."""
        self._declared_names.update(names)

    def define(self, definition: ToolDefinition, place: str) -> str:
        """Loads a tool that the history itself defines."""
        if definition.runs_on_client:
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
        return f"{DESCRIPTION_OPENING}{dump(declaration(tool))}</function>\n</functions>"

    def withdrawal(self, name: str) -> str:
        return f"The tool {name} is not available."


def _can_be_loaded(definitions: Sequence[ToolDefinition]) -> bool:
    """Whether the client may have a tool that loads deferred ones. Anthropic's own tool search is not served."""
    if any(tool.type and tool.type.startswith("tool_search_tool") for tool in definitions):
        return False
    return any(tool.runs_on_client and not tool.defer_loading for tool in definitions)
