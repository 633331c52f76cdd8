import sys


class InvalidRequestError(ValueError):
    """The caller asked for something that can't be done. `param` names the request field at fault."""

    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, rule: str | None = None
    ) -> None:
        """`rule` names what was broken, for the log, where the message was worded by other code."""
        super().__init__(message)
        self.param = param
        self.code = code
        self.made_in = sys._getframe(1).f_code
        self.rule = rule


class UnsupportedModelError(ValueError):
    """The model's files don't fit the chosen format."""
