"""Every failure in OpenAI's error shape."""

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.api.exchange import json_response
from runtime.errors import ApiError, client_left
from runtime.logs import log

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, InvalidRequestError):
        return ApiError(400, error.code or "invalid_request", str(error), error.param)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return ApiError(400, "invalid_request", f"{fault['loc'][-1]}: {fault['msg']}", str(fault["loc"][-1]))
    if isinstance(error, HTTPException):
        return ApiError(error.status_code, error.detail.lower().replace(" ", "_"), error.detail)
    if isinstance(error, ClientDisconnect):
        return client_left()
    log.error("A request failed unexpectedly", exc_info=error)
    return ApiError(500, "internal_error", "the server failed; its log has the cause")


def error_body(error: ApiError) -> Json:
    kind = _TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "server_error")
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def error_response(error: ApiError) -> Response:
    return json_response(error_body(error), error.status, _HEADERS.get(error.status))
