"""What every request passes: its id, the checks of its origin and its API key, the error shape and the log line."""

import contextlib
import functools
import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping, Set

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runtime.api.accounting import account_for
from runtime.api.conventions import OPENAI, Conventions
from runtime.api.state import ServerState
from runtime.app import sessions
from runtime.app.errors import error_response, explain
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.store.database import StoreUnavailableError
from runtime.tenants.tenant import Tenant
from runtime.transport.connection import Connection
from runtime.transport.exchange import SCOPE_KEY, Exchange, request_allowance
from runtime.transport.keys import is_among
from runtime.transport.origins import Origins

_ADMIN_PATHS = {"/flush_cache"}
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_SESSION_HEADERS = b"session-id", b"session_id", b"x-claude-code-session-id", b"x-session-affinity", b"x-session-id"
_SESSION_NAME = re.compile(rb"[\w.:-]{1,128}")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        state: ServerState,
        conventions_by_path: Mapping[str, Conventions],
        open_paths: Set[str],
        direct_posts: Iterable[APIRoute],
    ) -> None:
        """A path that starts with none of `conventions_by_path` follows OpenAI's.

        The `open_paths` need no key, are not logged, and don't hold up a drain. The `direct_posts` take only a
        request, and are called from here: FastAPI's routing and middleware would add 3% to an agent's step.
        """
        self._app = app
        self._state = state
        self._conventions_by_path = conventions_by_path
        self._open_paths = open_paths
        self._direct_posts = {route.path: route for route in direct_posts}
        self._origins = Origins(state.settings, has_keys=state.tenants.asks_for_key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        path = scope["path"].removeprefix(scope["root_path"])
        is_open = path in self._open_paths
        conventions = self._conventions_of(path)
        connection = Connection.of(scope)
        caller = Caller(traceparent=_matching(_TRACEPARENT, headers.get(b"traceparent")), has_left=connection.lost.done)
        request_id = _matching(_REQUEST_ID, headers.get(b"x-request-id")) or f"req_{secrets.token_hex(12)}"
        caller.request_id, caller.named_session = request_id, _named_session(headers)
        reply = _Reply(send, request_id, self._state, conventions)

        settings = self._state.settings
        identify = functools.partial(self._identify, headers, conventions)
        exchange = Exchange(caller, connection, reply.send, settings, request_allowance(settings), identify)
        scope = {**scope, SCOPE_KEY: exchange}
        if not is_open:
            self._state.open_requests += 1
            caller.span = self._state.begin_span(caller.traceparent)
        try:
            self._origins.check(headers, is_public=is_open)
            if path in _ADMIN_PATHS:
                self._authenticate_admin(headers)
            elif path.startswith(sessions.PATH) and self._has_admin_key(headers):
                exchange.is_admin = True
            elif not is_open:
                caller.tenant = await self._authenticate(headers, conventions)
            if scope["method"] == "POST" and path in self._direct_posts:
                scope["route"] = self._direct_posts[path]
                response = await scope["route"].endpoint(Request(scope, receive))
                await response(scope, receive, reply.send)
            else:
                await self._app(scope, receive, reply.send)
        except Exception as failure:
            error = explain(failure, path)
            caller.log_refusal(error)
            # A job keeps its error, whose traceback holds the frames that hold the job. Without this line, that cycle
            # would keep the whole request until a full collection.
            failure.__traceback__ = None
            if reply.status or connection.is_switched:
                # Too late for a status. Breaking the connection keeps the reply from looking whole.
                connection.transport.close()
            else:
                self._state.metrics.refusals[error.code] += 1
                await error_response(error, failure, conventions, request_id)(scope, receive, reply.send)
        finally:
            if not is_open:
                self._state.open_requests -= 1
                status = 101 if connection.is_switched else reply.status
                route = scope["route"].path if "route" in scope else None
                account_for(caller, scope["method"], scope["path"], route, status, self._state.metrics)

    def _conventions_of(self, path: str) -> Conventions:
        for prefix, conventions in self._conventions_by_path.items():
            if path.startswith(prefix):
                return conventions
        return OPENAI

    async def _authenticate(self, headers: dict[bytes, bytes], conventions: Conventions) -> Tenant:
        """A request may ask for what a key stored before it was listed, so a new adoption is saved first.

        Once that has failed, no request waits for it: most don't need the store.
        """
        tenants, backend = self._state.tenants, self._state.loaded_backend
        tenant = self._identify(headers, conventions)
        if backend and tenant.owner in tenants.untried_adoptions.values():
            with contextlib.suppress(StoreUnavailableError):
                await backend.share_adoptions()
        return tenant

    def _identify(self, headers: dict[bytes, bytes], conventions: Conventions) -> Tenant:
        tenant = self._state.tenants.identify(conventions.offered_keys(headers), headers)
        if tenant is None:
            raise ApiError(401, "invalid_api_key", f"send a valid API key as {conventions.how_to_give_a_key}")
        return tenant

    def _authenticate_admin(self, headers: dict[bytes, bytes]) -> None:
        """Without an admin key the API key will do, as at SGLang, unless there are several: those are tenants'."""
        if self._state.settings.admin_api_key:
            if not self._has_admin_key(headers):
                raise ApiError(401, "invalid_api_key", f"send the admin key as {OPENAI.how_to_give_a_key}")
            return
        self._identify(headers, OPENAI)
        if self._state.settings.has_several_tenants:
            raise ApiError(403, "admin_key_needed", "with several API keys, this route needs --admin-api-key")

    def _has_admin_key(self, headers: dict[bytes, bytes]) -> bool:
        admin_key = self._state.settings.admin_api_key
        return admin_key is not None and is_among(admin_key, OPENAI.offered_keys(headers))


class _Reply:
    """Adds the gate's headers to a reply, and notes its status."""

    def __init__(self, send: Send, request_id: str, state: ServerState, conventions: Conventions) -> None:
        self.status = 0
        self.request_id = request_id
        self._send = send
        self._state = state
        self._conventions = conventions

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            headers = [*message["headers"], (b"x-request-id", self.request_id.encode())]
            if self._conventions.repeats_request_id:
                headers.append((b"request-id", self.request_id.encode()))
            if self._state.draining:
                headers.append((b"connection", b"close"))
            message = {**message, "headers": headers}
        await self._send(message)


def _named_session(headers: dict[bytes, bytes]) -> str | None:
    """What is not a plain id may be a user's text, so only its hash reaches the log."""
    value = next(filter(None, map(headers.get, _SESSION_HEADERS)), None)
    if value is None:
        return None
    return _matching(_SESSION_NAME, value) or hashlib.sha256(value).hexdigest()[:32]


def _matching(pattern: re.Pattern[bytes], header: bytes | None) -> str | None:
    if header and pattern.fullmatch(header):
        return header.decode()
    return None
