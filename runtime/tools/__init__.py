"""The tools that the server runs itself: MCP servers, the Python sandbox and tool servers."""
