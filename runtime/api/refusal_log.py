"""What the request log says of a refusal: its code, its field and its cause, and none of the caller's text.

A message for the caller quotes the request: a tool's name, a piece of a schema, a template's complaint. The log keeps
only those parts of it that stand as string literals in the code that raised it, and has `…` for the rest.
"""

import functools
import re
from types import CodeType

from parsers.conversation import Json
from runtime.api.body import Shape
from runtime.errors import ApiError

_SHORTEST_WORDING = 5
_LONGEST_MESSAGE = 2000
_SEGMENT = re.compile(r"(?P<name>\w+)(\[\d{1,5}\])*")


def refusal_fields(error: ApiError) -> Json:
    fields = {"error": error.code}
    if error.param:
        fields["param"] = _declared_part(error.param)
    if cause := error.rule or _own_words(str(error)[:_LONGEST_MESSAGE], error.worded_in):
        fields["cause"] = cause
    return fields


def _declared_part(param: str) -> str:
    """A place in the request, up to where it enters an object whose keys the caller has chosen."""
    first, *others = param.split(".")
    field = _SEGMENT.match(first)
    kept = [field[0] if field else ""]
    for segment in others:
        match = _SEGMENT.fullmatch(segment)
        if not match or match["name"] not in _field_names(Shape):
            break
        kept.append(segment)
    return ".".join(kept)


@functools.cache
def _field_names(shape: type[Shape]) -> frozenset[str]:
    own = {field.alias or name for name, field in shape.model_fields.items()}
    return frozenset(own.union(*map(_field_names, shape.__subclasses__())))


def _own_words(message: str, code: list[CodeType]) -> str:
    is_own = [False] * len(message)
    for wording in (wording for each in code for wording in _wordings(each)):
        if (start := message.find(wording)) >= 0:
            is_own[start : start + len(wording)] = [True] * len(wording)
    if not any(is_own):
        return ""
    masked = "".join(character if own else "…" for character, own in zip(message, is_own, strict=True))
    return re.sub("…+", "…", masked)


def _wordings(code: CodeType) -> list[str]:
    """Short literals and single words, such as a role's name, could match within the caller's text."""
    literals = (constant for constant in code.co_consts if isinstance(constant, str))
    return [literal for literal in literals if " " in literal and len(literal) >= _SHORTEST_WORDING]
