from collections.abc import Callable, Iterable
from dataclasses import dataclass

from parsers.conversation import Json
from runtime.errors import ApiError
from runtime.transport.keys import bearer_key


@dataclass(frozen=True)
class Conventions:
    """What an API decides for every one of its routes: how a key is given, and how a failure is written."""

    offered_keys: Callable[[dict[bytes, bytes]], Iterable[bytes | None]]
    """From the request's headers."""
    how_to_give_a_key: str
    error_body: Callable[[ApiError], Json]
    repeats_request_id: bool = False
    """Whether the id in `x-request-id` also goes in a `request-id` header, and in a failure's `request_id`."""


def openai_error(error: ApiError) -> Json:
    return {"error": {"message": str(error), "type": error.kind, "param": error.param, "code": error.code}}


OPENAI = Conventions(lambda headers: [bearer_key(headers)], "`Authorization: Bearer KEY`", openai_error)
