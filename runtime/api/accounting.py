import datetime
from time import monotonic

from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.logs import log_request
from runtime.metrics import Metrics


def account_for(caller: Caller, request_id: str, method: str, path: str, status: int, metrics: Metrics) -> None:
    """Counts a request that has been answered, and writes its log line."""
    metrics.responses[str(status)] += 1
    _log(caller, request_id, method, path, status)


def log_background_end(caller: Caller, request_id: str, error: ApiError | None) -> None:
    """A background response's request was counted and logged when it was answered, before there were any tokens."""
    if error:
        caller.log_refusal(error)
    _log(caller, request_id, "BACKGROUND", "/v1/responses", error.status if error else 200)


def _log(caller: Caller, request_id: str, method: str, path: str, status: int) -> None:
    fields = {
        "time": datetime.datetime.now(datetime.UTC),
        "request_id": request_id,
        "method": method,
        "path": path[:200],
        "status": status,
        "duration_ms": round((monotonic() - caller.arrived) * 1000, 1),
    }
    if caller.tenant.name:
        fields["tenant"] = caller.tenant.name
    if caller.traceparent:
        fields["trace_id"] = caller.traceparent.split("-")[1]
    log_request(fields | caller.log_fields)
