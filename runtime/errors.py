class ApiError(Exception):
    """A failure with its own HTTP status. The caller's plain mistakes are `parsers.errors.InvalidRequestError`."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param


class StartupError(Exception):
    """The server can't start, for a reason that the message gives in full."""


def not_found(what: str, identifier: str, param: str | None = None) -> ApiError:
    return ApiError(404, "not_found", f"no {what} with id {identifier[:200]!r} was found", param)


def client_left() -> ApiError:
    """Nobody receives this; it gives the log line its status."""
    return ApiError(499, "client_closed_request", "the client closed the connection")
