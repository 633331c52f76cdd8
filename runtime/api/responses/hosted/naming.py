"""The names under which the model calls the server's tools, and the ids of the items for those calls."""

import re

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


def item_id(prefix: str, call_id: str, position: int) -> str:
    """Such an item has no `call_id`, so its id holds that, and how many calls its generation made before it.

    With these a history that a client sends back leads to the exact ids, as one with function calls does.
    """
    return f"{prefix}_{call_id.removeprefix('call_')}_{position}"


def read_item_id(identifier: str | None) -> tuple[str, int]:
    """The call's id and position. A call from another server is taken to be the first of its generation."""
    found = _ITEM_ID.fullmatch(identifier or "")
    return (f"call_{found[1]}", int(found[2])) if found else (identifier or "", 0)
