"""The grammar of a Command generation. An action has the layout that the models were trained on."""

from parsers.calls.functions import arguments_grammar, dump
from parsers.cohere.action import LIST_END
from parsers.cohere.dialect import Tokens
from parsers.cohere.numbering import Numbering
from parsers.conversation import Conversation, Tool
from parsers.grammar.blocks import Block, Pattern, Token, either, free_text, optional, repeated, sequence, some_text
from parsers.grammar.reply import ReplyGrammar

_BEFORE_NUMBER = '\n    {"tool_call_id": "'
_LATER_NUMBER = Pattern("[1-9][0-9]{0,4}")


class CommandGrammar(ReplyGrammar):
    def __init__(self, conversation: Conversation, tokens: Tokens) -> None:
        super().__init__(conversation)
        self._tokens = tokens

    def reasoning(self, max_tokens: int | None) -> Block | None:
        if self.conversation.effort == "none":
            return None
        tokens = self._tokens
        rest = sequence(free_text(tokens.vocabulary, max_tokens), Token(tokens.end_thinking))
        return rest if tokens.dialect.always_thinks else optional(Token(tokens.start_thinking), rest)

    def calls(self) -> Block:
        conversation, tokens = self.conversation, self._tokens
        opening = f"[{_BEFORE_NUMBER}{Numbering(conversation, tokens).next_call}"
        # Text under a custom tool's grammar is not escaped, so only the end of the action tells where it stops.
        followable = [self._call(tool, ",") for tool in conversation.callable_tools if not tool.is_verbatim]
        earlier = None
        if conversation.tool_choice.parallel and followable:
            earlier = repeated(either(*followable), _BEFORE_NUMBER, _LATER_NUMBER)
        last = either(*(self._call(tool, LIST_END) for tool in conversation.callable_tools))
        return sequence(Token(tokens.start_action), opening, earlier, last, Token(tokens.end_action))

    def text_answer(self, must_speak: bool) -> Block:
        return self.json_answer(some_text(self._tokens.vocabulary))

    def rest_of_answer(self) -> Block:
        calls = optional(self.calls()) if self.conversation.callable_tools else None
        return sequence(free_text(self._tokens.vocabulary), Token(self._tokens.end_text), calls)

    def json_answer(self, value: Block) -> Block:
        return sequence(Token(self._tokens.start_text), value, Token(self._tokens.end_text))

    def _call(self, tool: Tool, following: str) -> Block:
        """One entry of the action's list, less the part up to and including its number."""
        header = f'", "tool_name": {dump(tool.qualified_name)}, "parameters": '
        return sequence(header, arguments_grammar(tool, self.conversation), "}" + following)
