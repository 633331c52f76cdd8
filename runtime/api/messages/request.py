"""A Messages request as a `Conversation`."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from parsers.conversation import Conversation, Effort, Json, OutputFormat
from parsers.options import OptionFields
from runtime import limits
from runtime.api.body import Shape
from runtime.api.fields import Refused
from runtime.api.messages.blocks import InputMessage, TextBlock, ThinkingBlock
from runtime.api.messages.history import BILLING_LINE, HistoryReader
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.tools import MessagesToolChoice, Toolbox, ToolDefinition
from runtime.api.model_fields import ModelFields
from runtime.api.tools import check_tools
from runtime.api.unsupported import refuse_if_set
from runtime.engine.parameters import SamplingParameters
from runtime.generation.models import ServedModels
from runtime.generation.plan import Sampling

_StopSequence = Annotated[str, Field(min_length=1, max_length=limits.MAX_STOP_LENGTH)]


class Thinking(Shape):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    display: str | None = Field(None, description="With `omitted`, only the signature carries the reasoning.")


class JsonFormat(Shape):
    type: Literal["json_schema"]
    schema_: Json = Field(alias="schema")


class OutputConfig(Shape):
    effort: Effort | None = None
    format: JsonFormat | None = None


class Resumption(Shape):
    type: Literal["disabled"]


class MessagesPrompt(ModelFields, OptionFields):
    """The fields that decide the prompt."""

    system: str | list[TextBlock] | None = None
    messages: Annotated[list[InputMessage], Field(min_length=1, max_length=limits.MAX_MESSAGES)]
    tools: Annotated[list[ToolDefinition], Field(max_length=limits.MAX_TOOLS)] | None = None
    tool_choice: MessagesToolChoice | None = None
    thinking: Thinking | None = Field(None, description="Without it, the model reasons as it does by default.")
    output_config: OutputConfig | None = None
    output_format: JsonFormat | None = Field(None, description="The earlier name of `output_config.format`.")
    chat_template_kwargs: Json | None = None
    mcp_servers: Refused = None
    thread: Refused = None

    def asked_model(self, models: ServedModels) -> str | None:
        """Claude Code asks for Anthropic's models by name, also for side tasks that its users don't configure."""
        model = self.model or ""
        is_anthropics = model.startswith("claude") and model.partition(":")[0] not in models.names
        return None if is_anthropics else model

    @property
    def signatures(self) -> list[str]:
        blocks = (block for message in self.messages if isinstance(message.content, list) for block in message.content)
        return [block.signature for block in blocks if isinstance(block, ThinkingBlock) and block.signature]

    def to_conversation(self, signatures: Signatures, headers: Mapping[str, str]) -> Conversation:
        refuse_if_set(vars(self), ["mcp_servers", "thread"])
        asked = self.tool_choice or MessagesToolChoice(type="auto")
        toolbox = Toolbox(self.tools or (), asked.name)
        system = [self.system] if isinstance(self.system, str) else [block.text for block in self.system or ()]
        # A gateway may drop the header, and a user may switch the line off.
        is_claude_code = "x-claude-code-session-id" in headers or any(map(BILLING_LINE.match, system))
        conversation = Conversation(
            HistoryReader(toolbox, signatures, is_claude_code).read(system, self.messages),
            toolbox.declared,
            late_tools=list(toolbox.loaded.values()),
            output_format=self._output_format(),
            effort=self._effort(),
            reasoning_budget=self._budget(),
            options=(self.chat_template_kwargs or {}) | self.given_options(),
        )
        check_tools(conversation.known_tools)
        conversation.tool_choice = asked.among(conversation.known_tools)
        conversation.continue_last_message()
        return conversation

    def _output_format(self) -> OutputFormat | None:
        if self.output_config and self.output_config.format:
            return OutputFormat(self.output_config.format.schema_, place="output_config.format.schema")
        if self.output_format:
            return OutputFormat(self.output_format.schema_, place="output_format.schema")
        return None

    def _effort(self) -> Effort | None:
        configs = [self.output_config, *(message.output_config for message in self.messages)]
        effort = next((config.effort for config in reversed(configs) if config and config.effort), None)
        if self.thinking is None:
            return effort
        if self.thinking.type == "disabled":
            return "none"
        return effort or "medium"  # Any level switches on the reasoning of a model that has it off by default.

    def _budget(self) -> int | None:
        return self.thinking.budget_tokens if self.thinking and self.thinking.type == "enabled" else None


class MessagesRequest(MessagesPrompt):
    max_tokens: Annotated[int, Field(ge=0, description="Cut to what the context leaves. 0 only fills the cache.")]
    stream: bool | None = None
    stop_sequences: Annotated[list[_StopSequence], Field(max_length=limits.MAX_STOP_STRINGS)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=-1, le=2**30)] | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    cache_salt: Annotated[str, Field(max_length=limits.MAX_CACHE_SALT_LENGTH)] | None = None
    resumption: Resumption | None = None
    return_token_ids: Refused = None
    compaction: Refused = None
    container: Refused = None

    def to_sampling(self) -> Sampling:
        refuse_if_set(vars(self), ["return_token_ids", "compaction", "container"])
        parameters = SamplingParameters(
            temperature=self.temperature,
            top_p=self.top_p,
            top_k=self.top_k,
            seed=self.seed,
            max_tokens=max(self.max_tokens, 1),  # The step that prefills a prompt draws one token anyway.
        )
        return Sampling(parameters, self.stop_sequences or (), cache_salt=self.cache_salt)

    def eager_tools(self, headers: Mapping[str, str]) -> set[str]:
        """The names of the tools whose input the client wants as it is written."""
        by_default = "fine-grained-tool-streaming" in headers.get("anthropic-beta", "")
        names = set()
        for tool in self.tools or ():
            is_eager = by_default if tool.eager_input_streaming is None else tool.eager_input_streaming
            if is_eager and tool.name:
                names.add(tool.name)
        return names

    def _budget(self) -> int | None:
        """Claude Code asks for one token less than `max_tokens`. That limits nothing, so it is spared the grammar."""
        budget = super()._budget()
        return budget if budget is not None and budget < self.max_tokens - 1 else None
