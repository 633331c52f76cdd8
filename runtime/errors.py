from parsers.errors import InvalidRequestError
from runtime.telemetry.logs import log


class ApiError(Exception):
    """A failure with its own HTTP status. The caller's plain mistakes are `parsers.errors.InvalidRequestError`."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None, retry_after: int = 1) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.retry_after = retry_after
        """In seconds, for a 429 or a 503."""

    @property
    def kind(self) -> str:
        """The broad class of the failure, in OpenAI's words."""
        if self.status == 401:
            return "authentication_error"
        if self.status == 429:
            return "rate_limit_error"
        return "invalid_request_error" if self.status < 500 else "server_error"


class StartupError(Exception):
    """The server can't start, for a reason that the message gives in full."""


def as_api_error(error: Exception) -> ApiError:
    """What is not the caller's to know goes to the log."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, InvalidRequestError):
        return ApiError(400, error.code or "invalid_request", str(error), error.param)
    log.error("A request failed unexpectedly", exc_info=error)
    return ApiError(500, "internal_error", "the server failed; its log has the cause")


def not_found(what: str, identifier: str, param: str | None = None) -> ApiError:
    return ApiError(404, "not_found", f"no {what} with id {identifier[:200]!r} was found", param)


def shutting_down() -> ApiError:
    return ApiError(503, "shutting_down", "the server is shutting down")


def client_left() -> ApiError:
    """Nobody receives this; it gives the log line its status."""
    return ApiError(499, "client_closed_request", "the client closed the connection")
