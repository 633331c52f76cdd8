"""Follows a schema's `$ref` to a place in the same schema."""

from typing import Any
from urllib.parse import unquote


def follow(reference: str, root: Any) -> tuple[Any, tuple[str | int, ...]] | None:
    """What it refers to, and the keys that lead there. None if that is nothing, or is outside the schema."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    value = root
    path: list[str | int] = []
    try:
        for key in unquote(reference).split("/")[1:]:
            path.append(int(key) if isinstance(value, list) else key.replace("~1", "/").replace("~0", "~"))
            value = value[path[-1]]
    except (LookupError, TypeError, ValueError):
        return None
    return value, tuple(path)


def target_of(reference: str, root: Any) -> Any:
    found = follow(reference, root)
    return found[0] if found else None
