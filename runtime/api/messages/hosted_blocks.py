"""The two blocks of a call that the server runs, in both directions. They restore just what the model wrote and read.

| The model calls | Its block | The result's block |
|---|---|---|
| `python` | `server_tool_use` named `code_execution` | `code_execution_tool_result` |
| `browser.search` | `server_tool_use` named `web_search` | `web_search_tool_result`, with the page's links |
| another action of the browser | the same, with the input `{ACTION: arguments}` | the same, with that one page |
| an MCP server's tool | `mcp_tool_use` | `mcp_tool_result` |

A page's text is sealed in its first result. Where there is no result to hold it, the block has a field `text`.
"""

import re
from typing import Any

import orjson

from parsers.browsing import links_of, page_of
from parsers.conversation import Call, Json
from parsers.format import Format
from runtime.agent.calls import TOO_MANY_SEARCHES
from runtime.agent.history import NO_OUTPUT
from runtime.agent.hosted import MCP, PYTHON, browser_address, python_address
from runtime.agent.writer import HostedCall
from runtime.api.messages.blocks import HostedResultBlock, HostedUseBlock
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.tool_input import arguments_of, input_json
from runtime.tools.outcome import Outcome

_OWN_ID = re.compile(r"(?:srv|mcp)toolu_([0-9a-f]{24,30})")


def use_block(call: HostedCall) -> tuple[Json, str]:
    """The block with an empty input, and its input as JSON."""
    written = orjson.dumps(call.parsed_arguments).decode() if call.is_raw else input_json(call.arguments)
    block = {"type": "server_tool_use", "id": _block_id(call), "input": {}}
    if call.kind == MCP:
        return block | {"type": "mcp_tool_use", "name": call.name, "server_name": call.host}, written
    if call.kind == PYTHON:
        return block | {"name": "code_execution"}, written
    if call.name != "search":
        written = f"{{{orjson.dumps(call.name).decode()}:{written}}}"
    return block | {"name": "web_search"}, written


def result_block(call: HostedCall, outcome: Outcome, signatures: Signatures) -> Json:
    has_failed = outcome.error is not None
    if call.kind == MCP:
        content = [{"type": "text", "text": outcome.text}]
        return {"type": "mcp_tool_result", "tool_use_id": _block_id(call), "is_error": has_failed, "content": content}
    if call.kind == PYTHON:
        result = {"type": "code_execution_result", "stdout": "", "stderr": "", "return_code": int(has_failed)}
        result |= {"stderr" if has_failed else "stdout": outcome.text, "content": []}
        return {"type": "code_execution_tool_result", "tool_use_id": _block_id(call), "content": result}
    return {"type": "web_search_tool_result", "tool_use_id": _block_id(call)} | _search_fields(outcome, signatures)


def read_call(block: HostedUseBlock, model_format: Format) -> Call | None:
    """None for a tool that only Anthropic has."""
    call_id, given = read_call_id(block.id), block.input or {}
    if block.type == "mcp_tool_use":
        return Call(call_id, block.name, arguments_of(given), block.server_name)
    if block.name == "code_execution":
        namespace, name = python_address(model_format)
        if model_format.has_built_in_tools:
            return Call(call_id, name, str(given.get("code", "")), namespace, raw=True)
        return Call(call_id, name, arguments_of(given), namespace)
    if block.name != "web_search":
        return None
    action = "search"
    if len(given) == 1 and all(isinstance(value, dict) for value in given.values()):
        ((action, given),) = given.items()
    namespace, name = browser_address(model_format, action)
    return Call(call_id, name, arguments_of(given), namespace)


def read_result(block: HostedResultBlock, signatures: Signatures) -> str:
    """The text that the model read. A search that Anthropic ran is encrypted, but for its titles and URLs."""
    content = block.content
    if block.text is not None:
        return block.text
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        if "error_code" in content:
            return f"Error: {content['error_code']}"
        return f"{content.get('stdout') or ''}{content.get('stderr') or ''}" or NO_OUTPUT
    if signed := signatures.open(block.seal):
        return signed.text
    return "\n".join(_line(part) for part in content or ())


def read_call_id(block_id: str) -> str:
    own = _OWN_ID.fullmatch(block_id)
    return f"call_{own[1]}" if own else block_id


def _block_id(call: HostedCall) -> str:
    return ("mcptoolu_" if call.kind == MCP else "srvtoolu_") + call.id.removeprefix("call_")


def _search_fields(outcome: Outcome, signatures: Signatures) -> Json:
    if outcome.error:
        code = "max_uses_exceeded" if outcome is TOO_MANY_SEARCHES else "unavailable"
        return {"content": {"type": "web_search_tool_result_error", "error_code": code}, "text": outcome.text}
    page = page_of(outcome.text)
    links = [(page.title, page.url)] if page else links_of(outcome.text)
    results = [
        {"type": "web_search_result", "title": title, "url": url, "encrypted_content": ""} for title, url in links
    ]
    if not results:
        return {"content": [], "text": outcome.text}
    results[0]["encrypted_content"] = signatures.sign(outcome.text, None)
    return {"content": results}


def _line(part: dict[str, Any]) -> str:
    if part.get("type") == "web_search_result":
        return f"{part.get('title')} ({part.get('url')})"
    return str(part.get("text", ""))
