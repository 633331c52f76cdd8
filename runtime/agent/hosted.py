"""The tools that the server runs for one request, and how the model is shown them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from yarl import URL

from parsers.conversation import BUILT_IN, Tool
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.harmony import built_in
from runtime.agent.history import ListedTool
from runtime.limits import MAX_MCP_SERVERS, MAX_NAME_LENGTH
from runtime.tools.toolbox import Toolbox

MCP = "mcp"
PYTHON = "code_interpreter"
BROWSER = "web_search"
HOSTED_KINDS = (MCP, PYTHON, BROWSER)
"""The values of `Tool.kind`."""

Address = tuple[str | None, str]
"""A namespace and a name."""

_CALLABLE_NAME = re.compile(rf"[\w.:/-]{{1,{MAX_NAME_LENGTH}}}")
_PYTHON_FUNCTION = (
    "Runs Python code and returns what it prints, and the value of its last expression. Use it for any calculation. "
    "Variables, and files in /mnt/data, are kept from one call to the next. There is no network."
)
_CODE_PARAMETERS = {
    "type": "object",
    "properties": {"code": {"type": "string", "description": "The Python code to run."}},
    "required": ["code"],
}


def python_address(model_format: Format) -> Address:
    return (BUILT_IN if model_format.has_built_in_tools else None), built_in.PYTHON


def browser_address(model_format: Format, action: str) -> Address:
    if model_format.has_built_in_tools:
        return BUILT_IN, f"{built_in.BROWSER}.{action}"
    return built_in.BROWSER, action


@dataclass(slots=True)
class McpServer:
    label: str
    url: URL = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    allows: Callable[[ListedTool], bool]
    needs_approval: Callable[[ListedTool], bool] = lambda _: False
    description: str = ""
    is_optional: bool = True
    """Whether the loop goes on without it if it can't be listed."""

    def usable(self, tools: Sequence[ListedTool]) -> list[ListedTool]:
        """The tools that the request allows, and whose names a model can write in a call."""
        by_name = {tool.name: tool for tool in tools}
        return [tool for tool in by_name.values() if self.allows(tool) and _CALLABLE_NAME.fullmatch(tool.name)]


@dataclass(slots=True)
class HostedTools:
    toolbox: Toolbox
    format: Format
    mcp_servers: dict[str, McpServer] = field(default_factory=dict)
    has_python: bool = False
    has_browser: bool = False
    most_calls: int | None = None
    """The request's limit on calls. The operator's `--max-tool-calls` applies as well."""
    most_searches: int | None = None

    def __bool__(self) -> bool:
        return bool(self.mcp_servers) or self.has_python or self.has_browser

    def add_server(self, server: McpServer, param: str) -> None:
        """`param` is the request field that holds the server's label, for error messages."""
        if server.label in self.mcp_servers or server.label == "functions":
            raise InvalidRequestError(f"{param}: the name {server.label!r} is taken", param)
        if len(self.mcp_servers) == MAX_MCP_SERVERS:
            raise InvalidRequestError(f"a request may have at most {MAX_MCP_SERVERS} MCP servers", "tools")
        self.mcp_servers[server.label] = server

    def shown(self, listings: Mapping[str, Sequence[ListedTool]]) -> Iterator[Tool]:
        """An MCP server without a listing offers nothing."""
        if self.has_browser:
            yield from self._browser_tools()
        if self.has_python:
            yield self._python_tool()
        for label, server in self.mcp_servers.items():
            for listed in server.usable(listings.get(label, ())):
                tool = Tool(listed.name, listed.description or "", listed.input_schema, namespace=label, kind=MCP)
                tool.namespace_description = server.description
                yield tool

    def _browser_tools(self) -> Iterator[Tool]:
        if built_in.BROWSER in self.mcp_servers:
            raise InvalidRequestError(f"tools: beside web_search, no server can be named {built_in.BROWSER!r}", "tools")
        trained = built_in.trained_namespace(built_in.BROWSER)
        for action in trained.tools:
            namespace, name = browser_address(self.format, action.name)
            tool = Tool(name, action.description, action.parameters, namespace=namespace, kind=BROWSER)
            tool.namespace_description = trained.description or ""
            yield tool

    def _python_tool(self) -> Tool:
        namespace, name = python_address(self.format)
        tool = Tool(name, self.toolbox.python_instructions, namespace=namespace, kind=PYTHON)
        if self.format.has_built_in_tools:
            tool.raw = True
            tool.description = tool.description or built_in.python_description(self.toolbox.settings.tool_seconds)
        else:
            tool.parameters = _CODE_PARAMETERS
            tool.description = tool.description or _PYTHON_FUNCTION
        return tool
