"""Reads the items of tools with a type of their own back as the calls and results that the model wrote and saw.

One item holds both a call that the server ran and its result. The results of a generation have to follow all of its
calls, so they wait until an item comes that belongs to the next generation. A call that needed approval is spread over
three items: the request is the call, and its result is the later `mcp_call`, or else the refusal.

Clients send these items back unchecked. One that doesn't fit is passed on, for `foreign_items.py` to make the best of.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from parsers.conversation import Call, Json
from parsers.errors import InvalidRequestError
from parsers.format import Format
from runtime.api.body import Shape
from runtime.api.responses.hosted.client_tools import CLIENT_TOOLS, arguments_of
from runtime.api.responses.hosted.declared import read_if_valid
from runtime.api.responses.hosted.naming import browser_address, python_address, read_item_id
from runtime.store.entries import Entry
from runtime.tools.outcome import error_text

_SERVER_TYPES = {"mcp_call", "mcp_approval_request", "code_interpreter_call", "web_search_call"}
_CLIENT_CALL_TYPES = {f"{kind}_call" for kind in CLIENT_TOOLS}
_TYPES = {*_SERVER_TYPES, *_CLIENT_CALL_TYPES, "mcp_approval_response", "tool_search_output"}
_UNFINISHED = "[The call did not finish.]"
_UNAPPROVED = "[The call was not run, because the user has not approved it.]"
_NO_OUTPUT = "[The code printed nothing.]"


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
    def result(self) -> str:
        if self.error:
            return error_text(self.error)
        return _UNFINISHED if self.output is None else self.output


class _Decision(Shape):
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

    @property
    def result(self) -> str:
        return self.results[0].snippet if self.results else _UNFINISHED


@dataclass(slots=True)
class _Exchange:
    call: Call
    result: str


def as_plain_calls(entries: Sequence[Entry], model_format: Format) -> Iterable[Entry]:
    if _TYPES.isdisjoint(entry.item["type"] for entry in entries):
        return entries
    return _restated(entries, model_format)


def approved_calls(history: Sequence[Entry]) -> list[McpItem]:
    """The requests that were approved since the model last wrote, and have not been run."""
    requests: dict[str | None, McpItem] = {}
    approved: dict[str, McpItem] = {}
    answered = set()
    for entry in history:
        item = entry.item
        if item["type"] == "mcp_approval_request" and (request := read_if_valid(McpItem, item)):
            requests[request.id] = request
        elif item["type"] == "mcp_approval_response":
            decision = read_if_valid(_Decision, item)
            if decision is None or decision.approval_request_id not in requests:
                rule = "an mcp_approval_response needs approve, and the id of an earlier mcp_approval_request"
                raise InvalidRequestError(f"input: {rule}", "input")
            approved.pop(decision.approval_request_id, None)
            if decision.approve and decision.approval_request_id not in answered:
                approved[decision.approval_request_id] = requests[decision.approval_request_id]
        elif item["type"] == "mcp_call" and isinstance(request_id := item.get("approval_request_id"), str):
            answered.add(request_id)
            approved.pop(request_id, None)
        elif item["type"] == "reasoning" or item.get("role") == "assistant":
            approved.clear()
    return list(approved.values())


def shown_pages(history: Sequence[Entry]) -> list[str]:
    """What the browser has answered."""
    items = (read_if_valid(_SearchItem, entry.item) for entry in history if entry.item["type"] == "web_search_call")
    return [item.result for item in items if item]


def _restated(entries: Sequence[Entry], model_format: Format) -> Iterator[Entry]:
    approval_results = _approval_results(entries)
    waiting_results: list[Entry] = []
    recorded_ids: set[str] = set()
    """Of the calls that the last record has, all of which one generation made. Some clients drop an item's id."""
    for entry in entries:
        item = entry.item
        if item["type"] == "mcp_call" and str(item.get("approval_request_id")) in approval_results:
            continue
        exchange = _exchange(item, model_format, approval_results) if item["type"] in _SERVER_TYPES else None
        _, position = read_item_id(item.get("id"))
        is_same_generation = position > 0 or str(item.get("call_id")) in recorded_ids
        if not is_same_generation:
            yield from waiting_results
            waiting_results = []
        if entry.record:
            recorded_ids = {part["id"] for part in entry.record.get("parts", ()) if "id" in part}
        if exchange:
            yield Entry(_call_item(exchange.call), entry.record)
            waiting_results.append(Entry(_result_item(exchange.call.id, exchange.result)))
        else:
            yield _client_entry(entry)
    yield from waiting_results


def _approval_results(entries: Sequence[Entry]) -> dict[str, str]:
    """What the model reads for each request for approval, by the request's id."""
    results = {}
    for entry in entries:
        item = entry.item
        if item["type"] == "mcp_approval_request" and item["id"]:
            results[item["id"]] = _UNAPPROVED
        elif item["type"] == "mcp_approval_response":
            decision = read_if_valid(_Decision, item)
            if decision and not decision.approve and results.get(decision.approval_request_id) == _UNAPPROVED:
                reason = f" The reason: {decision.reason}" if decision.reason else ""
                results[decision.approval_request_id] = f"[The user refused this call.{reason}]"
        elif item["type"] == "mcp_call":
            call = read_if_valid(McpItem, item)
            if call and call.approval_request_id and call.approval_request_id in results:
                results[call.approval_request_id] = call.result
    return results


def _exchange(item: Json, model_format: Format, approval_results: dict[str, str]) -> _Exchange | None:
    call_id, _ = read_item_id(item["id"])
    if item["type"] == "code_interpreter_call":
        code = read_if_valid(_CodeItem, item)
        if code is None or (code.outputs is None and code.status == "completed"):
            return None
        return _Exchange(_python_call(call_id, code, model_format), _printed(code))
    if item["type"] == "web_search_call":
        search = read_if_valid(_SearchItem, item)
        if search is None:
            return None
        namespace, name = browser_address(model_format, search.name)
        return _Exchange(Call(call_id, name, search.arguments, namespace), search.result)
    mcp = read_if_valid(McpItem, item)
    if mcp is None:
        return None
    result = mcp.result if item["type"] == "mcp_call" else approval_results.get(item["id"], _UNAPPROVED)
    return _Exchange(Call(call_id, mcp.name, mcp.arguments, mcp.server_label), result)


def _python_call(call_id: str, item: _CodeItem, model_format: Format) -> Call:
    namespace, name = python_address(model_format)
    if model_format.has_built_in_tools:
        return Call(call_id, name, item.code, namespace, raw=True)
    return Call(call_id, name, item.arguments or orjson.dumps({"code": item.code}).decode(), namespace)


def _printed(item: _CodeItem) -> str:
    if item.outputs is None:
        return _UNFINISHED
    return "".join(output.logs for output in item.outputs) or _NO_OUTPUT


def _client_entry(entry: Entry) -> Entry:
    item = entry.item
    call_id = str(item.get("call_id") or "")
    if item["type"] in _CLIENT_CALL_TYPES:
        kind = item["type"].removesuffix("_call")
        if arguments := arguments_of(kind, item):
            return Entry(_call_item(Call(call_id, kind, arguments)), entry.record)
    if item["type"] == "tool_search_output" and not item.get("tools"):
        return Entry(_result_item(call_id, "[No tools were found.]"))
    if item["type"] == "apply_patch_call_output" and item.get("status") == "failed":
        return Entry(_result_item(call_id, error_text(item.get("output") or "the patch was not applied")))
    return entry


def _call_item(call: Call) -> Json:
    named = {"call_id": call.id, "name": call.name, "namespace": call.namespace}
    if call.raw:
        return named | {"type": "custom_tool_call", "input": call.arguments}
    return named | {"type": "function_call", "arguments": call.arguments}


def _result_item(call_id: str, text: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text}
