"""Token ids as they are recorded: 32-bit little-endian, in a Zstandard frame. This is work for a thread.

A prompt is compressed with an earlier one as its dictionary. It then takes the room of what is new in it, even where
that is near its start.
"""

from collections.abc import Sequence

import numpy
import zstandard

from parsers.tokens.vocabulary import TokenIds

_STORED_TYPE = "<u4"
_LEVEL = 3
_LEAST_LOG = 10


def pack(tokens: TokenIds | memoryview, earlier: memoryview | None = None) -> bytes:
    data = _bytes_of(tokens)
    if earlier is None:
        return zstandard.compress(data, _LEVEL)
    dictionary = _bytes_of(earlier)
    # By default the window and the hash table are too small to find the start of a long dictionary.
    window_log = max((len(data) + len(dictionary)).bit_length(), _LEAST_LOG)
    parameters = zstandard.ZstdCompressionParameters.from_level(_LEVEL, window_log=window_log, hash_log=window_log - 2)
    return zstandard.ZstdCompressor(dict_data=_raw(dictionary), compression_params=parameters).compress(data)


def unpack(frames: Sequence[bytes]) -> list[int]:
    """The tokens of the last frame. Each was packed against the one before it."""
    data = zstandard.decompress(frames[0])
    for frame in frames[1:]:
        data = zstandard.ZstdDecompressor(_raw(data)).decompress(frame)
    return list(numpy.frombuffer(data, _STORED_TYPE).tolist())


def _bytes_of(tokens: TokenIds | memoryview) -> bytes:
    return numpy.asarray(tokens).astype(_STORED_TYPE).tobytes()


def _raw(dictionary: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(dictionary, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
