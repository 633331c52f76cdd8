"""A Responses request: what it asks of the loop, and the settings that the response repeats."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from parsers.conversation import Conversation, Instruction, Json, OutputFormat, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.agent.assignment import Assignment
from runtime.agent.compaction import CompactionRule
from runtime.agent.history import History
from runtime.api.answer_fields import ResponseFormat
from runtime.api.body import Shape
from runtime.api.fields import PromptFields, Refused, TokenLimit, TopLogprobs
from runtime.api.responses.items import CompactionTrigger, InputItem, MessageItem, Metadata
from runtime.api.responses.offer import Offer
from runtime.api.responses.tools import ChosenTools, DeclaredTool
from runtime.api.tools import ChoiceMode, check_tools, choose
from runtime.api.unsupported import refuse_if_false
from runtime.engine.parameters import SamplingParameters
from runtime.generation.caller import Caller
from runtime.generation.plan import Sampling, Truncation
from runtime.limits import MAX_MESSAGES, MAX_TOOLS

_EchoedLimit = Annotated[TokenLimit, Field(lt=2**63)]  # orjson writes no larger integer.
_NEUTRAL_SAMPLING = SamplingParameters(temperature=1.0, top_p=1.0, presence_penalty=0.0, frequency_penalty=0.0)
# Clients validate a response's effort, and not all of them know these words.
_ECHOED_EFFORTS: dict[str | None, str] = {"minimal": "low", "xhigh": "high", "max": "high"}


class TextOptions(Shape):
    format: ResponseFormat | None = None


class ConversationReference(Shape):
    id: str


class ContextManagement(Shape):
    type: Literal["compaction"]
    compact_threshold: TokenLimit | None = None
    """A longer prompt is compacted before the model answers. The default, and the most, is 7/8 of the context."""


class PromptCacheOptions(Shape):
    prewarm: bool | None = None
    """True is the same as `generate: false`, and overrides that field."""


class ResponsesRequest(PromptFields):
    input: str | Annotated[list[InputItem], Field(max_length=MAX_MESSAGES)] | None = None
    instructions: str | None = None
    """A system message for this request alone. A continuation inherits neither it nor the tools."""
    previous_response_id: str | None = None
    """A response that has ended. Give this or `conversation`, not both."""
    conversation: str | ConversationReference | None = None
    tools: Annotated[list[DeclaredTool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: ChoiceMode | ChosenTools | None = None
    text: TextOptions | None = None
    max_output_tokens: _EchoedLimit | None = None
    """Counts reasoning too. At the limit, the response and its last item are `incomplete`."""
    top_logprobs: TopLogprobs | None = None
    """A value above 0 turns logprobs on."""
    include: list[str] | None = None
    """`reasoning.encrypted_content`, `message.output_text.logprobs` and `trace`. Other entries are ignored."""
    truncation: Literal["auto", "disabled"] | None = None
    """With `auto`, a history that is too long loses its oldest turns, and then the oldest calls of its last turn."""
    store: bool | None = None
    """True by default. `background` and `conversation` need it. With false, reasoning is always sealed."""
    background: bool | None = None
    metadata: Metadata | None = None
    max_tool_calls: _EchoedLimit | None = None
    prompt_cache_key: str | None = None
    """Like `safety_identifier` and `user`, it is only repeated in the response. The cache needs no key."""
    safety_identifier: str | None = None
    user: str | None = None
    prompt: Any = None
    """Refused: there are no prompt templates."""
    context_management: Annotated[list[ContextManagement], Field(max_length=1)] | None = None
    generate: bool | None = None
    """False only fills the cache. The response has no output, and can be continued."""
    prompt_cache_options: PromptCacheOptions | None = None
    storage_routing: Refused = None

    @property
    def items(self) -> list[InputItem]:
        """The input items, without a `compaction_trigger` at their end."""
        if isinstance(self.input, str):
            return [MessageItem(role="user", content=self.input)]
        items = self.input or []
        return items[:-1] if self._ends_in_trigger else items

    @property
    def _ends_in_trigger(self) -> bool:
        return bool(self.input) and isinstance(self.input, list) and isinstance(self.input[-1], CompactionTrigger)

    @property
    def only_compacts(self) -> bool:
        return self._ends_in_trigger

    @property
    def only_warms_up(self) -> bool:
        return self.generate is False or bool(self.prompt_cache_options and self.prompt_cache_options.prewarm)

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if isinstance(self.conversation, ConversationReference) else self.conversation

    @property
    def stores(self) -> bool:
        return self.store is not False

    @property
    def asks_for_seals(self) -> bool:
        return "reasoning.encrypted_content" in (self.include or ())

    @property
    def wants_trace(self) -> bool:
        return "trace" in (self.include or ())

    def check(self) -> None:
        self.refuse("prompt", "storage_routing")
        refuse_if_false(self.unknown_fields, ["include_reasoning"])
        if self.only_compacts and self.only_warms_up:
            raise InvalidRequestError("a warm-up generates nothing, so it can't end in a compaction_trigger", "input")
        if self.only_compacts and self.continue_final_message:
            raise InvalidRequestError("a message that is being continued can't be compacted", "continue_final_message")
        if self.conversation_id and self.previous_response_id:
            raise InvalidRequestError("give conversation or previous_response_id, not both", "conversation")
        for name in "background", "conversation":
            if getattr(self, name) and not self.stores:
                raise InvalidRequestError(f"{name} needs store to be true", name)

    def to_assignment(self, caller: Caller, history: History, offer: Offer) -> Assignment:
        if not (history.messages or self.instructions or self.only_warms_up):
            raise InvalidRequestError("input: there is nothing to respond to", "input")
        tools = offer.for_the_client(history.memory)
        frame = self.apply_to(Conversation(history.messages, tools, output_format=self._output_format()))
        history.messages = frame.messages  # Less a last message that is to be continued.
        history.memory.container = offer.container or history.memory.container
        frame.messages = [Instruction("system", self.instructions)] if self.instructions else []
        assignment = Assignment(caller, "input", history, frame, self._choose, offer.hosted, self.to_sampling())
        if self.only_compacts or self.only_warms_up:
            assignment.goal = "compact" if self.only_compacts else "warm up"
        if self.truncation == "auto":
            assignment.truncation = Truncation(self.max_output_tokens)
        if self.context_management:
            assignment.compaction = CompactionRule(self.context_management[0].compact_threshold)
        return assignment

    def _choose(self, tools: Sequence[Tool], has_called: bool) -> ToolChoice:
        check_tools(tools)
        asked = self.tool_choice or "auto"
        choice = choose(tools, asked) if isinstance(asked, str) else asked.among(tools)
        if has_called and choice.mode == "required":
            is_a_list = isinstance(asked, ChosenTools) and asked.type == "allowed_tools"
            choice = ToolChoice("auto", choice.allowed if is_a_list else None)
        if self.parallel_tool_calls is False:
            choice.parallel = False
        return choice

    def to_sampling(self) -> Sampling:
        wants_logprobs = "message.output_text.logprobs" in (self.include or ()) or self.top_logprobs
        return self.sampling(self.max_output_tokens, (self.top_logprobs or 0) if wants_logprobs else None)

    def echo(self, assignment: Assignment, defaults: SamplingParameters) -> Json:
        """The settings that the response repeats, but for its tools. `defaults` are the model's sampling defaults."""
        sampling = assignment.sampling.parameters.with_defaults(defaults).with_defaults(_NEUTRAL_SAMPLING)
        return {
            "model": assignment.caller.model_name,
            "instructions": self.instructions,
            "previous_response_id": self.previous_response_id,
            "max_output_tokens": self.max_output_tokens,
            "max_tool_calls": self.max_tool_calls,
            "prompt_cache_key": self.prompt_cache_key,
            "safety_identifier": self.safety_identifier,
            "user": self.user,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "presence_penalty": sampling.presence_penalty,
            "frequency_penalty": sampling.frequency_penalty,
            "conversation": {"id": self.conversation_id} if self.conversation_id else None,
            "tool_choice": self._echoed_tool_choice(),
            "parallel_tool_calls": self.parallel_tool_calls is not False,
            "text": {"format": self._echoed_format()},
            "reasoning": self._echoed_reasoning(assignment.frame),
            "top_logprobs": self.top_logprobs or 0,
            "truncation": self.truncation or "disabled",
            "store": self.stores,
            "background": bool(self.background),
            "metadata": self.metadata or {},
            "service_tier": "default",
        }

    def _echoed_tool_choice(self) -> Json | str:
        if isinstance(self.tool_choice, ChosenTools):
            return self.tool_choice.echo()
        return self.tool_choice or "auto"

    def _echoed_format(self) -> Json:
        asked = self.text.format if self.text else None
        if asked is None:
            return {"type": "text"}
        if asked.type != "json_schema":
            return {"type": asked.type}
        fields = asked.schema_fields
        return {
            "type": asked.type,
            "name": fields.name or "response",
            "description": fields.description,
            "schema": fields.schema_,
            "strict": bool(fields.strict),
        }

    def _echoed_reasoning(self, conversation: Conversation) -> Json:
        summary = self.reasoning.summary if self.reasoning else None
        return {
            "effort": _ECHOED_EFFORTS.get(conversation.effort, conversation.effort),
            "summary": None if summary == "none" else summary,
        }

    def _output_format(self) -> OutputFormat | None:
        if self.text and self.text.format:
            return self.text.format.output_format("text.format", "text.format.schema")
        return None
