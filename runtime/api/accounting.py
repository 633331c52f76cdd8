"""What the operator gets of each request: its count, its log line and its span."""

import datetime
from time import monotonic

from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.telemetry.logs import log_request
from runtime.telemetry.metrics import Metrics


def account_for(caller: Caller, method: str, path: str, route: str | None, status: int, metrics: Metrics) -> None:
    """For a request that has been answered. `route` is the pattern that its path matched."""
    metrics.responses[str(status)] += 1
    _log(caller, method, path, status)
    _end_span(caller, method, route, status)


def log_background_end(caller: Caller, error: ApiError | None) -> None:
    """A background response's request was counted and logged when it was answered, before there were any tokens."""
    if error:
        caller.log_refusal(error)
    status = error.status if error else 200
    _log(caller, "BACKGROUND", "/v1/responses", status)
    _end_span(caller, "BACKGROUND", "/v1/responses", status)


def _log(caller: Caller, method: str, path: str, status: int) -> None:
    fields = {
        "time": datetime.datetime.now(datetime.UTC),
        "request_id": caller.request_id,
        "method": method,
        "path": path[:200],
        "status": status,
        "duration_ms": round((monotonic() - caller.arrived) * 1000, 1),
    }
    traceparent = caller.span.traceparent if caller.span else caller.traceparent
    if_known = {
        "tenant": caller.tenant.name,
        "session": caller.named_session,
        "model": caller.model_name[:200],
        "trace_id": traceparent and traceparent.split("-")[1],
    }
    log_request(fields | {name: value for name, value in if_known.items() if value} | caller.log_fields)


def _end_span(caller: Caller, method: str, route: str | None, status: int) -> None:
    if caller.span is None:
        return
    is_http = method not in ("WS", "BACKGROUND")
    caller.span.rename(f"{method} {route}" if route else method)
    attributes = {
        "http.request.method": method if is_http else None,
        "http.route": route,
        "http.response.status_code": status,
        "gen_ai.conversation.id": caller.log_fields.get("session", caller.named_session),
        "descant.request_id": caller.request_id,
        "descant.tenant": caller.tenant.name or None,
    }
    caller.span.end(attributes, caller.log_fields.get("error") if status >= 500 else None)
