"""Anthropic's ways to give a key and to write a failure."""

import re
from dataclasses import replace

from parsers.conversation import Json
from runtime.api.body import Shape
from runtime.api.conventions import OPENAI, Conventions
from runtime.errors import ApiError
from runtime.transport.keys import bearer_key

_TYPES_BY_STATUS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_PROMPT_AND_CONTEXT = re.compile(r"(\d+) tokens\D+ length\D+(\d+) tokens")


class MessagesErrorDetail(Shape):
    type: str
    message: str


class MessagesErrorReply(Shape):
    type: str
    error: MessagesErrorDetail
    request_id: str


def anthropic_error(error: ApiError) -> Json:
    kind = _TYPES_BY_STATUS.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    message = _overflow(str(error)) if error.code == "context_length_exceeded" else str(error)
    return {"type": "error", "error": {"type": kind, "message": message}}


def _overflow(message: str) -> str:
    """Claude Code compacts its history only when it sees this wording. The numbers tell it how much has to go."""
    found = _PROMPT_AND_CONTEXT.search(message)
    if not found:
        return f"prompt is too long: {message}"
    prompt, context = map(int, found.groups())
    most = min(context, prompt - 1)  # A prompt that just fills the context is too long as well.
    return f"prompt is too long: {prompt} tokens > {most} maximum"


def _offered_keys(headers: dict[bytes, bytes]) -> list[bytes | None]:
    return [bearer_key(headers), headers.get(b"x-api-key")]


ANTHROPIC = Conventions(
    _offered_keys, "`x-api-key: KEY` or `Authorization: Bearer KEY`", anthropic_error, repeats_request_id=True
)
OPENAI_WITH_EITHER_KEY = replace(OPENAI, offered_keys=_offered_keys)
"""For the routes that the clients of both makers use."""
