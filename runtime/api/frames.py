"""Frames that are encoded once per item, so that a token costs only the encoding of its own text."""

import secrets

import orjson

TEXT = secrets.token_hex(16)
NUMBER = secrets.token_hex(16)


def frame_template(frame: bytes) -> bytes:
    """Turns the JSON strings `TEXT` and `NUMBER` in a frame into `%b` and `%d`."""
    return frame.replace(b"%", b"%%").replace(orjson.dumps(TEXT), b"%b").replace(orjson.dumps(NUMBER), b"%d")
