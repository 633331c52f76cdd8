"""`python -m runtime.sandbox_server`: the Python sandbox as an MCP server, for `--tool-server` in another pod."""

import asyncio
import secrets
import sys
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import CallToolResult, TextContent
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from runtime.errors import ApiError, StartupError
from runtime.process.flags import parse_sandbox_flags
from runtime.settings import Settings
from runtime.telemetry import logs
from runtime.tools.outcome import ToolError, shortened
from runtime.tools.sandbox.containers import Containers
from runtime.transport.keys import bearer_key, is_among
from runtime.transport.origins import Origins

# Descant shortens a result to its own limit. This one only keeps the reply within what Descant reads.
_MAX_CHARACTERS = 1_000_000


def python_server(containers: Containers) -> MCPServer:
    """It has no instructions, so gpt-oss is given the description that it was trained with."""
    server = MCPServer("python", log_level="WARNING")

    @server.tool()
    async def python(code: str, context: Context[Any, Any]) -> CallToolResult:
        """Runs Python code. Calls with the same `client_id` in `_meta` share their variables and files."""
        key = (context.request_context.meta or {}).get("client_id") or secrets.token_hex(16)
        try:
            return _result(await containers.run(str(key), code), is_error=False)
        except ToolError as error:
            return _result(str(error), is_error=True)

    return server


def _result(text: str, is_error: bool) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=shortened(text, _MAX_CHARACTERS))], is_error=is_error)


class _Gate:
    """Asks for the key. Without one, which only loopback allows, it keeps web pages out."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._key = settings.sandbox_key
        self._origins = Origins(settings, has_keys=bool(settings.sandbox_key))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if scope["type"] != "lifespan":
                self._check(dict(scope["headers"]))
        except ApiError as refusal:
            app = PlainTextResponse(str(refusal), refusal.status)
        await app(scope, receive, send)

    def _check(self, headers: dict[bytes, bytes]) -> None:
        self._origins.check(headers)
        if self._key and not is_among(self._key, [bearer_key(headers)]):
            raise ApiError(401, "invalid_api_key", "send the sandbox's key as `Authorization: Bearer KEY`")


async def serve(settings: Settings) -> None:
    containers = await Containers.open(settings)
    logs.log.info("Serving the Python sandbox at http://%s:%d/mcp", settings.host, settings.port)
    app = _Gate(python_server(containers).streamable_http_app(host=settings.host), settings)
    try:
        await uvicorn.Server(uvicorn.Config(app, settings.host, settings.port, ws="none", log_level="warning")).serve()
    finally:
        await containers.pool.close()


def main() -> None:
    settings = parse_sandbox_flags(sys.argv[1:])
    logs.configure("info")
    try:
        asyncio.run(serve(settings))
    except StartupError as error:
        sys.exit(f"descant: Can't start: {error}")


if __name__ == "__main__":
    main()
