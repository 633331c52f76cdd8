"""Keeps an SDK's own retry from running an MCP server's tool again.

A client or its proxy may time out while a loop runs, and the SDKs then send the request again without telling their
user. So a request that loses its client after such a call leaves its digest in the store, where the retry finds it on
any replica. A request that the user sends again is not marked as a retry, and runs.
"""

import contextlib
import hashlib

from fastapi import Request

from parsers.errors import InvalidRequestError
from runtime.agent.assignment import Assignment
from runtime.agent.loop import AgentLoop
from runtime.api.state import ServerState
from runtime.store.database import StoreUnavailableError
from runtime.transport.exchange import Exchange

_RETRY_COUNT = "x-stainless-retry-count"  # OpenAI's and Anthropic's SDKs send it, in every language.
_REFUSAL = (
    "an earlier attempt at this request had called an MCP server's tool when its connection ended, so the retry is not "
    "run; check what the tool did, and use a longer timeout or a stream"
)


async def refuse_harmful_retry(request: Request, assignment: Assignment) -> None:
    if not assignment.hosted.mcp_servers or request.headers.get(_RETRY_COUNT, "0") == "0":
        return
    with contextlib.suppress(StoreUnavailableError):  # The request may need no store otherwise.
        if await ServerState.of(request).backend.approvals.take_back(_key(request)):
            raise InvalidRequestError(_REFUSAL, code="tool_already_called")


async def wait_for_whole_reply(request: Request, loop: AgentLoop) -> None:
    """Returns once the loop has wound up. It is cancelled if the client leaves."""
    await Exchange.of(request).wait_for_end(loop)
    if loop.cancelled and loop.has_unguarded_effect:
        with contextlib.suppress(StoreUnavailableError):
            await ServerState.of(request).backend.approvals.spend(_key(request))
    await loop.ended


def _key(request: Request) -> str:
    exchange = Exchange.of(request)
    return hashlib.sha256(exchange.caller.owner.encode() + exchange.body_digest).hexdigest()[:32]
