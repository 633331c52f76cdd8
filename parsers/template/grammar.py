"""A family's grammar: the frames of its row, around what `ReplyGrammar` lets a request have."""

import functools
from collections.abc import Collection

from parsers.calls.syntax import LINE_BREAKS, CallSyntax
from parsers.conversation import Conversation
from parsers.grammar import blocks
from parsers.grammar.blocks import Block, either, optional, sequence
from parsers.grammar.raw_strings import not_starting
from parsers.grammar.reply import ReplyGrammar
from parsers.template.opening import Opening
from parsers.template.wire import Wire
from parsers.tokens.vocabulary import Vocabulary

_VISIBLE_CHARACTER = blocks.Pattern(r"[^ \t\r\n<\[{]")


class TemplateGrammar(ReplyGrammar):
    def __init__(self, conversation: Conversation, wire: Wire, opening: Opening) -> None:
        super().__init__(conversation)
        self._wire = wire
        self._turn = wire.turn
        self._opening = opening
        self._block = wire.markers.block
        self._is_answering = opening.is_answering or conversation.prefill is not None
        self._text = self._free_text()

    def build(self, stop_tokens: Collection[int]) -> Block:
        reply = super().build(stop_tokens)
        if self._opening.lacks_message_start and not self._is_answering:
            return sequence(self._block(self._wire.message_starts[-1]), reply)
        return reply

    def reasoning(self, max_tokens: int | None) -> Block | None:
        if not self._wire.can_think or self._opening.has_thought:
            return None
        frame = self._wire.thought
        closing = sequence(
            self._block(frame.closing.strip("\n")),
            LINE_BREAKS if frame.closing.endswith("\n") else None,
            self._block(self._turn.between),
        )
        rest = sequence(self._thought(max_tokens), closing)
        if self._opening.is_thinking:
            return rest
        line_breaks = LINE_BREAKS if frame.opening.startswith("\n") else None
        whole = sequence(line_breaks, self._block(frame.opening.strip("\n")), rest)
        return optional(either(whole, closing) if self._turn.closes_skipped_thought else whole)

    def calls(self) -> Block:
        empty_answer = self._framed(None) if self._turn.always_has_answer else None
        calls = either(*self._calls.values()) if self._allows_bare_calls() else self._announced_calls()
        return sequence(empty_answer, calls, self._block(self._turn.ending))

    def text_answer(self, must_speak: bool) -> Block:
        text = sequence(_VISIBLE_CHARACTER, self._any_text()) if must_speak else self._text
        return self.json_answer(text)

    def json_answer(self, value: Block) -> Block:
        return sequence(self._framed(value), self._block(self._turn.ending))

    def text_then_calls(self, text: Block, calls: Block) -> Block:
        lead = self._framed(self._text)
        if self._turn.preamble and not self._is_answering:
            lead = either(lead, sequence(self._block(self._turn.preamble), self._text))
        return sequence(lead, self._block(self._turn.between), self._announced_calls(), self._block(self._turn.ending))

    @functools.cached_property
    def _calls(self) -> dict[int, Block]:
        """The grammar of each of the family's syntaxes, by its place in the row."""
        syntaxes = enumerate(self._wire.family.calls)
        return {index: syntax.grammar(self.conversation, self._wire.markers) for index, syntax in syntaxes}

    def _announced_calls(self) -> Block:
        syntaxes = self._wire.family.calls
        return either(*(calls for index, calls in self._calls.items() if not syntaxes[index].is_bare))

    def _allows_bare_calls(self) -> bool:
        """They count only at the very start, and only if the answer can be kept from looking like one."""
        conversation = self.conversation
        if conversation.output_format or conversation.text_format or conversation.prefill:
            return False
        return bool(conversation.callable_tools) and any(syntax.is_bare for syntax in self._wire.family.calls)

    def _framed(self, text: Block | None) -> Block:
        opening = None if self._is_answering else self._block(self._turn.answer.opening)
        return sequence(opening, text, self._block(self._turn.answer.closing))

    def _free_text(self) -> Block:
        if self._allows_bare_calls():
            return blocks.TextMatching((not_starting("[{"),), self._any_text().tags)
        return self._any_text()

    def _any_text(self) -> blocks.TextWithout:
        syntaxes: tuple[CallSyntax, ...] = self._wire.family.calls
        announcements = [syntax.announcement for syntax in syntaxes]
        return blocks.TextWithout(self._wire.markers.tags_to_avoid(self._wire.thought.opening, *announcements))

    def _thought(self, max_tokens: int | None) -> Block:
        vocabulary, markers = self._wire.vocabulary, self._wire.markers
        closing = self._wire.thought.closing.strip() or self._turn.between
        if markers.has_control(closing):
            return blocks.free_text(vocabulary, max_tokens)
        if max_tokens is None:
            return blocks.TextWithout(markers.tags_to_avoid(closing))
        # Tokens are counted by id, so the tag is kept out of the thought by keeping out the tokens that start it.
        return blocks.Repeat(blocks.ordinary_token(vocabulary, _tokens_starting(closing, vocabulary)), max_tokens)


@functools.cache
def _tokens_starting(tag: str, vocabulary: Vocabulary) -> list[int]:
    start = tag[:2].encode()
    tokens = {token for token, piece in vocabulary.pieces.items() if start in piece}
    if vocabulary.encode(tag)[0] not in tokens:
        tokens |= {token for token, piece in vocabulary.pieces.items() if piece.endswith(start[:1])}
    return sorted(tokens)
