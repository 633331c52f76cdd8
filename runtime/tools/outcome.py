"""How a call ended. A tool's failure is never the response's: it becomes text that the model reads."""

from dataclasses import dataclass

from parsers.conversation import Json

MAX_NOTE_CHARACTERS = 1000


@dataclass(frozen=True, slots=True)
class Outcome:
    text: str
    error: Json | None = None
    """In the shape of an `mcp_call`'s error."""


class ToolError(Exception):
    """The message is for the model and the client, so it never holds a URL's path or a credential."""

    def __init__(self, message: str, kind: str = "mcp_tool_execution_error", code: int = 0) -> None:
        super().__init__(message)
        self.kind = kind
        self.code = code

    def to_outcome(self, max_characters: int) -> Outcome:
        message = shortened(str(self), max_characters)
        if self.kind == "mcp_tool_execution_error":
            error: Json = {"type": self.kind, "content": [{"type": "text", "text": message}]}
        else:
            error = {"type": self.kind, "code": self.code, "message": message}
        return Outcome(error_text(error), error)


def refusal(reason: str) -> Outcome:
    """For a call that is not run."""
    return ToolError(reason).to_outcome(MAX_NOTE_CHARACTERS)


def error_text(error: object) -> str:
    """What the model reads for an `mcp_call`'s error, which may be one that a client sent back."""
    if isinstance(error, dict):
        error = error.get("message") or error.get("content")
    if isinstance(error, list):
        error = "\n".join(str(part.get("text", "")) for part in error if isinstance(part, dict))
    return f"Error: {error}"


def shortened(text: str, max_characters: int) -> str:
    """Keeps both ends, since a program's result or traceback comes last."""
    if len(text) <= max_characters:
        return text
    kept = max_characters // 2
    return f"{text[:kept]}\n[… {len(text) - 2 * kept} characters were cut …]\n{text[len(text) - kept :]}"
