from typing import NamedTuple

from parsers.conversation import Json
from runtime.engine.base import Logprob, Prefill


class Row(NamedTuple):
    key: int
    tokens: list[int]
    prefill: Prefill | None
    logprobs: list[Logprob] | None
    finish_reason: Json | None


class Step(NamedTuple):
    """What a scheduler sends after each forward pass. Most requests gain one token and nothing else: two integers."""

    keys: list[int]
    tokens: list[int]
    other_rows: list[Row]


def rid_of(key: int) -> str:
    """All of one length, because SGLang aborts every request whose id starts with the given one."""
    return f"{key:016x}"


def key_of(rid: str) -> int:
    return int(rid, 16)
