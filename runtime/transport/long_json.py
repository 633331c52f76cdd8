"""Replies that may run to hundreds of megabytes. They are encoded and sent in pieces, while other streams go on."""

import asyncio
import itertools
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

_PIECE_BYTES = 1 << 18
_HOLE = secrets.token_hex(16)


class LazyArray:
    """Stands for a JSON array whose members are made only as it is sent."""

    def __init__(self, members: Iterable[object]) -> None:
        self.members = members


def long_json_response(body: object) -> Response:
    """`body` may hold a `LazyArray` at any depth."""
    pieces = _gathered(_encode(body))
    first = next(pieces)
    if len(first) < _PIECE_BYTES:
        return Response(first, media_type="application/json")
    return StreamingResponse(_one_a_turn(itertools.chain([first], pieces)), media_type="application/json")


def _encode(value: object) -> Iterator[bytes]:
    arrays: list[LazyArray] = []

    def leave_hole(array: LazyArray) -> str:
        arrays.append(array)
        return _HOLE

    encoded = orjson.dumps(value, default=leave_hole)
    if not arrays:
        yield encoded
        return
    *before_each, after_all = encoded.split(orjson.dumps(_HOLE))
    for before, array in zip(before_each, arrays, strict=True):
        yield before + b"["
        for position, member in enumerate(array.members):
            if position:
                yield b","
            yield from _encode(member)
        yield b"]"
    yield after_all


def _gathered(fragments: Iterable[bytes]) -> Iterator[bytes]:
    """Every piece but the last has `_PIECE_BYTES` or more."""
    piece = bytearray()
    for fragment in fragments:
        piece += fragment
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


async def _one_a_turn(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece
        await asyncio.sleep(0)
