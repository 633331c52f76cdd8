"""A conversation to prompt ids, through the model's chat template.

Some of what a request needs to know depends on its template variables, such as whether the prompt ends inside the
model's reasoning. That is found by rendering a tiny conversation of the same shape with the same variables.
"""

import datetime
import functools

from parsers.calls.functions import declaration, dump
from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Instruction,
    Json,
    Message,
    Speech,
    Thought,
    ToolResult,
    User,
)
from parsers.errors import InvalidRequestError
from parsers.lru import SizedLru
from parsers.template import probes
from parsers.template.dialect import Dialect
from parsers.template.efforts import EffortVariables
from parsers.template.messages import PLACEHOLDER, Messages
from parsers.template.opening import Opening
from parsers.template.prompter import Prompter
from parsers.template.splice import Seam, splice
from parsers.template.wire import Wire
from parsers.tokens.markup import encode_markup, shield
from parsers.tokens.vocabulary import TokenIds

_LAST_WORDS = "probe-last-words"


class Renderer:
    def __init__(self, prompter: Prompter, wire: Wire, dialect: Dialect, source: str) -> None:
        """`source` is the template's text, if there is one."""
        self._prompter = prompter
        self._wire = wire
        self._dialect = dialect
        self.efforts = EffortVariables(wire.family.efforts, prompter, dialect.shape, source)
        self._probed: SizedLru[str, str] = SizedLru(1 << 20)

    def render(self, conversation: Conversation) -> TokenIds:
        messages = Messages(conversation, self._wire, self._dialect, self.retention_start(conversation))
        markup = self._markup(messages, conversation)
        if messages.repeats:
            seam_after = functools.cache(functools.partial(self._seam, conversation))
            ids = None
            if self._ends_replies_with_stop_token(conversation):
                ids = splice(markup, messages.repeats, seam_after, self._wire, self._dialect.writes_calls)
            if ids is not None:
                return ids
            markup = self._markup(Messages(conversation, self._wire, self._dialect, None), conversation)
        return encode_markup(markup, self._wire.vocabulary)

    def retention_start(self, conversation: Conversation) -> int:
        answer = Assistant([Thought(probes.THOUGHT), Speech(probes.ANSWER)])
        keeps_all = probes.THOUGHT in self._probe(conversation, [User([probes.QUESTION]), answer, User([_LAST_WORDS])])
        return 0 if keeps_all else conversation.open_turn_start

    def opening(self, conversation: Conversation) -> Opening:
        ends_with_result = bool(conversation.messages) and isinstance(conversation.messages[-1], ToolResult)
        last_role = "tool" if ends_with_result and self._dialect.shows_results else "user"
        return Opening.of(self._prompt_end(conversation, self._ending_with(last_role)), self._wire)

    def _markup(self, messages: Messages, conversation: Conversation) -> str:
        vocabulary = self._wire.vocabulary
        variables = self.efforts.of(conversation)
        tools: list[Json] | None = None
        if conversation.tools and self._dialect.lists_tools:
            declarations = [declaration(tool) for tool in conversation.tools]
            tools = shield([{"type": "function", "function": each} for each in declarations], vocabulary)
            if self._wire.family.tool_variables:
                variables = self._wire.family.tool_variables(declarations) | variables
        shielded = {name: shield(value, vocabulary) for name, value in variables.items()}
        if conversation.date:  # A partial, unlike a bound method, has the same `repr` in every request.
            shielded["strftime_now"] = functools.partial(datetime.date.strftime, conversation.date)
        return self._prompter.render(messages.as_json(), tools, shielded)

    def _seam(self, conversation: Conversation, previous_role: str) -> Seam:
        history = self._ending_with(previous_role)
        past = self._prompt_end(conversation, history + self._call_and_result(probes.RESULT, is_repeated=True))
        return Seam.of(self._prompt_end(conversation, history), past.partition(PLACEHOLDER)[0], self._wire)

    def _ends_replies_with_stop_token(self, conversation: Conversation) -> bool:
        """If a template doesn't, nothing tells where the calls of a stand-in end."""
        if not self._dialect.writes_calls:
            return True
        prompt = self._probe(
            conversation, [User([probes.QUESTION]), *self._call_and_result(probes.RESULT, is_repeated=True)]
        )
        closing = encode_markup(probes.between(prompt, PLACEHOLDER, probes.RESULT), self._wire.vocabulary)
        return not self._wire.stop_tokens.isdisjoint(closing)

    def _ending_with(self, role: str) -> list[Message]:
        if role == "tool":
            return [User([probes.QUESTION]), *self._call_and_result(_LAST_WORDS, is_repeated=False)]
        if role == "system":
            return [User([probes.QUESTION]), Assistant([Speech(probes.ANSWER)]), Instruction("system", _LAST_WORDS)]
        return [User([_LAST_WORDS])]

    def _call_and_result(self, result: str, is_repeated: bool) -> list[Message]:
        name = probes.TOOLS[0].name
        call_id = self._wire.family.calls[0].call_id(name, int(is_repeated)) or f"probe000{int(is_repeated)}"
        call = Call(call_id, name, dump(probes.ARGUMENTS))
        return [Assistant([call], transcript=[0] if is_repeated else None), ToolResult(call, [result])]

    def _prompt_end(self, conversation: Conversation, messages: list[Message]) -> str:
        return self._probe(conversation, messages).partition(_LAST_WORDS)[2]

    def _probe(self, conversation: Conversation, messages: list[Message]) -> str:
        """The markup of `messages` under the conversation's settings. Empty if the template refuses them."""
        tools = probes.TOOLS if conversation.tools else ()
        probe = Conversation(messages, tools, effort=conversation.effort, options=conversation.options)
        key = repr((messages, bool(tools), probe.effort, probe.options))
        markup = self._probed.get(key)
        if markup is None:
            try:
                markup = self._markup(Messages(probe, self._wire, self._dialect, repeats_from=0), probe)
            except InvalidRequestError:
                markup = ""
            self._probed.put(key, markup, len(key) + 4 * len(markup))
        return markup
