"""Reads a custom tool's grammar, as `custom` has rewritten it, into expressions and blocks."""

import functools
import re
from dataclasses import dataclass

import orjson

from parsers.grammar.blocks import Block, CustomText, Repeat, Rule, TextMatching, either, sequence
from parsers.grammar.custom import lark_tokens
from parsers.grammar.ebnf import expressions
from parsers.grammar.ebnf.automata import MAX_STATES, TooLargeError
from parsers.grammar.ebnf.expressions import Alternation, Chain, Characters, Counted, Expression
from parsers.grammar.lark import NAME_MARK

_INT = "[0-9]+"
_DECIMAL = rf"({_INT}\.({_INT})?|\.{_INT})"
_FLOAT = f"({_INT}[eE][+-]?{_INT}|{_DECIMAL}([eE][+-]?{_INT})?)"
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": _INT,
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "NUMBER": f"({_FLOAT}|{_INT})",
    "SIGNED_NUMBER": f"[+-]?({_FLOAT}|{_INT})",
    "SIGNED_INT": f"[+-]?{_INT}",
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "ESCAPED_STRING": r'"([^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "C_COMMENT": r"/\*([^*]|\*+[^*/])*\*+/",
    "SH_COMMENT": r"#[^\n]*",
    "CPP_COMMENT": r"//[^\n]*",
    "SQL_COMMENT": r"--[^\n]*",
}
_RANGE = re.compile(r'("(?:\\.|[^"\\])*+") *+\.\. *+(".*")')


@dataclass(frozen=True, kw_only=True)
class Terminal(TextMatching):
    """Text that matches an expression which is already parsed."""

    regexes: tuple[str, ...] = ()
    expression: Expression


class CustomRules:
    """A grammar with no recursion is one terminal. In any other, each rule is a `Rule`."""

    def __init__(self, custom: CustomText) -> None:
        self._is_regular = custom.is_regular
        self._bodies: dict[str, list[str]] = {}
        for line in custom.definitions.replace(NAME_MARK, "").split("\n"):
            match list(lark_tokens(line)):
                case ["%import", "common", ".", common, "->", name]:
                    self._bodies[name] = [f"/{_COMMON[common]}/"]
                case [name, ":", *body]:
                    self._bodies[name] = body
        self._rules = {name: Rule() for name in self._bodies if name.startswith("r") and not self._is_regular}
        self._references: dict[Expression, Rule] = {}
        self._definition = functools.cache(self._read_definition)
        self.terminals: list[Terminal] = []

    def block(self) -> Block:
        if self._is_regular:
            return Terminal(expression=self._definition("r0"))
        for name, rule in self._rules.items():
            rule.block = self._block(self._choice(self._bodies[name][::-1]))
        return self._rules["r0"]

    def _read_definition(self, name: str) -> Expression:
        if name not in self._rules:
            return Chain((self._choice(self._bodies[name][::-1]),))
        placeholder = Chain(())
        self._references[placeholder] = self._rules[name]
        return placeholder

    def _choice(self, unread: list[str]) -> Expression:
        """Reads up to the end of the group. The next token is the last of `unread`."""
        branches: list[list[Expression]] = [[]]
        while unread and (token := unread.pop()) not in (")", "]"):
            parts = branches[-1]
            if token == "|":
                branches.append([])
            elif token == "(":
                parts.append(self._choice(unread))
            elif token == "[":
                parts.append(Counted(self._choice(unread), 0, 1))
            elif token in expressions.COUNTS:
                parts.append(Counted(parts.pop(), *expressions.COUNTS[token]))
            elif token.startswith("~"):
                counts = [int(count) for count in token[1:].split("..")]
                parts.append(Counted(parts.pop(), counts[0], counts[-1]))
            else:
                parts.append(self._definition(token) if token in self._bodies else Chain((_text(token),)))
        return Alternation(tuple(Chain(tuple(parts)) for parts in branches))

    def _block(self, expression: Expression) -> Block:
        """For a rule's body. There each terminal is a chain, and each reference to a rule is a placeholder."""
        match expression:
            case Alternation(branches):
                chains = [branch.parts for branch in branches if isinstance(branch, Chain)]
                return either(*(sequence(*map(self._block, parts)) for parts in chains))
            case Counted(part, least, most):
                if max(least, most or 0) > MAX_STATES:
                    raise TooLargeError
                block = Rule(self._block(part))
                return sequence(*[block] * least, Repeat(block, None if most is None else most - least))
        if expression in self._references:
            return self._references[expression]
        self.terminals.append(Terminal(expression=expression))
        return self.terminals[-1]


def _text(token: str) -> Expression:
    """A regular expression, a range of characters or a string."""
    if token.startswith("/"):
        pattern, _, flags = token[1:].rpartition("/")
        return expressions.parse(pattern, flags)
    if ends := _RANGE.fullmatch(token):
        return Characters(((ord(orjson.loads(ends[1])), ord(orjson.loads(ends[2])) + 1),))
    if token.endswith("i"):
        return expressions.parse("".join(f"\\x{{{ord(character):x}}}" for character in orjson.loads(token[:-1])), "i")
    return expressions.literal(orjson.loads(token))
