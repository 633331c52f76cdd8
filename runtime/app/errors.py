"""Any failure as an HTTP reply, in the shape of the API that was asked."""

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from runtime.api.conventions import Conventions
from runtime.app.left_out import advice_for
from runtime.errors import ApiError, as_api_error, client_left
from runtime.transport.exchange import json_response

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}


def explain(failure: Exception, path: str) -> ApiError:
    """Like `as_api_error`, and also for what the web framework raises."""
    if isinstance(failure, RequestValidationError):
        fault = failure.errors()[0]
        param = str(fault["loc"][-1])
        return ApiError(400, "invalid_request", f"{param}: {fault['msg']}", param)
    if isinstance(failure, HTTPException):
        advice = advice_for(path) if failure.status_code == 404 else None
        return ApiError(failure.status_code, failure.detail.lower().replace(" ", "_"), advice or failure.detail)
    if isinstance(failure, ClientDisconnect):
        return client_left()
    return as_api_error(failure)


def error_response(error: ApiError, cause: Exception, conventions: Conventions, request_id: str) -> Response:
    body = conventions.error_body(error)
    if conventions.repeats_request_id:
        body["request_id"] = request_id
    response = json_response(body, error.status, _HEADERS_BY_STATUS.get(error.status))
    if error.status in (429, 503):
        response.headers["Retry-After"] = str(error.retry_after)
    if isinstance(cause, HTTPException) and cause.headers:
        response.headers.update(cause.headers)
    return response
