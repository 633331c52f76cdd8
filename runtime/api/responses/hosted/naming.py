"""The names under which the model calls the server's tools, and the ids of the items for those calls."""

import re
import secrets

from parsers.conversation import BUILT_IN
from parsers.format import Format
from parsers.harmony.built_in import BROWSER, PYTHON

Address = tuple[str | None, str]
"""A namespace and a name."""
_ITEM_ID = re.compile(r"[a-z]+_([0-9a-f]{24})_([0-9]{1,6})")


def python_address(model_format: Format) -> Address:
    return (BUILT_IN if model_format.has_built_in_tools else None), PYTHON


def browser_address(model_format: Format, action: str) -> Address:
    return (BUILT_IN, f"{BROWSER}.{action}") if model_format.has_built_in_tools else (BROWSER, action)


def id_ending(call_id: str, position: int) -> str:
    """What follows the prefix in an item's id. `position` is how many calls its generation made before it.

    The item for a call that the server ran has no `call_id`, and no result follows it to show where its generation
    ended. With both in the ids, a history that a client sends back leads to the exact tokens.
    """
    return f"{call_id.removeprefix('call_') or secrets.token_hex(12)}_{position}"


def read_item_id(identifier: str | None) -> tuple[str, int]:
    """The call's id and the position. Any other id, such as another server's, has the position 0."""
    found = _ITEM_ID.fullmatch(identifier or "")
    return (f"call_{found[1]}", int(found[2])) if found else (identifier or "", 0)
