"""Expands a compressed request body, a piece at a time, so that it is refused as soon as it passes the size limit."""

import zlib
from collections.abc import Iterator

import zstandard

from parsers.errors import InvalidRequestError
from runtime.allowance import Allowance
from runtime.errors import ApiError

_PIECE_BYTES = 1 << 20
_GZIP_OR_ZLIB_HEADER = zlib.MAX_WBITS | 32
_COMPRESSIONS = ("gzip", "x-gzip", "deflate", "zstd", "br", "compress")


def expand(body: bytes, content_encoding: str, allowance: Allowance) -> bytes:
    """A header that names no compression is ignored: some clients put their character set there."""
    words = [word.strip().lower() for word in content_encoding.split(",")]
    compressions = [word for word in words if word in _COMPRESSIONS]
    if not compressions or not body:
        return body
    if len(compressions) > 1 or compressions[0] in ("br", "compress"):
        raise ApiError(415, "unsupported_encoding", "a body may be compressed once, with gzip, deflate or zstd")
    expanded = bytearray()
    try:
        for piece in _zstd_pieces(body) if compressions[0] == "zstd" else _zlib_pieces(body):
            expanded += piece
            allowance.check_room(len(expanded))
    except (zlib.error, zstandard.ZstdError) as error:
        raise InvalidRequestError(f"the body is not valid {compressions[0]}: {error}", code="invalid_json") from None
    return bytes(expanded)


def _zlib_pieces(body: bytes) -> Iterator[bytes]:
    decompressor = zlib.decompressobj(_GZIP_OR_ZLIB_HEADER)
    while not decompressor.eof:
        piece = decompressor.decompress(body, _PIECE_BYTES)
        if not piece and not decompressor.eof:
            raise zlib.error("it is cut off")
        body = decompressor.unconsumed_tail
        yield piece
    if decompressor.unused_data:
        raise zlib.error("more data follows its end")


def _zstd_pieces(body: bytes) -> Iterator[bytes]:
    with zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True) as reader:
        while piece := reader.read(_PIECE_BYTES):
            yield piece
