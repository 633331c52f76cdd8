class InvalidRequestError(ValueError):
    """The caller asked for something that can't be done. `param` names the request field at fault."""

    def __init__(self, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class UnsupportedModelError(ValueError):
    """The model's files don't fit the chosen format."""
