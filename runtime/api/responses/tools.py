"""The tools of a Responses request."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, StringConstraints, Tag

from parsers.conversation import Json, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.tools import ChoiceMode, CustomFields, FunctionFields, ToolName, choose, force
from runtime.api.unsupported import unsupported
from runtime.limits import MAX_TOOLS
from runtime.logs import notice_once


class FunctionTool(FunctionFields):
    type: Literal["function"] = "function"


class CustomTool(CustomFields):
    type: Literal["custom"]


class NamespaceTool(Shape):
    type: Literal["namespace"]
    name: ToolName
    description: str | None = None
    tools: Annotated[list[FunctionTool | CustomTool], Field(max_length=MAX_TOOLS)]


class HostedTool(Shape):
    type: Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]{1,64}$")]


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

    def names(self, tools: Sequence[Tool]) -> list[tuple[str | None, str]]:
        """The namespace and name of each tool that it stands for. A hosted tool stands for none."""
        if self.type == "namespace":
            return [(tool.namespace, tool.name) for tool in tools if self.name and tool.namespace == self.name]
        if self.type not in ("function", "custom"):
            return []
        if not self.name:
            raise InvalidRequestError(f"tool_choice: a {self.type} tool needs its name", "tool_choice")
        return [(self.namespace, self.name)]


class ChosenTools(ToolReference):
    mode: ChoiceMode | None = None
    tools: Annotated[list[ToolReference], Field(max_length=MAX_TOOLS)] | None = None

    def among(self, tools: Sequence[Tool]) -> ToolChoice:
        if self.type == "allowed_tools":
            return choose(tools, self.mode or "auto", [name for each in self.tools or () for name in each.names(tools)])
        if self.type not in ("function", "custom", "namespace"):
            raise unsupported("tool_choice", f"the hosted tool {self.type[:64]!r}")
        names = self.names(tools)
        return choose(tools, "required", names) if self.type == "namespace" else force(tools, names)

    def echo(self) -> Json:
        return ({"mode": "auto"} if self.type == "allowed_tools" else {}) | self.model_dump(exclude_none=True)


def to_tools(declared: Sequence[DeclaredTool]) -> Iterator[Tool]:
    for index, tool in enumerate(declared):
        if isinstance(tool, HostedTool):
            notice_once(f"A request offers the hosted tool {tool.type}, which is not served and is left out")
        elif isinstance(tool, NamespaceTool):
            for position, declared_member in enumerate(tool.tools):
                member = declared_member.to_tool(f"tools[{index}].tools[{position}]")
                member.namespace = tool.name
                member.namespace_description = tool.description or ""
                yield member
        else:
            yield tool.to_tool(f"tools[{index}]")


def echo_tools(declared: Sequence[DeclaredTool]) -> list[Json]:
    """Those that the model was shown. A function has every field, as the SDKs' types demand."""
    served = (tool for tool in declared if not isinstance(tool, HostedTool))
    return [tool.model_dump(exclude_none=not isinstance(tool, FunctionTool)) for tool in served]
