from typing import NamedTuple

from parsers.conversation import Json
from runtime.engine.base import Logprob, Prefill


class Step(NamedTuple):
    """What a scheduler sends after each forward pass. The mappings, by request id, are empty on most steps."""

    rids: list[str]
    tokens: list[list[int]]
    prefills: dict[str, Prefill]
    logprobs: dict[str, list[Logprob]]
    finishes: dict[str, Json]
