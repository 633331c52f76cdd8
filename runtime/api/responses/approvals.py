"""The calls that a request's input approves. Each approval runs its call once, however often it is sent."""

import functools
import hashlib
from collections.abc import Collection, Sequence

import orjson

from parsers.errors import InvalidRequestError
from runtime.agent.assignment import Approval
from runtime.allowance import Allowance
from runtime.api.body import read_if_valid
from runtime.api.responses.tool_items import Decision, McpItem
from runtime.responses.backend import Backend
from runtime.store.entries import Entry
from runtime.tools.outcome import Outcome, refusal

_SPENT = refusal("an earlier request has already made this call, whose result is not known here; don't repeat it")


def approvals_in(
    entries: Sequence[Entry], served: Collection[str], owners: Sequence[str], allowance: Allowance, backend: Backend
) -> list[Approval]:
    """`served` are the labels of the request's MCP servers.

    `owners` are the tenant's own, and then those that it has adopted, under which an approval may have been spent.
    """
    approvals = []
    for request in _approved_requests(entries):
        if request.server_label not in served:
            label = request.server_label[:64]
            raise InvalidRequestError(f"tools: a call to {label!r} is approved, but that server is not served", "tools")
        keys = [_key(owner, request) for owner in owners]
        spend = functools.partial(_spend, keys, owners[0], allowance, backend)
        approvals.append(Approval(request.id or "", keys[0], request.call, spend))
    return approvals


def approved_item_id(key: str) -> str:
    """The id of the `mcp_call` that really ran, by which a repeated approval finds its result."""
    return f"mcp_{key}"


def _key(owner: str, request: McpItem) -> str:
    named = orjson.dumps([owner, request.id, request.server_label, request.name, request.arguments])
    return hashlib.sha256(named).hexdigest()[:32]


async def _spend(keys: Sequence[str], owner: str, allowance: Allowance, backend: Backend) -> Outcome | None:
    if await backend.approvals.spend(*keys):
        return None
    for stored in (await backend.responses.items(owner, list(map(approved_item_id, keys)), allowance)).values():
        if earlier := read_if_valid(McpItem, Entry.loads(stored).item):
            return Outcome(earlier.result, earlier.error or None)
    return _SPENT


def _approved_requests(entries: Sequence[Entry]) -> list[McpItem]:
    """The requests that were approved since the model last wrote, and that no `mcp_call` has answered."""
    requests: dict[str | None, McpItem] = {}
    approved: dict[str, McpItem] = {}
    answered = set()
    for entry in entries:
        item = entry.item
        if item["type"] == "mcp_approval_request" and (request := read_if_valid(McpItem, item)):
            requests[request.id] = request
        elif item["type"] == "mcp_approval_response":
            decision = read_if_valid(Decision, item)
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
