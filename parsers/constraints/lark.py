"""Reads a Lark grammar. The `lark` package isn't used: it opens the files that a grammar imports.

xgrammar tries a token that crosses from rule to rule anew at every step, while all other requests wait. So rules are
written out in place as far as they can be, and ignored text joins the terminal after it, as a space joins its word.
"""

import ast
import contextlib
import math
import re

from parsers.constraints.expressions import (
    Expression,
    MalformedError,
    Repeat,
    UnsupportedError,
    chain,
    characters,
    choice,
    maybe,
    reference,
    repeat,
    text,
)
from parsers.constraints.recursion import check_boundaries, joined, without_edge_recursion
from parsers.constraints.regex import parse_regex
from parsers.constraints.rules import Rules

MAX_LENGTH = 100_000
_MAX_INLINED_COST = 4000
_TOKEN = re.compile(
    r"""(?P<skip>[ \t\r]+|(?://|\#)[^\n]*|\\\r?\n)
    |"(?:\\.|[^"\\\n])*"i?|/(?:\\.|[^/\\])+/[imslux]*|%?[A-Za-z_]\w*|-?\d+|->|\.\.|[\s\S]""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_INTEGER = re.compile(r"-?\d{1,9}", re.ASCII)
_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_DECIMAL = r"(\d+\.\d*|\.\d+)"
_FLOAT = rf"(\d+[eE][+-]?\d+|{_DECIMAL}([eE][+-]?\d+)?)"
_COMMON = {
    "DIGIT": r"\d",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": r"\d+",
    "SIGNED_INT": r"[+-]?\d+",
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": rf"{_FLOAT}|\d+",
    "SIGNED_NUMBER": rf"[+-]?({_FLOAT}|\d+)",
    "ESCAPED_STRING": r'"([^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[a-zA-Z]",
    "WORD": "[a-zA-Z]+",
    "CNAME": r"[a-zA-Z_]\w*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "C_COMMENT": r"/\*([^*]|\*+[^*/])*\*+/",
    "SQL_COMMENT": "--.*",
}


def lark_rules(source: str) -> Rules:
    if len(source) > MAX_LENGTH:
        raise UnsupportedError(f"a grammar may have {MAX_LENGTH} characters")
    with contextlib.suppress(UnsupportedError, RecursionError):
        return _Reader(source, Rules(_MAX_INLINED_COST), longest_inlined=math.inf).rules
    return _Reader(source, Rules(), longest_inlined=1).rules


def _statements(source: str) -> list[list[str]]:
    """Each is a line's tokens, with those of the lines that go on from it with a bar."""
    lines: list[list[str]] = [[]]
    for token in (found[0] for found in _TOKEN.finditer(source) if not found["skip"]):
        if token == "\n":
            lines += [[]] if lines[-1] else []
            continue
        if token == "|" and not lines[-1] and len(lines) > 1:
            lines.pop()
        lines[-1].append(token)
    return [line for line in lines if line]


class _Reader:
    def __init__(self, source: str, rules: Rules, longest_inlined: float) -> None:
        self.rules = rules
        self._longest_inlined = longest_inlined
        self._definitions: dict[str, list[str]] = {}
        self._read: dict[str, Expression] = {}
        self._reading: set[str] = set()
        ignored = [tokens for statement in _statements(source) if (tokens := self._declare(statement))]
        fillers = (self._body(tokens, in_terminal=True) for tokens in ignored)
        self._filler = repeat(choice(*(_unrepeated(filler) for filler in fillers)))
        self.rules.define("root", chain(self._named("start", in_terminal=False), self._filler))

    def _declare(self, tokens: list[str]) -> list[str] | None:
        """Returns what an `%ignore` names."""
        match tokens:
            case ["%ignore", *ignored] if ignored:
                return ignored
            case ["%import", "common", ".", name, "->", alias]:
                self._import(name, alias)
            case ["%import", "common", ".", name]:
                self._import(name, name)
            case ["%import", "common", "(", *names, ")"]:
                for name in names[::2]:
                    self._import(name, name)
            case ["?" | "!", *rest] if rest:
                self._declare(rest)
            case [name, ":", *body] | [name, ".", _, ":", *body] if _NAME.fullmatch(name):
                if name in self._definitions:
                    raise MalformedError(f"{name} is defined twice")
                self._definitions[name] = body
            case [first, *rest] if first.startswith("%") or rest[:1] in (["{"], ["["]):
                raise UnsupportedError(f"{first} is not supported")
            case _:
                raise MalformedError(f"{' '.join(tokens)[:80]!r} is not a rule, a terminal or a directive")
        return None

    def _import(self, name: str, alias: str) -> None:
        if name not in _COMMON:
            raise UnsupportedError(f"common.{name} is not supported")
        self._definitions[alias] = ["/" + _COMMON[name] + "/"]

    def _named(self, name: str, in_terminal: bool) -> Expression:
        is_terminal = name.lstrip("_")[:1].isupper()
        if name not in self._definitions:
            raise MalformedError(f"{name} is not defined")
        if in_terminal and (not is_terminal or name in self._reading):
            raise MalformedError(f"a terminal can't use {name}, which is a rule or the terminal itself")
        if name not in self._read:
            self._read[name] = reference(f"rule_{name}")
            self._reading.add(name)
            body = self._body(self._definitions[name], is_terminal)
            self._reading.remove(name)
            self._read[name] = body if is_terminal else self._rule(f"rule_{name}", body)
        return self._terminal(self._read[name], in_terminal) if is_terminal else self._read[name]

    def _rule(self, name: str, body: Expression) -> Expression:
        body = without_edge_recursion(name, body)
        if body.regular and body.longest <= self._longest_inlined:
            return body
        rule = self.rules.define(name, body)
        check_boundaries(body)
        return rule

    def _terminal(self, terminal: Expression, in_terminal: bool) -> Expression:
        return terminal if in_terminal else chain(self._filler, terminal)

    def _body(self, tokens: list[str], in_terminal: bool) -> Expression:
        return self._alternatives(["", *reversed(tokens)], "", in_terminal)

    def _alternatives(self, stack: list[str], closing: str, in_terminal: bool) -> Expression:
        """Takes tokens off the end of `stack`, up to `closing`. The last of all is an empty string."""
        branches: list[list[Expression]] = [[]]
        while (token := stack.pop()) != closing:
            if token == "|":
                branches.append([])
            elif token == "->" and stack[-1]:
                stack.pop()
            else:
                branches[-1].append(_counted(self._atom(token, stack, in_terminal), stack))
        return choice(*map(joined, branches))

    def _atom(self, token: str, stack: list[str], in_terminal: bool) -> Expression:
        if token in ("(", "["):
            inner = self._alternatives(stack, ")" if token == "(" else "]", in_terminal)
            return inner if token == "(" else maybe(inner)
        if _NAME.fullmatch(token):
            return self._named(token, in_terminal)
        if len(token) > 1 and token[0] == "/":
            pattern, _, flags = token[1:].rpartition("/")
            return self._terminal(parse_regex(pattern, flags), in_terminal)
        if len(token) > 1 and token[0] == '"':
            return self._terminal(_string(token, stack), in_terminal)
        if token.startswith(("%", "<", "@", "&", "~")):
            raise UnsupportedError(f"{token} is not supported")
        raise MalformedError(f"unexpected {token!r}" if token else "a bracket is not closed")


def _unrepeated(filler: Expression) -> Expression:
    """It is repeated anyway, and a repeat inside a repeat has many readings."""
    return filler.item if isinstance(filler, Repeat) and filler.least <= 1 else filler


def _counted(item: Expression, stack: list[str]) -> Expression:
    if stack[-1] in _COUNTS:
        return repeat(item, *_COUNTS[stack.pop()])
    if stack[-1] == "~":
        stack.pop()
        least = most = _integer(stack)
        if stack[-1] == "..":
            stack.pop()
            most = _integer(stack)
        return repeat(item, least, most)
    if stack[-1] == "{":
        raise UnsupportedError("templates and counts in braces are not supported")
    return item


def _integer(stack: list[str]) -> int:
    if not _INTEGER.fullmatch(stack[-1]) or int(stack[-1]) < 0:
        raise MalformedError(f"{stack[-1]!r} is not a count")
    return int(stack.pop())


def _string(token: str, stack: list[str]) -> Expression:
    value = _unquoted(token.removesuffix("i"))
    if stack[-1] != "..":
        return parse_regex(re.escape(value), "i") if token.endswith("i") else text(value)
    stack.pop()
    last = _unquoted(stack.pop())
    if len(value) != 1 or len(last) != 1:
        raise MalformedError("a range runs from one character to another")
    return characters([(ord(value), ord(last))])


def _unquoted(token: str) -> str:
    # As in Lark, a backslash that starts no escape stands for itself.
    source = re.sub(r"\\(.)", lambda found: found[0] if found[1] in '\\"nrtfxuU' else "\\" + found[0], token)
    try:
        value = ast.literal_eval(source) if token.startswith('"') else None
        return str.encode(value).decode()  # type: ignore[arg-type]
    except (SyntaxError, TypeError, ValueError):
        raise MalformedError(f"{token[:80]} is not a valid string") from None
