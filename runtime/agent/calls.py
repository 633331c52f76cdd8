"""Runs one request's calls to the server's tools, and keeps its sessions with MCP servers."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from parsers.browsing import page_of
from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from parsers.harmony import built_in
from runtime.agent.history import History, ListedTool
from runtime.agent.hosted import BROWSER, MCP, PYTHON, HostedTools, browser_address, python_address
from runtime.agent.writer import HostedCall, Writer
from runtime.generation.caller import Caller
from runtime.generation.choices.output import Item
from runtime.tools.outcome import MAX_NOTE_CHARACTERS, Outcome, ToolError, refusal

if TYPE_CHECKING:
    from runtime.tools.mcp_session import McpSession

TOO_MANY_SEARCHES = refusal("the request allows no more searches")
_GUESSED = refusal("the call was malformed, so it was not run; write it again")
_LOST_STATE = "[The variables and files of earlier calls have expired.]\n"


class CallRunner:
    def __init__(self, hosted: HostedTools, history: History, caller: Caller) -> None:
        self._hosted = hosted
        self._toolbox = hosted.toolbox
        self._history = history
        self._tenant = caller.tenant
        self._span = caller.span
        self._sessions: dict[str, McpSession] = {}
        self._search_count = 0
        self._counts_on_variables = bool(history.memory.container)
        operators_limit = self._toolbox.settings.max_tool_calls
        self.calls_left = min(hosted.most_calls or operators_limit, operators_limit)
        self.has_called = False
        self.has_unguarded_effect = False

    def recognise(self, item: Item) -> HostedCall | None:
        """A made-up tool of an MCP server or the browser counts too, so that the model reads of its mistake.

        A container and a browser's session are named after their first call, which is how later requests find them.
        """
        if item.call is None:
            return None
        hosted, memory = self._hosted, self._history.memory
        address = namespace, name = item.call.namespace, item.call.name
        action = name.removeprefix(f"{built_in.BROWSER}.")
        if namespace in hosted.mcp_servers:
            return HostedCall(MCP, item.call_id, name, namespace)
        if hosted.has_python and address == python_address(hosted.format):
            memory.container = memory.container or container_named_after(item.call_id)
            return HostedCall(PYTHON, item.call_id, name, memory.container, item.call.raw)
        if hosted.has_browser and address == browser_address(hosted.format, action):
            memory.browser_session = memory.browser_session or item.call_id
            return HostedCall(BROWSER, item.call_id, action, memory.browser_session)
        return None

    def needs_approval(self, call: HostedCall) -> bool:
        tool = self._listed(call) if call.kind == MCP else None
        return tool is not None and self._hosted.mcp_servers[call.host].needs_approval(tool)

    async def list_tools(self, labels: list[str], writer: Writer) -> None:
        """Asks all these servers at once."""
        for label in labels:
            writer.begin_listing(label)
        writer.flush()
        async with asyncio.TaskGroup() as group:
            errors = {label: group.create_task(self._list(label, writer)) for label in labels}
        for label, error in errors.items():
            if error.result() and not self._hosted.mcp_servers[label].is_optional:
                raise InvalidRequestError(f"the MCP server {label!r} can't be listed: {error.result()}", "mcp_servers")

    async def run(self, call: HostedCall) -> Outcome:
        self.has_called = True
        if self._span is None:
            return await self._run(call)
        name = self._name_for_span(call)
        span, error = self._span.child(f"execute_tool {name}"), "cancelled"
        try:
            outcome = await self._run(call)
            error = outcome.error["type"] if outcome.error else ""
            return outcome
        finally:
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "extension"}
            span.end(attributes | {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.id}, error or None)

    def _name_for_span(self, call: HostedCall) -> str:
        """A name that no server has listed is the model's own text."""
        return call.name if call.kind == MCP and self._listed(call) else call.kind

    async def _run(self, call: HostedCall) -> Outcome:
        arguments = call.parsed_arguments
        if call.is_guessed:
            return _GUESSED
        if call.kind == PYTHON:
            return await self._run_python(call.host, (arguments or {}).get("code"))
        if arguments is None:
            return refusal("the arguments have to be a JSON object")
        if call.kind == BROWSER:
            return await self._browse(call, arguments)
        tool = self._listed(call)
        if tool is None:
            return refusal(f"{call.host} offers no tool named {call.name}")
        self.has_unguarded_effect |= not (tool.is_read_only or call.approval_id)
        return await self._toolbox.call_mcp(self._session(call.host), call.name, arguments)

    def close(self) -> None:
        while self._sessions:
            self._toolbox.dismiss(self._sessions.popitem()[1])

    async def _list(self, label: str, writer: Writer) -> str | None:
        """Returns the error, if there is one."""
        try:
            listed = await self._toolbox.list_mcp(self._session(label), len(self._hosted.mcp_servers))
        except ToolError as error:
            message = str(error)[:MAX_NOTE_CHARACTERS]
            writer.end_listing(label, [], message)
            return message
        tools = self._hosted.mcp_servers[label].usable([ListedTool(**tool) for tool in listed])
        self._history.listings[label] = tools
        writer.end_listing(label, tools, None)
        return None

    async def _run_python(self, container: str, code: object) -> Outcome:
        if not isinstance(code, str):
            return refusal('the arguments have to be a JSON object with the string "code"')
        has_expired = self._counts_on_variables and self._toolbox.has_lost_container(self._tenant.owner, container)
        self._counts_on_variables = True
        outcome = await self._toolbox.run_python(self._tenant, container, code)
        return replace(outcome, text=_LOST_STATE + outcome.text) if has_expired else outcome

    async def _browse(self, call: HostedCall, arguments: Json) -> Outcome:
        if call.name == "search":
            if self._search_count == self._hosted.most_searches:
                return TOO_MANY_SEARCHES
            self._search_count += 1
        outcome = await self._toolbox.browse(self._tenant, call.host, call.name, arguments)
        if page := page_of(outcome.text):
            self._history.memory.pages.append(page)
        return outcome

    def _listed(self, call: HostedCall) -> ListedTool | None:
        tools = self._hosted.mcp_servers[call.host].usable(self._history.listings.get(call.host, ()))
        return next((tool for tool in tools if tool.name == call.name), None)

    def _session(self, label: str) -> "McpSession":
        if label not in self._sessions:
            server = self._hosted.mcp_servers[label]
            self._sessions[label] = self._toolbox.mcp_session(server.url, server.headers)
        return self._sessions[label]


def container_named_after(call_id: str) -> str:
    return f"cntr_{call_id.removeprefix('call_')}"
