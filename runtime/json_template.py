"""JSON that is encoded once for each item, so that a token costs only the encoding of its own text.

A writer encodes a delta with `TEXT` and `NUMBER` in place of the parts that change, and fills those in with `%`.
Both are random, so that nobody's text can pass for one.
"""

import secrets

import orjson

TEXT = secrets.token_hex(16)
NUMBER = secrets.token_hex(16)


def json_template(encoded: bytes) -> bytes:
    """Turns the JSON strings `TEXT` and `NUMBER` into `%b` and `%d`."""
    escaped = encoded.replace(b"%", b"%%")
    return escaped.replace(orjson.dumps(TEXT), b"%b").replace(orjson.dumps(NUMBER), b"%d")
