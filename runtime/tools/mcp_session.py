"""A session with one MCP server, on the official SDK. Importing that takes seconds, so only a flag brings it in.

The SDK's client is a context manager that has to be entered and left by one task, and that cancels this task when
the connection breaks. So a task of its own holds the client, and callers borrow it. A session connects when it is
first used, and again after its connection has broken. Every failure comes out as a `ToolError`.
"""

import asyncio
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import httpx2
import mcp_types
import orjson
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from yarl import URL

from parsers.conversation import Json
from runtime.limits import MAX_MCP_REPLY_BYTES, MAX_TOOLS
from runtime.tools.guard import Guard
from runtime.tools.outcome import ToolError

T = TypeVar("T")
_CONNECT_SECONDS = 10
_GOODBYE_SECONDS = 2
_SHORTEST_SECRET = 6

# They would log URLs and messages, which hold credentials and users' text.
for _name in "mcp", "httpx2", "httpcore2":
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


@dataclass(frozen=True, slots=True)
class Listing:
    tools: list[Json]
    """As an `mcp_list_tools` item has them."""
    instructions: str = ""


@dataclass(slots=True)
class _Connection:
    guard: Guard
    client: asyncio.Future[Client] = field(default_factory=asyncio.Future)
    unwanted: asyncio.Event = field(default_factory=asyncio.Event)


class _ForgottenSessionError(ToolError):
    """The server no longer knows the session, and so has not run the request."""


class McpSession:
    """For one caller at a time."""

    def __init__(self, url: URL, hosts: Collection[str], headers: Mapping[str, str] | None = None) -> None:
        self._url = url
        self._hosts = hosts
        self._headers = dict(headers or {})
        self._connection: _Connection | None = None
        self._holder: asyncio.Task[ToolError] | None = None

    async def list_tools(self, seconds: float, max_bytes: int = MAX_MCP_REPLY_BYTES) -> Listing:
        return await self._borrow(_list_all, seconds, max_bytes)

    async def call(self, name: str, arguments: Json, seconds: float, client_id: str | None = None) -> str:
        """`client_id` is what gpt-oss's reference servers keep their state under."""
        meta = cast(Any, {"client_id": client_id}) if client_id else None
        result = await self._borrow(
            lambda client: client.call_tool(name, arguments, meta=meta), seconds, MAX_MCP_REPLY_BYTES
        )
        if result.is_error:
            raise ToolError(self._without_secrets(_text_of(result)))
        return _text_of(result)

    async def close(self) -> None:
        connection, holder = self._connection, self._holder
        self._connection = self._holder = None
        if connection is None or holder is None:
            return
        connection.unwanted.set()
        try:
            if connection.client.done():
                await asyncio.wait([holder], timeout=_GOODBYE_SECONDS)
        finally:
            holder.cancel()

    async def _borrow(self, work: Callable[[Client], Awaitable[T]], seconds: float, max_bytes: int) -> T:
        """A server that has restarted since the last use costs no call. Work that it may have run is never repeated."""
        if self._connection and self._connection.guard.has_lost_replies:
            await self.close()
        try:
            return await self._try_once(work, seconds, max_bytes)
        except _ForgottenSessionError:
            return await self._try_once(work, seconds, max_bytes)

    async def _try_once(self, work: Callable[[Client], Awaitable[T]], seconds: float, max_bytes: int) -> T:
        if self._connection is None or self._holder is None or self._holder.done():
            self._connection = _Connection(Guard(self._hosts))
            self._holder = asyncio.create_task(self._hold(self._connection))
        connection, holder = self._connection, self._holder
        connection.guard.begin_exchange(max_bytes)
        try:
            async with asyncio.timeout(seconds):
                connected_or_failed: list[asyncio.Future[Any]] = [connection.client, holder]
                await asyncio.wait(connected_or_failed, return_when=asyncio.FIRST_COMPLETED)
                if not holder.done():
                    return await work(connection.client.result())
            failure = holder.result()
        except TimeoutError:
            silence = ToolError(f"the MCP server gave no answer in {seconds:g} seconds", "http_error", 504)
            failure = connection.guard.failure or silence
            if not connection.client.done():
                await self.close()
        except Exception as error:
            failure = self._explain(error, connection.guard)
            if isinstance(error, ConnectionClosedError | SessionNotFoundError) or not isinstance(error, MCPError):
                await self.close()
            if isinstance(error, SessionNotFoundError):
                raise _ForgottenSessionError(str(failure), failure.kind, failure.code) from None
        raise ToolError(str(failure), failure.kind, failure.code)

    async def _hold(self, connection: _Connection) -> ToolError:
        """Returns why the connection ended."""
        try:
            async with contextlib.AsyncExitStack() as stack:
                client = await self._connect(connection.guard, stack)
                connection.client.set_result(client)
                await connection.unwanted.wait()
        except Exception as error:
            return self._explain(error, connection.guard)
        return ToolError("the session was closed", "http_error", 502)

    async def _connect(self, guard: Guard, stack: contextlib.AsyncExitStack) -> Client:
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        http = httpx2.AsyncClient(transport=guard, headers=self._headers, timeout=timeout, trust_env=False)
        url = str(self._url)
        if self._url.path.rstrip("/").endswith("/sse"):  # The older transport, which knows only the older handshake.
            transport = sse_client(
                url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_MCP_REPLY_BYTES
            )
            mode = "legacy"
        else:
            await stack.enter_async_context(http)
            transport = streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MCP_REPLY_BYTES)
            mode = "auto"
        return await stack.enter_async_context(Client(transport, mode=mode, cache=None, validate_tool_results=False))

    def _explain(self, error: BaseException, guard: Guard) -> ToolError:
        """Only the server's own words are passed on. Those of the HTTP library may quote the URL."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ToolError):
            return ToolError(str(error), error.kind, error.code)
        # A status of 400 comes with an error of the protocol, which says more.
        if guard.failure and not (guard.failure.code == 400 and isinstance(error, MCPError)):
            return guard.failure
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return ToolError("the MCP server can't be reached", "http_error", 502)
        if isinstance(error, httpx2.HTTPError | ConnectionClosedError):
            return ToolError("the connection to the MCP server broke", "http_error", 502)
        if isinstance(error, MCPError):
            code = error.code if -(2**63) <= error.code < 2**63 else mcp_types.INTERNAL_ERROR  # orjson's range.
            return ToolError(self._without_secrets(error.message), "mcp_protocol_error", code)
        message = f"the MCP server's reply can't be read ({type(error).__name__})"
        return ToolError(message, "mcp_protocol_error", mcp_types.PARSE_ERROR)

    def _without_secrets(self, message: str) -> str:
        """A server that refuses a credential is apt to quote it."""
        for value in self._headers.values():
            for secret in value, value.rpartition(" ")[2]:
                if len(secret) >= _SHORTEST_SECRET:
                    message = message.replace(secret, "[redacted]")
        return message


async def _list_all(client: Client) -> Listing:
    tools: list[Json] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += map(_listed, page.tools)
        if len(tools) > MAX_TOOLS:
            raise ToolError(f"the MCP server has more than {MAX_TOOLS} tools")
        cursor = page.next_cursor
        if not cursor:
            return Listing(tools, client.instructions or "")


def _listed(tool: mcp_types.Tool) -> Json:
    annotations = tool.annotations.model_dump(by_alias=True, exclude_none=True) if tool.annotations else None
    listed: Json = {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
    listed["annotations"] = annotations
    try:
        orjson.dumps([[[[[listed]]]]])  # An event has it this many levels down.
    except orjson.JSONEncodeError as error:
        raise ToolError(f"the MCP server lists a tool whose schema can't be stored: {error}") from None
    return listed


def _text_of(result: mcp_types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)  # orjson refuses long integers.
    return "\n".join(map(_block_text, result.content))


def _block_text(block: mcp_types.ContentBlock) -> str:
    if isinstance(block, mcp_types.TextContent):
        return block.text
    if isinstance(block, mcp_types.ResourceLink):
        return f"[{block.name}]({block.uri})"
    if isinstance(block, mcp_types.EmbeddedResource) and isinstance(block.resource, mcp_types.TextResourceContents):
        return block.resource.text
    return f"[A result of type {block.type} is left out: only text is passed on.]"
