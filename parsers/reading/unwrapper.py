"""Models sometimes put all their arguments into one that the tool doesn't have: `{"arguments": {"cmd": "ls"}}`."""

import json
from collections.abc import Collection

from parsers.conversation import Tool

_WRAPPERS = ("arguments", "parameters", "args", "input")
_LONGEST_OPENING = 64


class Unwrapper:
    """Holds a call's JSON for as long as it looks like that."""

    def __init__(self, declared: Collection[str]) -> None:
        self._declared = declared
        self._openings = [f'{{"{key}":' for key in _WRAPPERS if key not in declared]
        self._pieces: list[str] = []
        self._is_wrapped = False

    @classmethod
    def of(cls, tool: Tool | None) -> "Unwrapper | None":
        """None for a tool that may have been called so on purpose."""
        schema = tool.parameters if tool and not (tool.raw or tool.strict) else None
        if not schema or schema.get("additionalProperties") or "patternProperties" in schema:
            return None
        properties = schema.get("properties")
        return cls(properties) if properties and isinstance(properties, dict) else None

    @property
    def held(self) -> str:
        return "".join(self._pieces)

    def add(self, text: str) -> str:
        """Empty while it holds on. Otherwise all the text so far, and it has no more to do."""
        if text:
            self._pieces.append(text)
        if self._is_wrapped:
            return ""
        held = self.held
        start = "".join(held[:_LONGEST_OPENING].split())
        self._is_wrapped = any(start.startswith(opening) for opening in self._openings)
        may_be_wrapped = len(held) < _LONGEST_OPENING and any(opening.startswith(start) for opening in self._openings)
        return "" if self._is_wrapped or may_be_wrapped else held

    def unwrapped(self) -> str:
        """At the call's end: the inner object, if it is all that there is and the tool declares each of its keys."""
        try:
            [inner] = json.loads(self.held).values() if self._is_wrapped else [None]
            if isinstance(inner, str):
                inner = json.loads(inner)
            if not isinstance(inner, dict) or not all(key in self._declared for key in inner):
                return ""
            return json.dumps(inner, ensure_ascii=False, allow_nan=False).encode().decode()  # No lone surrogates.
        except (ValueError, RecursionError):
            return ""
