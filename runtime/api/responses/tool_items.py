"""Reads the items of tools with a type of their own as the calls and results that a model knows.

An item that Descant wrote gives back just what the model wrote and read. Any other, such as one of OpenAI's, is read as
well as it can be. Clients send these items unchecked, so nothing here relies on a field's type.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from parsers.conversation import Call, Json, ToolResult
from parsers.format import Format
from runtime.agent.history import NO_OUTPUT, UNFINISHED
from runtime.agent.hosted import browser_address, python_address
from runtime.api.body import Shape, read_if_valid
from runtime.api.fields import left_out_note
from runtime.api.responses.item_ids import read_item_id
from runtime.prompting.pairing import unpaired_result
from runtime.tools.outcome import error_text

# By each type of call, the field that has its arguments.
CLIENT_CALLS = {
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
    "computer_call": "action",
    "tool_search_call": "arguments",
}
CLIENT_OUTPUTS = (
    *("shell_call_output", "local_shell_call_output", "apply_patch_call_output"),
    *("computer_call_output", "tool_search_output"),
)
# By each type of call, the fields that have its arguments and its result.
HOSTED_CALLS = {
    "web_search_call": ("action", "results"),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
    "mcp_call": ("arguments", "output"),
    "mcp_approval_request": ("arguments", "output"),
}
_BOOKKEEPING = ("image_generation_call", "mcp_list_tools", "mcp_approval_response")
UNCHECKED_TYPES = ("agent_message", *CLIENT_CALLS, *CLIENT_OUTPUTS, *HOSTED_CALLS, *_BOOKKEEPING)

_UNAPPROVED = "[The call was not run, because the user has not approved it.]"


class McpItem(Shape):
    """An `mcp_call` or an `mcp_approval_request`."""

    id: str | None = None
    server_label: str
    name: str
    arguments: str
    output: str | None = None
    error: Any = None
    approval_request_id: str | None = None

    @property
    def call(self) -> Call:
        return Call(read_item_id(self.id)[0], self.name, self.arguments, self.server_label)

    @property
    def result(self) -> str:
        if self.error:
            return error_text(self.error)
        return UNFINISHED if self.output is None else self.output


class Decision(Shape):
    approval_request_id: str
    approve: bool
    reason: str | None = None


class _CodeOutput(Shape):
    logs: str = ""


class _CodeItem(Shape):
    code: str
    outputs: list[_CodeOutput] | None = None
    status: str | None = None
    arguments: str | None = None


class _SearchResult(Shape):
    snippet: str


class _SearchItem(Shape):
    name: str
    arguments: str
    results: list[_SearchResult] | None = None


def hosted_call(item: Json, model_format: Format, approval_results: Mapping[str, str]) -> tuple[Call, str] | None:
    """The call and its result, for one of the `HOSTED_CALLS`. Another server's is left out unless it has a result."""
    kind = item["type"]
    call_id, _ = read_item_id(item["id"])
    if kind == "code_interpreter_call":
        code = read_if_valid(_CodeItem, item)
        if code and (code.outputs is not None or code.status != "completed"):
            return _python_call(call_id, code, model_format)
    elif kind == "web_search_call":
        if search := read_if_valid(_SearchItem, item):
            namespace, name = browser_address(model_format, search.name)
            return Call(call_id, name, search.arguments, namespace), shown_page(item) or UNFINISHED
    elif kind != "file_search_call" and (mcp := read_if_valid(McpItem, item)):
        return mcp.call, mcp.result if kind == "mcp_call" else approval_results.get(item["id"], _UNAPPROVED)
    arguments_field, result_field = HOSTED_CALLS[kind]
    result = item.get(result_field) or item.get("error")
    return (_call(item, arguments_field, kind), _as_text(result)) if result else None


def shown_page(item: Json) -> str | None:
    search = read_if_valid(_SearchItem, item)
    return search.results[0].snippet if search and search.results else None


def results_of_approvals(items: Sequence[Json]) -> dict[str, str]:
    """By the id of each request for approval, what the model reads: a later `mcp_call`'s result, or why none came."""
    results = {}
    for item in items:
        if item["type"] == "mcp_approval_request" and item["id"]:
            results[item["id"]] = _UNAPPROVED
        elif item["type"] == "mcp_approval_response":
            decision = read_if_valid(Decision, item)
            if decision and not decision.approve and results.get(decision.approval_request_id) == _UNAPPROVED:
                reason = f" The reason: {decision.reason}" if decision.reason else ""
                results[decision.approval_request_id] = f"[The user refused this call.{reason}]"
        elif item["type"] == "mcp_call":
            call = read_if_valid(McpItem, item)
            if call and call.approval_request_id and call.approval_request_id in results:
                results[call.approval_request_id] = call.result
    return results


def client_call(item: Json) -> Call:
    """Without the fields that were added to what the model wrote, to fill the item's shape."""
    field = CLIENT_CALLS[item["type"]]
    given = item.get(field)
    if isinstance(given, dict) and item["type"] not in ("tool_search_call", "computer_call"):
        written = {name: value for name, value in given.items() if value not in (None, {})}
        if written.get("type") == "exec":
            del written["type"]
        item = item | {field: written}
    return _call(item, field, str(item.get("call_id") or ""))


def client_result(item: Json) -> ToolResult:
    kind = item["type"]
    call_id = item.get("call_id")
    if "call_id" not in item and kind == "local_shell_call_output":  # It may have its call's id as its own.
        call_id = item["id"]
    if kind == "computer_call_output":
        text = left_out_note("computer_screenshot")
    elif kind == "tool_search_output" and not item.get("tools"):
        text = "[No tools were found.]"
    elif kind == "apply_patch_call_output" and item.get("status") == "failed":
        text = error_text(item.get("output") or "the patch was not applied")
    else:
        text = _as_text(item.get("output") or item.get("tools") or item.get("status") or "")
    return unpaired_result(str(call_id or ""), [text])


def agent_text(item: Json) -> str:
    content = item.get("content") or []
    lines = [_part_text(part) for part in content] if isinstance(content, list) else [_as_text(content)]
    if author := item.get("author"):
        lines.insert(0, f"Message from the agent {author}:")
    return "\n".join(lines)


def _python_call(call_id: str, item: _CodeItem, model_format: Format) -> tuple[Call, str]:
    namespace, name = python_address(model_format)
    printed = UNFINISHED if item.outputs is None else "".join(output.logs for output in item.outputs) or NO_OUTPUT
    if model_format.has_built_in_tools:
        return Call(call_id, name, item.code, namespace, raw=True), printed
    return Call(call_id, name, item.arguments or _as_text({"code": item.code}), namespace), printed


def _call(item: Json, arguments_field: str, call_id: str) -> Call:
    arguments = item.get(arguments_field) or {}
    if arguments_field != "arguments" and not isinstance(arguments, dict):
        arguments = {arguments_field: arguments}
    return Call(call_id, str(item.get("name") or item["type"].removesuffix("_call")), _as_text(arguments))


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
