"""Harmony, the format of gpt-oss."""

from parsers.conversation import Conversation
from parsers.format import Format, FormatSettings, ModelFiles, Parser
from parsers.grammar.blocks import Block
from parsers.harmony.grammar import HarmonyGrammar
from parsers.harmony.parse import HarmonyParser
from parsers.harmony.render import render_prompt
from parsers.harmony.syntax import Syntax
from parsers.tokens.vocabulary import TokenIds


class Harmony(Format):
    name = "harmony"
    groups_namespaces = True

    def __init__(self, files: ModelFiles, settings: FormatSettings) -> None:
        super().__init__(files, settings)
        self._syntax = Syntax(files.vocabulary, files.eos_tokens)
        self.stop_tokens = self._syntax.stops

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        return {"<|channel|>", "<|constrain|>", "<|return|>"} <= files.vocabulary.controls.keys()

    def render(self, conversation: Conversation) -> TokenIds:
        return render_prompt(conversation, self._syntax, self.settings)

    def parser(self, conversation: Conversation) -> Parser:
        return HarmonyParser(conversation, self._syntax)

    def grammar(self, conversation: Conversation) -> Block | None:
        if not (self.settings.strict_headers or conversation.is_constrained):
            return None
        return HarmonyGrammar(conversation, self._syntax).build(self.stop_tokens)
