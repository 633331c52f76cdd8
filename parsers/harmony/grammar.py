"""The structural tag for a harmony generation: free analysis, then the calls or the answer that were asked for."""

from parsers.constraints.blocks import either, free_text, literal, optional, repeated, sequence, some_text, token
from parsers.constraints.content import answer_schema, arguments_schema, is_constrained, json_value, raw_input
from parsers.conversation import Conversation, Json, Tool
from parsers.harmony.syntax import Syntax, address, answers_at_once


def build_grammar(conversation: Conversation, syntax: Syntax, strict_headers: bool) -> Json | None:
    if not (strict_headers or is_constrained(conversation)):
        return None
    return _Builder(conversation, syntax).generation()


class _Builder:
    def __init__(self, conversation: Conversation, syntax: Syntax) -> None:
        self._conversation, self._syntax = conversation, syntax
        self._must_call = conversation.tool_choice.mode == "required"
        self._text = free_text(syntax.vocabulary)
        self._next = sequence(token(syntax.end), *map(token, syntax.assistant))

    def generation(self) -> Json:
        conversation = self._conversation
        if answers_at_once(conversation):
            return self._answer()
        steps, endings = self._analysis(), self._calls()
        if not self._must_call:
            endings.append(sequence(self._header("final", bool(conversation.output_format)), self._answer()))
            # A preamble is shown as text, where it would spoil an answer that has to be JSON.
            if conversation.callable_tools and not conversation.output_format:
                steps.append(optional(sequence(self._header("commentary"), self._text, self._next)))
        return sequence(*steps, either(*endings))

    def _analysis(self) -> list[Json]:
        budget = self._conversation.reasoning_budget
        if self._conversation.effort == "none" or budget == 0:
            return []
        thought = sequence(self._header("analysis"), free_text(self._syntax.vocabulary, budget), self._next)
        return [repeated(thought) if budget is None else optional(thought)]

    def _answer(self) -> Json:
        if output_format := self._conversation.output_format:
            return json_value(answer_schema(output_format))
        # A model whose thought was cut short is apt to stop there, so it has to say something.
        return self._text if self._conversation.reasoning_budget is None else some_text(self._syntax.vocabulary)

    def _calls(self) -> list[Json]:
        chainable: list[Json] = []
        alone: list[Json] = []
        for tool in self._conversation.callable_tools:
            own_grammar = raw_input(tool) if tool.raw else None
            # A custom grammar may take <|end|> for text, so only the stop token can end such a call.
            (alone if own_grammar else chainable).append(self._call(tool, own_grammar or self._arguments(tool)))
        if not chainable or not self._conversation.tool_choice.parallel:
            return alone + chainable
        call = either(*chainable)
        return [*alone, sequence(call, repeated(sequence(self._next, call)))]

    def _arguments(self, tool: Tool) -> Json:
        schema = None if tool.raw else arguments_schema(tool, self._conversation)
        return self._text if schema is None else json_value(schema)

    def _call(self, tool: Tool, arguments: Json) -> Json:
        channel, recipient = token(self._syntax.channel), f" to={address(tool)}"
        fields = either(
            sequence(channel, literal("commentary" + recipient)),
            sequence(literal(recipient), channel, literal("commentary")),
        )
        content_type = [] if tool.raw else [optional(either(literal(" json"), self._constrain()))]
        return sequence(fields, *content_type, token(self._syntax.message), arguments)

    def _header(self, channel: str, is_json: bool = False) -> Json:
        content_type = [optional(self._constrain())] if is_json else []
        return sequence(token(self._syntax.channel), literal(channel), *content_type, token(self._syntax.message))

    def _constrain(self) -> Json:
        return sequence(optional(literal(" ")), token(self._syntax.constrain), literal("json"))
