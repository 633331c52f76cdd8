"""What every request passes: its id, the API key check, the error shape and the log line."""

import datetime
import hashlib
import re
import secrets
from time import monotonic

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runtime.allowance import Allowance
from runtime.api.connection import Connection
from runtime.api.errors import as_api_error, error_response
from runtime.api.exchange import SCOPE_KEY, Exchange
from runtime.api.state import ServerState
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.limits import MAX_JSON_VALUES
from runtime.logs import log_request

_OPEN_PATHS = {"/health", "/ready", "/metrics"}
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def key_digest(key: bytes) -> str:
    """Stored rows carry this as their owner, so it must never change."""
    return hashlib.sha256(b"descant owner\0" + key).hexdigest()[:32]


class Gate:
    def __init__(self, app: ASGIApp, state: ServerState) -> None:
        self._app, self._state = app, state
        self._owners = {key_digest(key.encode()) for key in state.settings.api_keys}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        request_id = _matching(_REQUEST_ID, headers.get(b"x-request-id")) or f"req_{secrets.token_hex(12)}"
        traceparent = _matching(_TRACEPARENT, headers.get(b"traceparent"))
        caller = Caller(traceparent=traceparent, has_left=Connection.of(scope).lost.done)
        is_open = scope["path"].removeprefix(scope["root_path"]) in _OPEN_PATHS
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(b"x-request-id", request_id.encode())]
                added += [(b"connection", b"close")] if self._state.draining else []
                message = {**message, "headers": [*message["headers"], *added]}
            await send(message)

        settings = self._state.settings
        allowance = Allowance("the request, with all that it refers to,", settings.max_body_mb << 20, MAX_JSON_VALUES)
        scope[SCOPE_KEY] = Exchange(caller, Connection.of(scope), send_with_id, settings, allowance)
        self._state.open_requests += not is_open
        try:
            if not is_open:
                caller.owner = self._authenticate(headers.get(b"authorization", b""))
            await self._app(scope, receive, send_with_id)
        except Exception as failure:
            error = as_api_error(failure)
            failure.__traceback__ = None  # Its frames hold the failure, and that cycle would keep the whole request.
            caller.log_fields["error"] = error.code
            if status:  # Too late for a status. Breaking the connection keeps the reply from looking whole.
                Connection.of(scope).transport.close()
            else:
                self._state.metrics.refusals[error.code] += 1
                response = error_response(error)
                response.headers.update(failure.headers or {} if isinstance(failure, HTTPException) else {})
                await response(scope, receive, send_with_id)
        finally:
            del scope[SCOPE_KEY]  # `send` leads back to the scope, and a cycle would wait for a full collection.
            if not is_open:
                self._state.open_requests -= 1
                self._record(scope, request_id, status, caller)

    def _authenticate(self, authorization: bytes) -> str:
        if not self._owners:
            return ""
        scheme, _, key = authorization.partition(b" ")
        owner = key_digest(key.strip())  # Comparing digests tells a guesser nothing by its timing.
        if scheme.lower() != b"bearer" or owner not in self._owners:
            raise ApiError(401, "invalid_api_key", "send a valid API key as `Authorization: Bearer KEY`")
        return owner

    def _record(self, scope: Scope, request_id: str, status: int, caller: Caller) -> None:
        self._state.metrics.responses[str(status)] += 1
        fields = {
            "time": datetime.datetime.now(datetime.UTC),
            "request_id": request_id,
            "method": scope["method"],
            "path": scope["path"][:200],
            "status": status,
            "duration_ms": round((monotonic() - caller.arrived) * 1000, 1),
        }
        if caller.traceparent:
            fields["trace_id"] = caller.traceparent.split("-")[1]
        log_request(fields | caller.log_fields)


def _matching(pattern: re.Pattern[bytes], header: bytes | None) -> str | None:
    return header.decode() if header and pattern.fullmatch(header) else None
