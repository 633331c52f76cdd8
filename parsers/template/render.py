"""A conversation to prompt ids, through the model's chat template."""

from collections.abc import Sequence

from parsers.calls.functions import declaration
from parsers.conversation import Conversation, Json
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.template.dialect import Opening, probe_dialect, probe_opening, probe_turn_start
from parsers.template.jinja import ChatTemplate
from parsers.template.messages import TRANSCRIPT, Messages
from parsers.tokens.markup import encode_markup, shield
from parsers.tokens.vocabulary import TokenIds, token_ids


class Renderer:
    def __init__(self, model: Format) -> None:
        self._vocabulary = model.vocabulary
        self._stop_tokens = model.stop_tokens
        self._effort_words = model.effort_words
        self._template = ChatTemplate(model.files, model.settings.today)
        self._dialect = probe_dialect(self._template)

    def render(self, conversation: Conversation) -> TokenIds:
        messages = Messages(conversation, self._dialect, self._vocabulary)
        variables = self._variables(conversation)
        markup = self._template.render(messages.as_json(), self._tools(conversation), variables)
        if not messages.transcripts:
            return encode_markup(markup, self._vocabulary)
        return self._splice(markup.split(TRANSCRIPT), messages.transcripts, variables)

    def opening(self, conversation: Conversation) -> Opening:
        return probe_opening(self._template, self._dialect, self._variables(conversation))

    def _tools(self, conversation: Conversation) -> list[Json] | None:
        if not (conversation.tools and self._dialect.has_tools):
            return None
        tools = [{"type": "function", "function": declaration(tool)} for tool in conversation.tools]
        return shield(tools, self._vocabulary)

    def _variables(self, conversation: Conversation) -> Json:
        variables: Json = {}
        if conversation.effort:
            variables["enable_thinking"] = conversation.effort != "none"
            if conversation.effort != "none":
                variables["reasoning_effort"] = self._effort_words[conversation.effort]
        return variables | shield(dict(conversation.options), self._vocabulary)

    def _splice(self, pieces: list[str], transcripts: list[Sequence[int]], variables: Json) -> TokenIds:
        """Puts each generation between two pieces of markup, opened and closed as it was when it was generated."""
        if len(pieces) != len(transcripts) + 1:
            raise InvalidRequestError("The model's chat template drops or repeats assistant messages.", "messages")
        header, addition = probe_turn_start(self._template, self._dialect, variables, self._vocabulary)
        ids, markup = token_ids(), pieces[0]
        for transcript, following in zip(transcripts, pieces[1:], strict=True):
            # A template may open a past turn otherwise than a new one, as by leaving out `<think>`.
            if header in markup:
                markup = markup[: markup.rindex(header) + len(header)]
            ids += encode_markup(markup + addition, self._vocabulary)
            ids.extend(transcript)
            markup = self._without_stop_token(following)
        return ids + encode_markup(markup, self._vocabulary)

    def _without_stop_token(self, markup: str) -> str:
        """A transcript ends with its own."""
        found = self._vocabulary.control_pattern.search(markup)
        if found and self._vocabulary.controls[found[0]] in self._stop_tokens and not markup[: found.start()].strip():
            return markup[found.end() :]
        return markup
