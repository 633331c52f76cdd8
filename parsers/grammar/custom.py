"""A custom tool's regex or Lark grammar, made fit to stand inside a format's.

Its names are replaced by numbers, and what `%ignore` names is written before each terminal. A grammar with no
recursion can then be one terminal, which is matched exactly and fastest. In any other, a terminal takes the longest
match, as in Lark.
"""

import ast
import graphlib
import itertools
import re
from collections.abc import Iterator

from parsers.conversation import ToolGrammar
from parsers.grammar.blocks import CustomText
from parsers.grammar.lark import NAME_MARK, LarkWriter, quoted
from parsers.grammar.patterns import checked_pattern
from parsers.grammar.validation import GrammarError, UnenforceableError, can_start, fault_in

MAX_LARK_LENGTH = 100_000
# llguidance compiles by recursion, and at about twice this depth overflows its stack, which ends the process.
MAX_LARK_PARTS = 1000
_STRING = r'"(?:\\.|[^"\\\n])*+"'
# Nothing here gives back what it has matched. A quote or slash that is never closed is an error, and ends the reading.
_TOKEN = re.compile(
    rf"""(?P<blank>[ \t\r]++|(?://|\#)[^\n]*+|\\\r?\n)
    |{_STRING}(?:\ *+\.\.\ *+{_STRING}|i)?|/(?:\\.|[^/\\])++/[imslux]*+|%?[A-Za-z_]\w*+|~\ *+\d++(?:\ *+\.\.\ *+\d++)?
    |-?\d++|->|[\s\S]""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ALMOST_ANY_CHARACTER = re.compile(r"/(\.|\[\\s\\S\]|\[\^(\\.|[^\\\]])*+\])/[a-z]*+")
_IGNORED = "_IGNORED TEXT"  # No grammar can use this name.


def custom_text(grammar: ToolGrammar) -> CustomText:
    if grammar.syntax == "regex":
        block = CustomText(f"{NAME_MARK}r0: /{checked_pattern(grammar.definition)}/", is_regular=True)
    else:
        block = _Rewriter(grammar.definition).block()
    lark = LarkWriter().write(block)
    if fault := fault_in(lark):
        is_too_large = re.search(r"too (big|large|deep)|Unknown common", fault)
        if is_too_large:
            raise UnenforceableError(f"the grammar can't be enforced: {fault}")
        raise GrammarError(f"not a valid grammar: {fault}")
    if not can_start(lark):
        raise GrammarError("the grammar matches nothing")
    return block


def lark_tokens(source: str) -> Iterator[str]:
    """Line breaks are among them, but no other blank space, and no comments."""
    for found in _TOKEN.finditer(source):
        if found[0] in ('"', "/"):
            raise GrammarError(f"the {found[0]} of {source[found.start() :][:40]!r} is not closed")
        if not found["blank"]:
            yield found[0]


def _statements(source: str) -> list[list[str]]:
    """Each is a line, with those after it that start with `|`."""
    statements: list[list[str]] = []
    starts_line = True
    for token in lark_tokens(source):
        if token != "\n":
            if starts_line and not (token == "|" and statements):
                statements.append([])
            statements[-1].append(token)
        starts_line = token == "\n"
    return statements


class _Rewriter:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_LARK_LENGTH:
            raise UnenforceableError(f"a grammar may have {MAX_LARK_LENGTH} characters")
        self._bodies: dict[str, list[str]] = {}
        self._imports: dict[str, str] = {}
        for statement in _statements(source):
            self._declare(statement)
        self._numbers = {name: number for number, name in enumerate([*self._bodies, *self._imports], 1)}
        groups = sum(body.count("(") + body.count("[") for body in self._bodies.values())
        if len(self._bodies) + groups > MAX_LARK_PARTS:
            raise UnenforceableError(f"a grammar may have {MAX_LARK_PARTS} definitions and groups")

    def block(self) -> CustomText:
        filler = f"{self._name(_IGNORED)}* " if _IGNORED in self._bodies else ""
        lines = [f"{NAME_MARK}r0: {self._name('start')} {filler}"]
        lines += [f"%import common.{common} -> {self._name(name)}" for name, common in self._imports.items()]
        for name, body in self._bodies.items():
            written = (self._written(token, "" if _is_terminal(name) else filler) for token in body)
            lines.append(f"{self._name(name)}: {' '.join(written)}")
        self._check_ends()
        is_regular = self._is_regular()
        if not is_regular and self._takes_text_by_the_character():
            raise UnenforceableError("in a recursive grammar, free text has to be a run, such as /[^()]+/")
        return CustomText("\n".join(lines), is_regular)

    def _declare(self, tokens: list[str]) -> None:
        match tokens:
            case ["%ignore", *ignored] if ignored:
                if _IGNORED in self._bodies:
                    ignored = [*ignored, "|", *self._bodies[_IGNORED]]
                self._bodies[_IGNORED] = ignored
            case ["%import", "common", ".", name, "->", alias]:
                self._imports[alias] = name
            case ["%import", "common", ".", name]:
                self._imports[name] = name
            case ["%import", "common", "(", *names, ")"]:
                self._imports |= {name: name for name in names[::2]}
            case ["?" | "!", *rest] if len(rest) > 1 and rest[1] not in ("?", "!"):
                self._declare(rest)
            # The second form has a priority, which llguidance has no use for.
            case [name, ":", *body] | [name, ".", _, ":", *body] if _NAME.fullmatch(name):
                if name in self._bodies:
                    raise GrammarError(f"{name} is defined twice")
                self._bodies[name] = _without_aliases(body)
            case ["%import", *_]:
                raise UnenforceableError("only an %import from common is supported")
            case [first, *_] if first.startswith("%"):
                raise UnenforceableError(f"{first} is not supported")
            case [name, "{" | "[", *_]:
                raise UnenforceableError(f"{name} has parameters or attributes, which are not supported")
            case _:
                raise GrammarError(f"{' '.join(tokens)[:80]!r} is not a rule, a terminal or a directive")

    def _name(self, name: str) -> str:
        if name not in self._numbers:
            raise GrammarError(f"{name} is not defined")
        return f"{NAME_MARK}{'T' if _is_terminal(name) or name in self._imports else 'r'}{self._numbers[name]}"

    def _written(self, token: str, filler: str) -> str:
        """`filler` is what may come before a terminal."""
        if _NAME.fullmatch(token):
            written = self._name(token)
        elif len(token) > 1 and token[0] == "/":
            pattern, _, flags = token[1:].rpartition("/")
            written = f"/{checked_pattern(pattern)}/{re.sub('[lu]', '', flags)}"
        elif len(token) > 1 and token[0] == '"':
            written = re.sub(_STRING, lambda found: _requoted(found[0]), token)
        elif token in "()[]|?*+" or (token[0] == "~" and len(token) > 1):
            return token
        elif token[0] in "%<@&~{":  # llguidance's extensions could name control tokens, or the format's own rules.
            raise UnenforceableError(f"{token} is not supported")
        else:
            raise GrammarError(f"unexpected {token!r}")
        is_rule = written.startswith(f"{NAME_MARK}r")
        return f"({filler}{written})" if filler and not is_rule else written

    def _is_regular(self) -> bool:
        uses = {name: self._bodies.keys() & body for name, body in self._bodies.items()}
        try:
            graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError:
            return False
        return True

    def _takes_text_by_the_character(self) -> bool:
        """The parser would then run for each character of each token in the vocabulary, which is past its limits."""
        in_rules = {token for name, body in self._bodies.items() if not _is_terminal(name) for token in body}
        lexemes = in_rules | {" ".join(self._bodies[name]) for name in in_rules & self._bodies.keys()}
        return any(map(_ALMOST_ANY_CHARACTER.fullmatch, lexemes))

    def _check_ends(self) -> None:
        """Refuses a grammar in which every way on leads to more recursion."""
        endless = set(self._bodies)
        while ending := {name for name in endless if _can_end(self._bodies[name], endless)}:
            endless -= ending
        if "start" in endless:
            raise GrammarError("the grammar matches nothing")


def _can_end(body: list[str], endless: set[str]) -> bool:
    groups: list[list[list[bool]]] = [[[]]]
    """The open groups. In each are its branches so far, and in each of those whether its parts can end."""
    for token in body:
        parts = groups[-1][-1]
        if token in ("(", "["):
            groups.append([[]])
        elif token == "|":
            groups[-1].append([])
        elif token in (")", "]") and len(groups) > 1:
            can_end = any(map(all, groups.pop()))
            groups[-1][-1].append(can_end or token == "]")
        elif token in ("?", "*") and parts:
            parts[-1] = True
        else:
            parts.append(token not in endless)
    return any(map(all, groups[0]))


def _without_aliases(body: list[str]) -> list[str]:
    """Drops each `-> name`, which only names a node of Lark's tree."""
    return [token for before, token in itertools.pairwise(["", *body]) if "->" not in (before, token)]


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[:1].isupper()


def _requoted(string: str) -> str:
    """In Lark, a backslash that starts no escape stands for itself."""
    source = re.sub(r"\\(.)", lambda found: found[0] if found[1] in '\\"nrtfxuU' else "\\" + found[0], string)
    try:
        return quoted(ast.literal_eval(source))
    except (SyntaxError, TypeError, ValueError):
        raise GrammarError(f"{string[:80]} is not a valid string") from None
