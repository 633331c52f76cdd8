"""The ids that Descant gives to calls.

Every client sends a call's id back, on every API. So an id starts with a *stamp* of what the call's prompt said and the
client won't repeat. Any replica can then write the next prompt to match, also after a restart. A client that forges a
stamp changes only its own prompt. Where an API gives a reply without calls an id, that has a stamp too.
"""

import datetime
import re
import secrets
import zlib
from typing import NamedTuple

import orjson

from parsers.conversation import OutputFormat

_FIRST_DAY = datetime.date(2020, 1, 1)
_ID = re.compile(r"[a-z]+_([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{4})[0-9a-f]{18}(?:_[0-9]+)?")


class Stamp(NamedTuple):
    prompt_date: datetime.date
    made_on: datetime.date
    format_checksum: int
    """Of the output format that the prompt showed, or 0."""


def new_call_id(stamp: Stamp | None) -> str:
    """It is unguessable, because it is the key under which the server keeps the reply."""
    if stamp is None:
        return f"call_{secrets.token_hex(12)}"
    prompt_day, day_made = ((date - _FIRST_DAY).days & 0xFFFF for date in (stamp.prompt_date, stamp.made_on))
    return f"call_{prompt_day:04x}{day_made:04x}{stamp.format_checksum:04x}{secrets.token_hex(9)}"


def read_stamp(identifier: str) -> Stamp | None:
    """None for an id that a client or another server has made."""
    found = _ID.fullmatch(identifier)
    if not found:
        return None
    prompt_day, day_made, format_checksum = (int(field, 16) for field in found.groups())
    return Stamp(
        _FIRST_DAY + datetime.timedelta(prompt_day), _FIRST_DAY + datetime.timedelta(day_made), format_checksum
    )


def checksum_of(output_format: OutputFormat | None) -> int:
    if output_format is None:
        return 0
    shown = orjson.dumps([output_format.name, output_format.description, output_format.schema])
    return zlib.crc32(shown) % 0xFFFF + 1
