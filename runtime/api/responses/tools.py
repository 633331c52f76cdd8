"""The tools of a Responses request."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, Field, StringConstraints, Tag

from parsers.conversation import Json, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.tools import AllowedCallers, ChoiceMode, CustomFields, FunctionFields, ToolName, choose, force
from runtime.api.unsupported import unsupported
from runtime.limits import MAX_TOOLS

_DeferLoading = Annotated[bool | None, Field(exclude=True, description="Beside a client's `tool_search`, hides it.")]


class FunctionTool(FunctionFields):
    type: Literal["function"] = "function"
    strict: bool | None = None
    """Holds the arguments to the schema with a grammar. If it is left out, that is done where it can be."""
    defer_loading: _DeferLoading = None
    allowed_callers: AllowedCallers = None


class CustomTool(CustomFields):
    type: Literal["custom"]
    defer_loading: _DeferLoading = None
    allowed_callers: AllowedCallers = None


class NamespaceTool(Shape):
    type: Literal["namespace"]
    name: ToolName
    description: str | None = None
    tools: Annotated[list[FunctionTool | CustomTool], Field(max_length=MAX_TOOLS)]


class HostedTool(Shape):
    """`mcp`, `code_interpreter`, `shell` and the like. One that this server doesn't serve is left out."""

    model_config = ConfigDict(extra="allow")

    type: Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]{1,64}$")]
    allowed_callers: AllowedCallers = None


def _kind(tool: Any) -> str:
    kind = tool.get("type", "function") if isinstance(tool, dict) else None
    return f"{kind} tool" if kind in ("function", "custom", "namespace") else "hosted tool"


DeclaredTool = Annotated[
    Annotated[FunctionTool, Tag("function tool")]
    | Annotated[CustomTool, Tag("custom tool")]
    | Annotated[NamespaceTool, Tag("namespace tool")]
    | Annotated[HostedTool, Tag("hosted tool")],
    Discriminator(_kind),
]


class ToolReference(Shape):
    type: str
    name: str | None = None
    namespace: str | None = None
    server_label: str | None = None

    @property
    def kind(self) -> str:
        return "web_search" if self.type.startswith("web_search") else self.type

    def names(self, tools: Sequence[Tool]) -> list[tuple[str | None, str]]:
        """The namespace and name of each tool that it stands for. A tool that is not served stands for none."""
        if self.type == "namespace":
            return [(tool.namespace, tool.name) for tool in tools if self.name and tool.namespace == self.name]
        if self.type == "mcp":
            of_server = [tool for tool in tools if tool.kind == "mcp" and tool.namespace == self.server_label]
            return [(tool.namespace, tool.name) for tool in of_server if self.name in (None, tool.name)]
        if self.type not in ("function", "custom"):
            return [(tool.namespace, tool.name) for tool in tools if tool.kind == self.kind]
        if not self.name:
            raise InvalidRequestError(f"tool_choice: a {self.type} tool needs its name", "tool_choice")
        return [(self.namespace, self.name)]


class ChosenTools(ToolReference):
    mode: ChoiceMode | None = None
    tools: Annotated[list[ToolReference], Field(max_length=MAX_TOOLS)] | None = None

    def among(self, tools: Sequence[Tool]) -> ToolChoice:
        if self.type == "allowed_tools":
            return choose(tools, self.mode or "auto", [name for each in self.tools or () for name in each.names(tools)])
        names = self.names(tools)
        if self.type == "namespace":
            return choose(tools, "required", names)
        if not names:
            raise unsupported("tool_choice", f"the hosted tool {self.type[:64]!r}, which is not among those served,")
        return force(tools, names)

    def echo(self) -> Json:
        return ({"mode": "auto"} if self.type == "allowed_tools" else {}) | self.model_dump(exclude_none=True)


def to_tools(declared: Sequence[DeclaredTool]) -> Iterator[Tool]:
    """The functions and custom tools among them."""
    for index, tool in enumerate(declared):
        if isinstance(tool, NamespaceTool):
            for position, declared_member in enumerate(tool.tools):
                member = _to_tool(declared_member, f"tools[{index}].tools[{position}]")
                member.namespace = tool.name
                member.namespace_description = tool.description or ""
                yield member
        elif not isinstance(tool, HostedTool):
            yield _to_tool(tool, f"tools[{index}]")


def _to_tool(declared: FunctionTool | CustomTool, place: str) -> Tool:
    tool = declared.to_tool(place)
    tool.is_deferred = bool(declared.defer_loading)
    if isinstance(declared, FunctionTool):
        tool.strict_if_possible = declared.strict is None and declared.parameters is not None
    return tool


def echo_tool(tool: FunctionTool | CustomTool | NamespaceTool) -> Json:
    """A function has every field, as the SDKs' types demand."""
    return tool.model_dump(exclude_none=not isinstance(tool, FunctionTool))
