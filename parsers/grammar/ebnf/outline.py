"""The rules for a grammar's frame. What a client wrote is only named here, so a server can do this part itself."""

from parsers.grammar import blocks
from parsers.grammar.blocks import Block
from parsers.grammar.lark import LARGEST_COUNT, quoted
from parsers.interruption import stop_if_unwanted

_DEFINED_LATER = blocks.Pattern | blocks.TextWithout | blocks.TextMatching | blocks.CustomText | blocks.JsonValue


class Outline:
    def __init__(self, grammar: Block) -> None:
        self.rules: list[str] = []
        self.undefined: list[tuple[str, Block]] = []
        """The texts, JSON values and custom grammars that have a name and no rule yet."""
        self.literals: set[str] = set()
        self._names: dict[Block, str] = {}
        self._name_count = 0
        self._waiting: list[tuple[str, Block]] = []
        self.define("root", grammar)
        # Blocks that hold others are of no more use, and a long chain of them could not be pickled.
        self._names = {block: name for name, block in self.undefined}

    def define(self, name: str, block: Block) -> None:
        self._waiting.append((name, blocks.Rule(block)))
        while self._waiting:
            stop_if_unwanted()
            name, block = self._waiting.pop()
            self.rules.append(f"{name} ::= {self._body(block)}")

    def _body(self, block: Block) -> str:
        match block:
            case blocks.Rule(blocks.Either() | blocks.Repeat() as inner):
                return self._body(inner)
            case blocks.Rule(inner):
                return self._inline(inner)
            case blocks.Either(branches):
                return " | ".join(map(self._inline, branches))
            case blocks.Repeat(inner, most):
                return self._repeat(self._name(inner), most)
            case blocks.Token(token):
                # xgrammar shares masks between grammars by a hash that leaves token ids out. The second branch
                # matches nothing, and puts the id into the hash.
                return f'Token({token}) | never "{token}"'
            case blocks.AnyTokenBut(excluded):
                return f"ExcludeToken({', '.join(map(str, sorted(excluded)))})"
        return self._inline(block)

    def _repeat(self, name: str, most: int | None) -> str:
        if most is None:
            return f"{name}*"
        return f"{name}{{0,{min(most, LARGEST_COUNT)}}}" if most > 1 else f'"" | {name}' if most else '""'

    def _inline(self, block: Block) -> str:
        if isinstance(block, blocks.Literal):
            self.literals.add(block.text)
            return quoted(block.text)
        if isinstance(block, blocks.Closed):
            return self._inline(block.plain)
        if isinstance(block, blocks.Sequence):
            return " ".join(map(self._inline, block.blocks)) or '""'
        return self._name(block)

    def _name(self, block: Block) -> str:
        if block not in self._names:
            self._name_count += 1
            name = self._names[block] = f"rule_{self._name_count}"
            is_for_later = isinstance(block, _DEFINED_LATER)
            (self.undefined if is_for_later else self._waiting).append((name, block))
        return self._names[block]
