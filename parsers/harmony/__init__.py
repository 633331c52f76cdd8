"""Harmony, the format of gpt-oss."""

from parsers.conversation import Conversation
from parsers.format import Format, FormatSettings, ModelFiles, Parser
from parsers.grammar.blocks import Block
from parsers.harmony.grammar import HarmonyGrammar
from parsers.harmony.parse import HarmonyParser
from parsers.harmony.render import render_prompt, system_text
from parsers.harmony.syntax import Syntax, answers_at_once
from parsers.template_options import refuse_options, text_option, with_effort_from_options
from parsers.tokens.vocabulary import TokenIds, token_ids

DEFAULT_IDENTITY = "You are ChatGPT, a large language model trained by OpenAI."


class Harmony(Format):
    name = "harmony"
    groups_namespaces = True
    has_built_in_tools = True

    def __init__(self, files: ModelFiles, settings: FormatSettings) -> None:
        super().__init__(files, settings)
        self._syntax = Syntax(files.vocabulary, files.eos_tokens)
        self.stop_tokens = self._syntax.stops

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        return {"<|channel|>", "<|constrain|>", "<|return|>"} <= files.vocabulary.controls.keys()

    def with_options_read(self, conversation: Conversation) -> Conversation:
        refuse_options(conversation, "builtin_tools")
        return with_effort_from_options(conversation)

    def render(self, conversation: Conversation) -> TokenIds:
        effort_word = self.effort_words[conversation.effort or "medium"]
        identity = text_option(conversation, "model_identity") or self.settings.identity or DEFAULT_IDENTITY
        system = system_text(conversation, identity, self.settings.date_of(conversation).isoformat(), effort_word)
        return render_prompt(conversation, self._syntax, system)

    def closed_reasoning(self, conversation: Conversation, reasoning: str) -> TokenIds:
        syntax = self._syntax
        if not reasoning or conversation.effort == "none":
            return token_ids()
        return syntax.channel_headers["analysis"] + syntax.write(reasoning, syntax.end) + syntax.assistant

    def answer_opening(self, conversation: Conversation, reasoning: str) -> TokenIds:
        ids = self.closed_reasoning(conversation, reasoning)
        return ids if answers_at_once(conversation) else ids + self._syntax.channel_headers["final"]

    def parser(self, conversation: Conversation) -> Parser:
        return HarmonyParser(conversation, self._syntax)

    def grammar(self, conversation: Conversation) -> Block | None:
        if not (self.settings.strict_headers or conversation.is_constrained):
            return None
        return HarmonyGrammar(conversation, self._syntax).build(self.stop_tokens)
