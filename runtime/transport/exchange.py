"""One HTTP request's surroundings, and waiting for a job while its client may leave."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import orjson
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from runtime.allowance import Allowance
from runtime.generation.caller import Caller
from runtime.generation.job import Job
from runtime.limits import MAX_JSON_VALUES
from runtime.settings import Settings
from runtime.tenants.tenant import Tenant
from runtime.transport.connection import Connection

SCOPE_KEY = "descant.exchange"


@dataclass(slots=True)
class Exchange:
    caller: Caller
    connection: Connection
    send: Send
    settings: Settings
    allowance: Allowance
    """For the body, and for the stored items and sealed reasoning that it brings in."""
    identify: Callable[[], Tenant]
    """Whose the request's key is now. Raises if it has been revoked."""
    is_admin: bool = False
    body_digest: bytes = b""
    """Set only on a server that calls MCP servers, where a retry has to be recognised."""

    @staticmethod
    def of(request: Request) -> "Exchange":
        return cast(Exchange, request.scope[SCOPE_KEY])

    async def wait(self, *futures: asyncio.Future[Any], seconds: float | None = None) -> None:
        """Until one of the futures is done, the time is up or the client has gone."""
        await asyncio.wait([*futures, self.connection.lost], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)

    async def wait_for_end(self, job: Job) -> None:
        """For a reply that is sent whole. The job is cancelled if the client leaves first."""
        try:
            await self.wait(job.ended)
        finally:
            self.abandon(job)

    def abandon(self, job: Job) -> None:
        """Cancels the job if it is still running."""
        job.cancel("slow_client" if self.connection.was_dropped else "disconnect")


class AlreadySent(Response):
    """What a route returns when it has written its reply itself."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pass


def request_allowance(settings: Settings) -> Allowance:
    return Allowance("the request, with all that it refers to,", settings.max_body_mb << 20, MAX_JSON_VALUES)


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, "application/json")
