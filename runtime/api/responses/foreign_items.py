"""Items that a history brings from another server, restated as the messages, calls and outputs that a model knows.

- A call to a tool that the client runs, such as `shell_call`, is a function call, and its output is that call's.
- A hosted tool's call is a function call with its output if the item holds a result, and otherwise is left out.
- A message from another agent is a user's message, with a line that says who sent it.
- Bookkeeping, such as a list of MCP tools, is left out.

Their fields are unchecked, so nothing here relies on a field's type.
"""

from typing import Any

import orjson

from parsers.conversation import Json
from runtime.api.fields import left_out_note

# By each type of call, the field that has its arguments.
_CLIENT_CALLS = {
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
    "computer_call": "action",
    "tool_search_call": "arguments",
}
_CLIENT_OUTPUTS = (
    *("shell_call_output", "local_shell_call_output", "apply_patch_call_output"),
    *("computer_call_output", "tool_search_output"),
)
# By each type of call, the fields that have its arguments and its result.
_HOSTED_CALLS = {
    "web_search_call": ("action", "results"),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
    "mcp_call": ("arguments", "output"),
}
_LEFT_OUT = ("image_generation_call", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response")
FOREIGN_TYPES = ("agent_message", *_CLIENT_CALLS, *_CLIENT_OUTPUTS, *_HOSTED_CALLS, *_LEFT_OUT)


def restated(item: Json) -> list[Json]:
    """For an item of one of the `FOREIGN_TYPES`."""
    kind = item["type"]
    if kind == "agent_message":
        return [{"type": "message", "role": "user", "content": _agent_text(item)}]
    if kind in _CLIENT_CALLS:
        return [_call(item, _CLIENT_CALLS[kind], _call_id(item))]
    if kind in _CLIENT_OUTPUTS:
        return [_output(_call_id(item), _client_result(item))]
    if kind in _HOSTED_CALLS:
        arguments_field, result_field = _HOSTED_CALLS[kind]
        result = item.get(result_field) or item.get("error")
        if result:
            return [_call(item, arguments_field, kind), _output(kind, _as_text(result))]
    return []


def _call_id(item: Json) -> str:
    """`local_shell_call_output` may have its call's id as its own."""
    if "call_id" not in item and item["type"] == "local_shell_call_output":
        return str(item["id"] or "")
    return str(item.get("call_id") or "")


def _call(item: Json, arguments_field: str, call_id: str) -> Json:
    arguments = item.get(arguments_field) or {}
    if arguments_field != "arguments" and not isinstance(arguments, dict):
        arguments = {arguments_field: arguments}
    name = str(item.get("name") or item["type"].removesuffix("_call"))
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": _as_text(arguments)}


def _output(call_id: str, text: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text}


def _client_result(item: Json) -> str:
    if item["type"] == "computer_call_output":
        return left_out_note("computer_screenshot")
    return _as_text(item.get("output") or item.get("tools") or item.get("status") or "")


def _agent_text(item: Json) -> str:
    content = item.get("content") or []
    lines = [_part_text(part) for part in content] if isinstance(content, list) else [_as_text(content)]
    if author := item.get("author"):
        lines.insert(0, f"Message from the agent {author}:")
    return "\n".join(lines)


def _part_text(part: Any) -> str:
    """For a server other than OpenAI's, Codex puts plain text in a part of type `encrypted_content`."""
    if not isinstance(part, dict):
        return _as_text(part)
    for field in "text", "encrypted_content":
        if field in part:
            return _as_text(part[field])
    return left_out_note(str(part.get("type"))[:64])


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
