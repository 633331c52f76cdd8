"""The grammar of `<think>` reasoning and `<tool_call>` calls. A tag may be a control token or ordinary text."""

import functools

from parsers.calls.functions import arguments_grammar
from parsers.conversation import Conversation, Tool
from parsers.grammar import blocks
from parsers.grammar.blocks import Block, either, optional, repeated, sequence
from parsers.grammar.reply import ReplyGrammar
from parsers.template.dialect import CALL, END_CALL, END_THINK, THINK, Opening
from parsers.tokens.vocabulary import Vocabulary

_VISIBLE_CHARACTER = blocks.Pattern(r"[^ \t\r\n<]")


class TemplateGrammar(ReplyGrammar):
    def __init__(self, conversation: Conversation, vocabulary: Vocabulary, opening: Opening, can_think: bool) -> None:
        super().__init__(conversation)
        self._vocabulary, self._opening, self._can_think = vocabulary, opening, can_think

    def reasoning(self, max_tokens: int | None) -> Block | None:
        opening = self._opening
        if not (opening.is_thinking or (self._can_think and not opening.has_thought)):
            return None
        rest = sequence(self._thought(max_tokens), self._tag(END_THINK), optional(either("\n", "\n\n")))
        return rest if opening.is_thinking else optional(self._tag(THINK), rest)

    def calls(self) -> Block:
        body = either(*map(self._body, self.conversation.callable_tools))
        call = sequence(self._tag(CALL), '\n{"name": "', body)
        return sequence(call, repeated("\n", call)) if self.conversation.tool_choice.parallel else call

    def text_answer(self, must_speak: bool) -> Block:
        text = blocks.TextWithout(tuple(tag for tag in (THINK, CALL) if tag not in self._vocabulary.controls))
        return sequence(_VISIBLE_CHARACTER, text) if must_speak else text

    def _body(self, tool: Tool) -> Block:
        arguments = arguments_grammar(tool, self.conversation)
        return sequence(f'{tool.qualified_name}", "arguments": ', arguments, "}\n", self._tag(END_CALL))

    def _tag(self, tag: str) -> Block | str:
        return blocks.Token(self._vocabulary.controls[tag]) if tag in self._vocabulary.controls else tag

    def _thought(self, max_tokens: int | None) -> Block:
        if END_THINK in self._vocabulary.controls:
            return blocks.free_text(self._vocabulary, max_tokens)
        if max_tokens is None:
            return blocks.TextWithout((END_THINK,))
        # Tokens are counted by id, so the tag is kept out of the thought by keeping out the tokens that start it.
        return blocks.Repeat(blocks.ordinary_token(self._vocabulary, _closing_tokens(self._vocabulary)), max_tokens)


@functools.cache
def _closing_tokens(vocabulary: Vocabulary) -> list[int]:
    starts_tag = {token for token, piece in vocabulary.pieces.items() if b"</" in piece}
    if vocabulary.encode(END_THINK)[0] not in starts_tag:
        starts_tag |= {token for token, piece in vocabulary.pieces.items() if piece.endswith(b"<")}
    return sorted(starts_tag)
