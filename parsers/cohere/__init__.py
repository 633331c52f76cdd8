"""Cohere's Command models: reasoning, text with citations, and actions that hold a list of calls."""

from typing import ClassVar

from parsers.cohere.dialect import COMMAND3, COMMAND4, START_ACTION, CommandVersion, Tokens
from parsers.cohere.grammar import CommandGrammar
from parsers.cohere.numbering import Numbering
from parsers.cohere.parse import CommandParser
from parsers.cohere.render import render_prompt
from parsers.conversation import Conversation
from parsers.format import Format, FormatSettings, ModelFiles, Parser
from parsers.format_note import has_format_from_the_start, with_format_in_words
from parsers.grammar.blocks import Block
from parsers.template_options import with_effort_from_options
from parsers.tokens.vocabulary import TokenIds, token_ids


class _Command(Format):
    dialect: ClassVar[CommandVersion]

    def __init__(self, files: ModelFiles, settings: FormatSettings) -> None:
        super().__init__(files, settings)
        self._tokens = Tokens(self.dialect, self.vocabulary, files.eos_tokens)
        self.stop_tokens = self._tokens.stops
        self.takes_documents = True

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        """Models share tokenizers and architectures, so a chat template must use the tokens too: Aya's doesn't."""
        names = (cls.dialect.start_text, START_ACTION)
        templates = f"{files.chat_template or ''}{files.tokenizer_config.get('chat_template') or ''}"
        has_tokens = all(name in files.vocabulary.controls for name in names)
        uses_tokens = all(name in templates for name in names)
        return has_tokens and (uses_tokens or not templates)

    def with_options_read(self, conversation: Conversation) -> Conversation:
        return with_effort_from_options(conversation)

    def render(self, conversation: Conversation) -> TokenIds:
        if not has_format_from_the_start(conversation):  # Command's own place for a format is the preamble.
            conversation = with_format_in_words(conversation)
        return render_prompt(conversation, self._tokens)

    def closed_reasoning(self, conversation: Conversation, reasoning: str) -> TokenIds:
        tokens = self._tokens
        thought = self.vocabulary.encode(reasoning)
        if self.dialect.starts_thinking(conversation):
            return token_ids([*thought, tokens.end_thinking])
        if reasoning and conversation.effort != "none":
            return token_ids([tokens.start_thinking, *thought, tokens.end_thinking])
        return token_ids()

    def answer_opening(self, conversation: Conversation, reasoning: str) -> TokenIds:
        return self.closed_reasoning(conversation, reasoning) + token_ids([self._tokens.start_text])

    def parser(self, conversation: Conversation) -> Parser:
        return CommandParser(self, conversation, self._tokens)

    def grammar(self, conversation: Conversation) -> Block | None:
        if not conversation.is_constrained:
            return None
        return CommandGrammar(conversation, self._tokens).build(self.stop_tokens)

    def grammar_context(self, conversation: Conversation) -> int:
        return Numbering(conversation, self._tokens).next_call


class Command3(_Command):
    name = "command3"
    dialect = COMMAND3


class Command4(_Command):
    name = "command4"
    dialect = COMMAND4
