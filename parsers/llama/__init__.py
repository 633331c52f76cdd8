"""Llama 3.1, 3.2 and 3.3."""

from parsers.conversation import Conversation
from parsers.format import Format, FormatSettings, ModelFiles, Parser
from parsers.format_note import with_format_in_words
from parsers.grammar.blocks import Block
from parsers.llama.conventions import PYTHON_TAG, family_prompt_format
from parsers.llama.grammar import LlamaGrammar
from parsers.llama.options import LlamaOptions, ToolPromptFormat, read_options
from parsers.llama.parse import LlamaParser
from parsers.llama.render import BEGIN, END_HEADER, END_OF_MESSAGE, END_OF_TURN, IMAGE, START_HEADER, render
from parsers.template_options import refuse_options
from parsers.tokens.vocabulary import TokenIds, token_ids

_CONTROLS = (BEGIN, START_HEADER, END_HEADER, END_OF_TURN, END_OF_MESSAGE, PYTHON_TAG)


class Llama3(Format):
    name = "llama3"

    def __init__(self, files: ModelFiles, settings: FormatSettings) -> None:
        super().__init__(files, settings)
        controls = {name: self.vocabulary.control(name) for name in _CONTROLS}
        self.stop_tokens |= {controls[END_OF_TURN], controls[END_OF_MESSAGE]}
        self.takes_images = files.has_vision and IMAGE in self.vocabulary.controls
        operators = LlamaOptions.model_validate({"tool_prompt_format": settings.tool_prompt_format})
        self._default_syntax = operators.tool_prompt_format or family_prompt_format(files)

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        """Base models and fine-tunes with another framing have the same vocabulary."""
        controls = files.vocabulary.controls
        if not all(name in controls for name in _CONTROLS):
            return False
        if files.chat_template:
            return START_HEADER in files.chat_template
        return controls[END_OF_TURN] in files.eos_tokens

    def with_options_read(self, conversation: Conversation) -> Conversation:
        refuse_options(conversation, "builtin_tools", "custom_tools", "tools_in_user_message")
        return conversation

    def render(self, conversation: Conversation) -> TokenIds:
        date = self.settings.date_of(conversation)
        return render(with_format_in_words(conversation), self.vocabulary, self._syntax(conversation), date)

    def answer_opening(self, conversation: Conversation, reasoning: str) -> TokenIds:
        return token_ids()

    def parser(self, conversation: Conversation) -> Parser:
        return LlamaParser(self, conversation)

    def grammar(self, conversation: Conversation) -> Block | None:
        # A reasoning budget alone takes no grammar, since these models don't reason.
        has_rules = conversation.tools or conversation.output_format or conversation.text_format
        if not (conversation.has_reasoned or (has_rules and conversation.is_constrained)):
            return None
        return LlamaGrammar(conversation, self.vocabulary, self._syntax(conversation)).build(self.stop_tokens)

    def _syntax(self, conversation: Conversation) -> ToolPromptFormat:
        return read_options(conversation).tool_prompt_format or self._default_syntax
