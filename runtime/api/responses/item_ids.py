"""The ids of output items.

The item for a call that the server ran has no `call_id`, and no result follows it to show where its generation ended.
So an id holds the call's id and the item's *position*: how many calls its generation made before it. With both, a
history that a client sends back leads to the exact tokens.
"""

import re

_ITEM_ID = re.compile(r"[a-z]+_([0-9a-f]{24,30})_([0-9]{1,6})")


def item_id(prefix: str, call_id: str, position: int) -> str:
    return f"{prefix}_{call_id.removeprefix('call_')}_{position}"


def read_item_id(identifier: str | None) -> tuple[str, int]:
    """The call's id and the position. Any other id, such as another server's, has the position 0."""
    found = _ITEM_ID.fullmatch(identifier or "")
    return (f"call_{found[1]}", int(found[2])) if found else (identifier or "", 0)
