"""A structural tag as one EBNF grammar with the same meaning, for a router that forwards only `ebnf`."""

import itertools
import re

from parsers.constraints.ebnf import quoted
from parsers.conversation import Json

_DEFINED = re.compile(r"^\s*(\w+) ::=", re.MULTILINE)
_STRING_CLASS_OR_NAME = re.compile(r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\w+')


def to_ebnf(tag_format: Json) -> str:
    flattener = _Flattener()
    return "\n".join([f"root ::= {flattener.rule_for(tag_format)}", *flattener.lines])


class _Flattener:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = itertools.count()
        self._included: dict[str, str] = {}

    def rule_for(self, piece: Json) -> str:
        name = f"piece{next(self._numbers)}"
        match piece["type"]:
            case "grammar":
                return self._included.get(piece["grammar"]) or self._include(piece["grammar"], name)
            case "const_string":
                body = quoted(piece["value"])
            case "regex":
                body = f"Regex({quoted(piece['pattern'])})"
            case "sequence":
                body = " ".join(map(self.rule_for, piece["elements"]))
            case "or":
                body = " | ".join(map(self.rule_for, piece["elements"]))
            case "optional":
                body = f'"" | {self.rule_for(piece["content"])}'
            case "star":
                body = f'"" | {self.rule_for(piece["content"])} {name}'
            case "exclude_token":
                body = f"ExcludeToken({', '.join(map(str, piece['exclude_tokens']))})"
            case "any_tokens":
                body = f'"" | {self.rule_for(piece | {"type": "exclude_token", "max_tokens": None})} {name}'
            case "any_text":
                excludes = ", ".join(map(quoted, piece["excludes"]))
                body = f"TagDispatch(loop_after_dispatch=false, excludes=({excludes}))"
            case other:
                raise NotImplementedError(f"no EBNF for the format {other}")
        budget = "" if piece.get("max_tokens") is None else f"[max_tokens={piece['max_tokens']}]"
        self.lines.append(f"{name}{budget} ::= {body}")
        return name

    def _include(self, grammar: str, prefix: str) -> str:
        renamed = {rule: f"{prefix}_{rule}" for rule in _DEFINED.findall(grammar)}
        self.lines.append(_STRING_CLASS_OR_NAME.sub(lambda found: renamed.get(found[0], found[0]), grammar))
        self._included[grammar] = renamed["root"]
        return renamed["root"]
