"""`python -m runtime.sandbox_server`: the Python sandbox as an MCP server, for `--tool-server` in another pod."""

import asyncio
import secrets
import sys
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp_types import CallToolResult, TextContent

from runtime import logs
from runtime.errors import StartupError
from runtime.flags import parse_sandbox_flags
from runtime.settings import Settings
from runtime.tools.outcome import ToolError, shortened
from runtime.tools.sandbox.containers import Containers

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


async def serve(settings: Settings) -> None:
    containers = await Containers.open(settings)
    logs.log.info("Serving the Python sandbox at http://%s:%d/mcp", settings.host, settings.port)
    try:
        await python_server(containers).run_streamable_http_async(host=settings.host, port=settings.port)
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
