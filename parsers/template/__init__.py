"""Any chat model: the prompt comes from its own chat template, and its output is read by its family's row.

`families` has the rows, and `detection` finds a checkpoint's. `messages`, `render` and `splice` make the prompt.
`parse` reads the output, and `grammar` constrains it.
"""

from dataclasses import replace

from parsers.conversation import Call, Conversation, qualify
from parsers.errors import UnsupportedModelError
from parsers.format import Format, FormatSettings, ModelFiles, Parser
from parsers.format_note import with_format_in_words
from parsers.grammar.blocks import Block
from parsers.template.built_in import BUILT_IN_PROMPTERS
from parsers.template.detection import Fit, detect
from parsers.template.dialect import probe_dialect
from parsers.template.families import FAMILIES
from parsers.template.grammar import TemplateGrammar
from parsers.template.jinja import ChatTemplate
from parsers.template.opening import Opening
from parsers.template.parse import TemplateParser
from parsers.template.prompter import Prompter
from parsers.template.render import Renderer
from parsers.template.stretches import in_stretches_if_needed
from parsers.tokens.markup import encode_markup, shield
from parsers.tokens.vocabulary import TokenIds

_FAMILIES_BY_MODEL_TYPE = {
    "deepseek_v32": "deepseek-v3.2",
    "deepseek_v4": "deepseek-v4",
    "deepseek_v41": "deepseek-v4.1",
    "kimi_k3": "kimi-k3",
}
"""For the checkpoints that ship no template, which leaves nothing else to go by."""


class Template(Format):
    name = "template"

    def __init__(self, files: ModelFiles, settings: FormatSettings, family_name: str | None = None) -> None:
        super().__init__(files, settings)
        prompter = _prompter(files, settings, family_name)
        source = files.chat_template or ""
        fit = detect(prompter, files, FAMILIES[family_name] if family_name else None)
        self.wire = fit.wire
        dialect = probe_dialect(prompter, fit, source)
        self._renderer = Renderer(in_stretches_if_needed(prompter, fit), fit.wire, dialect, source)
        self._knows_tools = fit.is_own or family_name is not None or "tools" in source
        self.stop_tokens = fit.wire.stop_tokens
        self.effort_words = self._renderer.efforts.words
        self.takes_images = files.has_vision and bool(source)
        self.description = f"template, of the {fit.wire.family.name} family"
        if not fit.is_own:
            self.warnings.append(_misfit_warning(fit, is_named=family_name is not None))

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        return bool(files.chat_template) or files.config.get("model_type") in _FAMILIES_BY_MODEL_TYPE

    def render(self, conversation: Conversation) -> TokenIds:
        dated = replace(conversation, date=self.settings.date_of(conversation))
        return self._renderer.render(self.with_prompt_call_ids(with_format_in_words(dated)))

    def retention_start(self, conversation: Conversation) -> int:
        return self._renderer.retention_start(conversation)

    def prompt_call_id(self, call: Call, number: int) -> str:
        return self.wire.family.calls[0].call_id(qualify(call.namespace, call.name), number) or call.id

    def closed_reasoning(self, conversation: Conversation, reasoning: str) -> TokenIds:
        return encode_markup(self._reasoning_markup(conversation, reasoning), self.vocabulary)

    def answer_opening(self, conversation: Conversation, reasoning: str) -> TokenIds:
        markup = self._reasoning_markup(conversation, reasoning)
        if not self._renderer.opening(conversation).is_answering:
            markup += self.wire.turn.answer.opening
        return encode_markup(markup, self.vocabulary)

    def _reasoning_markup(self, conversation: Conversation, reasoning: str) -> str:
        wire, opening = self.wire, self._renderer.opening(conversation)
        markup = wire.message_starts[-1] if opening.lacks_message_start else ""
        closing = wire.thought.closing
        space_before_tag = closing.removesuffix(closing.lstrip())  # The reasoning may have come with it already.
        thought = shield(reasoning.removesuffix(space_before_tag), self.vocabulary) + closing + wire.turn.between
        if opening.is_thinking:
            markup += thought
        elif reasoning and wire.can_think and not opening.has_thought:
            markup += wire.thought.opening + thought
        return markup

    def parser(self, conversation: Conversation) -> Parser:
        return TemplateParser(self.wire, conversation, self._renderer.opening(conversation))

    def grammar(self, conversation: Conversation) -> Block | None:
        if not conversation.is_constrained:
            return None
        if not self._knows_tools and conversation.tool_choice.mode == "required":
            # A model that was never trained to call is apt to repeat a forced call until its tokens run out.
            conversation = replace(conversation, tool_choice=replace(conversation.tool_choice, parallel=False))
        opening = self._renderer.opening(conversation)
        if conversation.has_reasoned:
            opening = Opening(has_thought=True, is_answering=opening.is_answering)
        return TemplateGrammar(conversation, self.wire, opening).build(self.stop_tokens)

    def grammar_context(self, conversation: Conversation) -> Opening:
        return self._renderer.opening(conversation)


def _prompter(files: ModelFiles, settings: FormatSettings, family_name: str | None) -> Prompter:
    if files.chat_template:
        return ChatTemplate(files, settings.today)
    family_name = family_name or _FAMILIES_BY_MODEL_TYPE.get(files.config.get("model_type", ""))
    if family_name not in BUILT_IN_PROMPTERS:
        raise UnsupportedModelError(f"{files.name} has no chat template; give it one with --chat-template")
    return BUILT_IN_PROMPTERS[family_name]()


def _misfit_warning(fit: Fit, is_named: bool) -> str:
    name = fit.wire.family.name
    fallback = f"Descant lists the tools itself, asks for {name} calls, and writes past calls and results as text."
    if is_named:
        return f"The chat template does not write tool calls as the {name} family does. {fallback}"
    return (
        f"The chat template writes no tool calls that a known family reads back. {fallback} "
        "A call in any other syntax comes back as text. If the model is of a known family, name it with --format."
    )
