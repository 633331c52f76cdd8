"""The grammar of a harmony generation: messages of analysis, then messages of calls or one final message."""

from parsers.conversation import BUILT_IN, Conversation, Tool
from parsers.grammar.blocks import Block, Token, either, free_text, optional, repeated, sequence, some_text
from parsers.grammar.contents import arguments_schema, raw_input
from parsers.grammar.reply import ReplyGrammar
from parsers.harmony.syntax import Syntax, address, answers_at_once


class HarmonyGrammar(ReplyGrammar):
    def __init__(self, conversation: Conversation, syntax: Syntax) -> None:
        super().__init__(conversation)
        self._syntax = syntax
        self._text = free_text(syntax.vocabulary)
        self._next_message = sequence(Token(syntax.end), *map(Token, syntax.assistant))
        self._json_type = sequence(optional(" "), Token(syntax.constrain), "json")

    def reasoning(self, max_tokens: int | None) -> Block | None:
        if self.conversation.effort == "none":
            return None
        if max_tokens == 0:  # No reasoning at all, but unlike None this obliges the model to answer.
            return sequence()
        thought = sequence(self._header("analysis"), free_text(self._syntax.vocabulary, max_tokens), self._next_message)
        return repeated(thought) if max_tokens is None else optional(thought)

    def calls(self) -> Block:
        call = either(*map(self._call, self.conversation.callable_tools))
        return sequence(call, repeated(self._next_message, call)) if self.conversation.tool_choice.parallel else call

    def text_answer(self, must_speak: bool) -> Block:
        return self._final(some_text(self._syntax.vocabulary) if must_speak else self._text)

    def rest_of_answer(self) -> Block:
        return self._text

    def json_answer(self, value: Block) -> Block:
        return self._final(value, optional(self._json_type))

    def text_then_calls(self, text: Block, calls: Block) -> Block:
        """What leads up to a call is on the commentary channel. The model may yet answer after it."""
        return sequence(self._header("commentary"), self._text, self._next_message, either(calls, text))

    def _final(self, content: Block, content_type: Block | None = None) -> Block:
        if answers_at_once(self.conversation):  # The prompt has the header.
            return content
        return sequence(self._header("final", content_type), content)

    def _call(self, tool: Tool) -> Block:
        """The model puts the recipient after the channel or before it."""
        channel = Token(self._syntax.channel)
        recipient = f" to={address(tool)}"
        is_built_in = tool.namespace == BUILT_IN
        channel_name = "analysis" if is_built_in else "commentary"
        fields = either(sequence(channel, channel_name + recipient), sequence(recipient, channel, channel_name))
        content_type = None if tool.raw else optional(either(" json", self._json_type))
        if is_built_in:
            content_type = either(" code", content_type or sequence())
        return sequence(fields, content_type, Token(self._syntax.message), self._arguments(tool))

    def _arguments(self, tool: Tool) -> Block:
        if tool.raw:
            return raw_input(tool) or self._text
        schema = arguments_schema(tool, self.conversation)
        return schema.block() if schema else self._text

    def _header(self, channel: str, content_type: Block | None = None) -> Block:
        return sequence(Token(self._syntax.channel), channel, content_type, Token(self._syntax.message))
