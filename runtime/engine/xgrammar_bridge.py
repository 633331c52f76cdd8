"""Grammars for an engine that runs xgrammar, converted from Lark by xgrammar itself.

The conversion has a process of its own. Importing xgrammar imports torch, and some patterns crash it.
"""

import concurrent.futures
import multiprocessing
import re
import threading
from typing import Any

import orjson

from parsers.errors import InvalidRequestError
from parsers.grammar import blocks
from parsers.grammar.blocks import Block
from parsers.grammar.lark import LarkWriter, quoted
from parsers.grammar.patterns import UNICODE_MEMBERS
from parsers.lru import SizedLru
from runtime.logs import notice_once

# xgrammar takes seconds to compile a longer limit on a string, and then allows no escapes in it.
_LONGEST_LENGTH = 128
_ANY_SPACE = r"[ \n\r\t]*"
_SOME_SPACE = r"[ \n\r\t]{0,41}"
_CHARACTER_OF_BOUNDED_STRING = re.compile(r'(_characters\w* ::= \(\(\[\^)(\\"\\\\\\r\\n\]\)\))')


class XgrammarBridge:
    def __init__(self) -> None:
        self._converted: SizedLru[str, str] = SizedLru(32 << 20)
        self._process: concurrent.futures.ProcessPoolExecutor | None = None
        self._lock = threading.Lock()

    def to_ebnf(self, grammar: Block) -> str:
        """It blocks, so it is for a worker thread."""
        notice_once("The engine runs xgrammar, which enforces less. Start it with --grammar-backend llguidance")
        lark = LarkWriter().write(grammar)
        ebnf = self._converted.get(lark)
        if ebnf is None:
            ebnf = self._convert_apart(grammar)
            self._converted.put(lark, ebnf, len(lark) + len(ebnf))
        return ebnf

    def close(self) -> None:
        if self._process:
            self._process.shutdown(wait=False, cancel_futures=True)

    def _convert_apart(self, grammar: Block) -> str:
        with self._lock:
            if self._process is None:
                self._process = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            try:
                return self._process.submit(convert, grammar).result()
            except RuntimeError as error:
                if isinstance(error, concurrent.futures.BrokenExecutor):
                    self._process = None
                message = "the engine runs xgrammar, which can't take this request's schemas and grammars"
                raise InvalidRequestError(message, code="engine_refused") from error


def convert(grammar: Block) -> str:
    import xgrammar

    writer = _Writer()
    lark = writer.write(grammar)
    named = {name: xgrammar.Grammar.from_ebnf(ebnf) for name, ebnf in writer.named_grammars().items()}
    ebnf = str(xgrammar.Grammar.from_lark(lark.rpartition("\n")[0], named_grammars=named))
    # xgrammar lets a string with a length hold a raw tab or other control character, which JSON forbids.
    ebnf = _CHARACTER_OF_BOUNDED_STRING.sub(r"\1\\0-\\x1f\2", ebnf)
    # White space in JSON is bounded, or a model can pad for ever.
    return ebnf.replace(_ANY_SPACE, _SOME_SPACE)


class _Writer(LarkWriter):
    """The same Lark, but for the few blocks that xgrammar reads wrongly or not at all."""

    joins_text = False  # xgrammar has no lexer, and a terminal can't refer to a named grammar.

    def __init__(self) -> None:
        super().__init__()
        self._roots: dict[str, str] = {}
        self._tags_of_texts: dict[str, tuple[str, ...]] = {}
        self._token_spellings: set[str] = set()

    def named_grammars(self) -> dict[str, str]:
        """After `write`. Text holds none of the grammar's control tokens, or it would never have to end."""
        roots = dict(self._roots)
        for name, tags in self._tags_of_texts.items():
            excluded = sorted(self._token_spellings.union(tags) - {""})
            roots[name] = f"TagDispatch(loop_after_dispatch=false, excludes=({', '.join(map(quoted, excluded))}))"
        return {name: f"root ::= {root}" for name, root in roots.items()}

    def define_block(self, block: Block) -> str:
        match block:
            case blocks.Token(token, spelling):
                self._token_spellings.add(spelling)
                # xgrammar shares masks between grammars by a hash that leaves token ids out. The second branch
                # matches nothing, and puts the id into the hash.
                return self._from_ebnf(f'Token({token}) | never "{token}"\nnever ::= never')
            case blocks.AnyTokenBut(excluded):  # From a range, it would list every token of the vocabulary.
                return self._from_ebnf(f"ExcludeToken({', '.join(map(str, sorted(excluded)))})")
            case blocks.TextWithout(tags):
                name = f"text_{len(self._tags_of_texts)}"
                self._tags_of_texts[name] = tags
                return self.define(f"@{name}")
            case blocks.TextMatching(regexes):  # xgrammar has no intersection, so only the first condition holds.
                return self._first_readable(blocks.Pattern(regexes[0]), blocks.TextWithout(()))
            case blocks.JsonValue(schema):
                return self._first_readable(
                    _weakened(schema, keeps_patterns=True), _weakened(schema, keeps_patterns=False)
                )
            case blocks.CustomText():
                return self._first_readable(block, blocks.TextWithout(()))
        return super().define_block(block)

    def _from_ebnf(self, root: str) -> str:
        name = f"named_{len(self._roots)}"
        self._roots[name] = root
        return self.define(f"@{name}")

    def _first_readable(self, wanted: Block, fallback: Block) -> str:
        import xgrammar

        lark = LarkWriter().write(wanted)
        try:
            if r"\x00" in lark:  # In a pattern, it crashes xgrammar.
                raise RuntimeError
            xgrammar.Grammar.from_lark(lark.rpartition("\n")[0])
        except RuntimeError:
            return super().define_block(fallback)
        return super().define_block(wanted)


def _weakened(schema: str, keeps_patterns: bool) -> Block:
    def weaken(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(weaken, value))
        if not isinstance(value, dict):
            return value
        node = {key: inner if key == "enum" else weaken(inner) for key, inner in value.items()}
        if node.get("type") == "string":
            if node.get("maxLength", 0) > _LONGEST_LENGTH:
                del node["maxLength"]
            if not keeps_patterns:
                node.pop("pattern", None)
            elif "pattern" in node:  # xgrammar has no `\p`.
                node["pattern"] = re.sub("|".join(map(re.escape, UNICODE_MEMBERS.values())), "", node["pattern"])
        if node.get("type") == "object" and not keeps_patterns and (patterns := node.pop("patternProperties", None)):
            node["additionalProperties"] = next(iter(patterns.values()))
        return node

    return blocks.JsonValue(orjson.dumps(weaken(orjson.loads(schema))).decode())
