"""A family's grammar: the frames of its row, around what `ReplyGrammar` lets a request have."""

import functools
import itertools
from collections.abc import Collection

from parsers.calls.syntax import LINE_BREAKS
from parsers.conversation import Conversation
from parsers.grammar import blocks
from parsers.grammar.blocks import Block, either, optional, sequence
from parsers.grammar.reply import ReplyGrammar
from parsers.reading.shown import MENTION_END
from parsers.template.opening import Opening
from parsers.template.prose import BLANK, Prose
from parsers.template.wire import Wire
from parsers.tokens.vocabulary import Vocabulary

_SOME_LINE_BREAKS = blocks.Pattern(r"\n{1,2}")


class TemplateGrammar(ReplyGrammar):
    def __init__(self, conversation: Conversation, wire: Wire, opening: Opening) -> None:
        super().__init__(conversation)
        self._wire = wire
        self._turn = wire.turn
        self._opening = opening
        self._block = wire.markers.block
        self._is_answering = opening.is_answering or conversation.prefill is not None
        may_open_thought = not (opening.has_thought or opening.is_thinking or self._is_answering)
        self._prose = Prose(conversation, wire, self._allows_bare_calls(), may_open_thought)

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
            optional("\n") if frame.closing.startswith("\n") else None,  # No budget is spent on this.
            self._block(frame.closing.strip("\n")),
            self._gap_after_thought(),
            self._block(self._turn.between),
        )
        whole = sequence(self._thought_opening(), self._thought(max_tokens), closing)
        if self._opening.is_thinking:
            return whole
        return optional(either(whole, closing) if self._turn.closes_skipped_thought else whole)

    def calls_in_open_thought(self) -> Block | None:
        if self.conversation.reasoning_budget is not None or not self._drafts:
            return None
        return sequence(self._thought_opening(), self._thought(None), self._drafts)

    def calls(self) -> Block:
        empty_answer = self._framed(None) if self._turn.always_has_answer else None
        calls = either(*self._calls.values()) if self._allows_bare_calls() else self._announced_calls()
        return sequence(empty_answer, calls, self._block(self._turn.ending))

    def text_answer(self, must_speak: bool) -> Block:
        ending = self._block(self._turn.answer.closing + self._turn.ending)
        return sequence(self._answer_opening(), self._prose.block(must_speak, ending, self._example()))

    def json_answer(self, value: Block) -> Block:
        return sequence(self._framed(value), self._block(self._turn.ending))

    def text_then_calls(self, text: Block, calls: Block) -> Block:
        turn, opening = self._turn, self._answer_opening()
        if turn.preamble and opening:
            opening = either(opening, self._block(turn.preamble))
        rest = sequence(
            self._block(turn.answer.closing + turn.between), self._announced_calls(), self._block(turn.ending)
        )
        return sequence(opening, self._prose.block(must_speak=False, then=rest, example=self._example()))

    @functools.cached_property
    def _calls(self) -> dict[int, Block]:
        """The grammar of each of the family's syntaxes, by its place in the row."""
        syntaxes = enumerate(self._wire.family.calls)
        return {index: syntax.grammar(self.conversation, self._wire.markers) for index, syntax in syntaxes}

    def _example(self) -> Block | None:
        return self._calls[0] if self.conversation.callable_tools and self._wire.example_ending else None

    def _announced_calls(self) -> Block:
        syntaxes = self._wire.family.calls
        return either(*(calls for index, calls in self._calls.items() if not syntaxes[index].is_bare))

    def _allows_bare_calls(self) -> bool:
        """They count only at the very start, and only if the answer can be kept from looking like one."""
        conversation = self.conversation
        if conversation.output_format or conversation.text_format or conversation.prefill:
            return False
        return bool(conversation.callable_tools) and any(syntax.is_bare for syntax in self._wire.family.calls)

    def _answer_opening(self) -> Block | None:
        return None if self._is_answering else self._block(self._turn.answer.opening)

    def _framed(self, text: Block | None) -> Block:
        return sequence(self._answer_opening(), text, self._block(self._turn.answer.closing))

    def _thought_opening(self) -> Block | None:
        if self._opening.is_thinking:
            return None
        opening = self._wire.thought.opening
        return sequence(BLANK if opening.startswith("\n") else None, self._block(opening.strip("\n")))

    def _gap_after_thought(self) -> Block | None:
        if not self._wire.thought.closing.endswith("\n"):
            return None
        # If the gap could be empty, the request's own grammar could match its line breaks, which the parser drops.
        return _SOME_LINE_BREAKS if self.conversation.text_format else LINE_BREAKS

    @functools.cached_property
    def _drafts(self) -> Block | None:
        """Calls as they stand in a thought, from their first control token on. None where a thought can't have them.

        A model that writes a call there may be drafting it, or may have forgotten to close its thought. So the call
        is held to its schema, and after it the model can both reason on and stop.
        """
        wire, syntax = self._wire, self._wire.family.calls[0]
        if not (self.conversation.callable_tools and wire.can_think) or self._opening.has_thought:
            return None
        tags = wire.thought.closing, syntax.announcement, syntax.tail + syntax.section_closing
        if self._turn.answer.opening or not all(map(wire.markers.has_control, tags)):
            return None
        return _from_first_token(self._calls[0])

    def _thought(self, max_tokens: int | None) -> Block:
        vocabulary, markers = self._wire.vocabulary, self._wire.markers
        closing = self._wire.thought.closing.strip() or self._turn.between
        if markers.has_control(closing):
            return blocks.Repeat(self._piece_of_thought(closing, is_counted=max_tokens is not None), max_tokens)
        if max_tokens is None:
            return blocks.TextWithout((closing,))
        # Tokens are counted by id, so the tag is kept out of the thought by keeping out the tokens that start it.
        return blocks.Repeat(blocks.ordinary_token(vocabulary, _tokens_starting(closing, vocabulary)), max_tokens)

    def _piece_of_thought(self, closing: str, is_counted: bool) -> Block:
        """A token, which may be any of the family's own that doesn't end the thought, or else a draft of calls."""
        wire, turn, markers = self._wire, self._turn, self._wire.markers
        if turn.between:  # All its tokens frame messages.
            return blocks.ordinary_token(wire.vocabulary)
        tokens = markers.marks.keys() - markers.tokens_in([closing, *turn.answer])
        if is_counted or not self.conversation.known_tools:
            return blocks.ordinary_token(wire.vocabulary, also=tokens)
        # Left free to call here, a model that is then not allowed to stop would go on calling to its token limit.
        syntax = wire.family.calls[0]
        tokens -= {*markers.tokens_in([syntax.announcement, syntax.call_opening])}
        token = blocks.ordinary_token(wire.vocabulary, also=tokens)
        if not self._drafts:
            return token
        # A token may reach past the end of a tag. From the next token on, `token` takes over again.
        rest_of_token = blocks.TextWithout(markers.textlike_spellings)
        mention = sequence(_from_first_token(self._block(syntax.announcement)), blocks.Pattern(MENTION_END))
        return either(token, sequence(self._drafts, rest_of_token), sequence(mention, rest_of_token))


def _from_first_token(block: Block) -> Block:
    """A thought is matched token by token, so it has already taken whatever text leads up to that token."""
    parts = block.blocks if isinstance(block, blocks.Sequence) else (block,)
    return sequence(*itertools.dropwhile(lambda part: not isinstance(part, blocks.Token), parts))


@functools.lru_cache(maxsize=1)  # A format has one such tag. An unbounded cache would keep every vocabulary alive.
def _tokens_starting(tag: str, vocabulary: Vocabulary) -> list[int]:
    start = tag[:2].encode()
    tokens = {token for token, piece in vocabulary.pieces.items() if start in piece}
    if vocabulary.encode(tag)[0] not in tokens:
        tokens |= {token for token, piece in vocabulary.pieces.items() if piece.endswith(start[:1])}
    return sorted(tokens)
