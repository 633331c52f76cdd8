"""A schema's string, written without quotes or escapes. llguidance's `%json` can't do that, so regexes stand in."""

import re
from collections.abc import Iterator

from parsers.conversation import Json
from parsers.grammar.blocks import Block, Literal, TextMatching, TextWithout, either

_ANYTHING = r"[\s\S]*"
_NO_NUMBER = rf"[0-9][-+.0-9eE_\s]*([^-+.0-9eE_\s]|[0-9][- ][0-9]|\.[0-9]+\.){_ANYTHING}"
_PIECE = re.compile(r"\\[pPxu]\{[^}]*\}|\\.|\[\^?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]|.", re.DOTALL)
_ASCII_CLASSES = {r"\d": "[0-9]", r"\w": "[0-9A-Za-z_]"}  # As they are in a JSON string.

_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,38}[A-Za-z0-9])?"
_HOST = rf"{_LABEL}(\.{_LABEL}){{0,5}}"
_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_GROUP = "[0-9a-fA-F]{1,4}"
_SHORT_GROUPS = f"({_GROUP}(:{_GROUP}){{0,2}})?::({_GROUP}(:{_GROUP}){{0,3}})?"
_URI_TEXT = r"([A-Za-z0-9._~!$&'()*+,;=:@\x2f?-]|%[0-9A-Fa-f]{2})*"
_HOURS = "T([0-9]+H([0-9]+M([0-9]+S)?)?|[0-9]+M([0-9]+S)?|[0-9]+S)"
_DAYS = "([0-9]+Y([0-9]+M([0-9]+D)?)?|[0-9]+M([0-9]+D)?|[0-9]+D)"
_MAILBOX_WORD = "[A-Za-z0-9_%+'-]+"
# Each allows only valid values, though not all of them. The pre-pass has made patterns of the other formats.
_FORMATS = {
    "duration": f"P([0-9]+W|{_DAYS}({_HOURS})?|{_HOURS})",
    "email": rf"{_MAILBOX_WORD}(\.{_MAILBOX_WORD})*@{_LABEL}\.{_HOST}",
    "hostname": _HOST,
    "ipv4": rf"{_OCTET}(\.{_OCTET}){{3}}",
    "ipv6": f"{_GROUP}(:{_GROUP}){{7}}|{_SHORT_GROUPS}",
    "uri": rf"[A-Za-z][A-Za-z0-9+.-]*:{_URI_TEXT}(#{_URI_TEXT})?",
}


def raw_string(schema: Json, tags: tuple[str, ...], not_starting_with: str = "") -> Block:
    """`schema` is a plain one for strings. The text holds none of `tags`, since they would end it."""
    regexes = list(_conditions(schema))
    if "enum" in schema:
        if not regexes:
            return either(*map(Literal, schema["enum"]))
        regexes.insert(0, "|".join(map(_escaped, schema["enum"])))
    elif not_starting_with:
        regexes.append(_not_starting(not_starting_with))
    return TextMatching(tuple(regexes), tags) if regexes else TextWithout(tags)


def _not_starting(initials: str) -> str:
    """A regex for any text whose first visible character is none of these. A digit only rules out a whole number."""
    regex = rf"\s*([^\s{_escaped(initials)}]{_ANYTHING})?"
    return f"{regex}|{_NO_NUMBER}" if "0" in initials else regex


def searching(pattern: str) -> str:
    """A regex for the whole of a text in which `pattern` can be found."""
    branches: list[list[str]] = [[]]
    depth = 0
    for piece in _PIECE.findall(pattern):
        if piece == "|" and depth == 0:
            branches.append([])
            continue
        if piece == "(":
            depth += 1
        elif piece == ")":
            depth -= 1
        branches[-1].append(piece)
    return "|".join(map(_padded, branches))


def _padded(pieces: list[str]) -> str:
    """Any text may stand on a side that has no anchor. With no padding there, the anchors can be left out."""
    before = "" if "^" in pieces else _ANYTHING
    after = "" if "$" in pieces else _ANYTHING
    body = "".join(piece for piece in pieces if piece not in ("^", "$"))
    body = re.sub(r"\\.", lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), body)
    return f"{before}(?:{body}){after}"


def _conditions(schema: Json) -> Iterator[str]:
    if "pattern" in schema:
        yield searching(schema["pattern"])
    if "format" in schema:
        yield _FORMATS[schema["format"]]
    if "minLength" in schema or "maxLength" in schema:
        yield rf"[\s\S]{{{schema.get('minLength', 0)},{schema.get('maxLength', '')}}}"
    for part in schema.get("allOf", ()):
        yield from _conditions(part)


def _escaped(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)
