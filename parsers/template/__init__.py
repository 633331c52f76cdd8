"""Any chat model: its own chat template, `<think>` reasoning and `<tool_call>` calls."""

from dataclasses import replace

from parsers.conversation import Conversation
from parsers.format import Format, FormatSettings, ModelFiles, Parser
from parsers.grammar.blocks import Block
from parsers.template.dialect import END_THINK, THINK
from parsers.template.grammar import TemplateGrammar
from parsers.template.parse import TemplateParser
from parsers.template.render import Renderer
from parsers.tokens.markup import encode_markup, shield
from parsers.tokens.vocabulary import TokenIds


class Template(Format):
    name = "template"

    def __init__(self, files: ModelFiles, settings: FormatSettings) -> None:
        super().__init__(files, settings)
        self.takes_images = files.has_vision
        self._renderer = Renderer(self)
        source = files.chat_template or ""
        self._can_think = THINK in self.vocabulary.controls or "think>" in source
        self._knows_tools = "tools" in source

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        return bool(files.chat_template)

    def render(self, conversation: Conversation) -> TokenIds:
        return self._renderer.render(self.with_prompt_call_ids(conversation))

    def answer_opening(self, conversation: Conversation, reasoning: str) -> TokenIds:
        opening = self._renderer.opening(conversation)
        thought = f"{shield(reasoning, self.vocabulary)}\n{END_THINK}\n\n"
        markup = ""
        if self._can_think and opening.is_thinking:
            markup = thought
        elif self._can_think and reasoning and not opening.has_thought:
            markup = f"{THINK}\n{thought}"
        return encode_markup(markup, self.vocabulary)

    def parser(self, conversation: Conversation) -> Parser:
        return TemplateParser(self, conversation, self._can_think and self._renderer.opening(conversation).is_thinking)

    def grammar(self, conversation: Conversation) -> Block | None:
        if not conversation.is_constrained:
            return None
        if not self._knows_tools and conversation.tool_choice.mode == "required":
            # A model that was never trained to call is apt to repeat a forced call until its tokens run out.
            conversation = replace(conversation, tool_choice=replace(conversation.tool_choice, parallel=False))
        opening = self._renderer.opening(conversation)
        return TemplateGrammar(conversation, self.vocabulary, opening, self._can_think).build(self.stop_tokens)
