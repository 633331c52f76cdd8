"""A Messages request as an assignment for the loop."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from parsers.conversation import Conversation, Effort, Instruction, Json, OutputFormat
from parsers.errors import InvalidRequestError
from parsers.options import OptionFields
from runtime import limits
from runtime.agent.assignment import Assignment
from runtime.agent.hosted import HostedTools
from runtime.api.body import Shape
from runtime.api.fields import Refused
from runtime.api.messages.blocks import CompactionBlock, HostedResultBlock, InputMessage, TextBlock, ThinkingBlock
from runtime.api.messages.context import CompactionRequest, ContextEdits
from runtime.api.messages.history import BILLING_LINE, HistoryReader
from runtime.api.messages.hosted_tools import McpServerDefinition, add_hosted_tools
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.tools import MessagesToolChoice, ToolCatalog, ToolDefinition
from runtime.api.model_fields import ModelFields
from runtime.api.unsupported import refuse_if_set, unsupported
from runtime.engine.parameters import SamplingParameters
from runtime.errors import not_found
from runtime.generation.models import ServedModels
from runtime.generation.plan import Sampling

_StopSequence = Annotated[str, Field(min_length=1, max_length=limits.MAX_STOP_LENGTH)]
_MCP_BETA = re.compile(r"mcp-client-([0-9-]{10})")
_FIRST_BETA_WITH_LISTINGS = "2026-09-15"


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


class ContainerFields(Shape):
    id: str | None = None
    skills: Refused = None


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
    mcp_servers: Annotated[list[McpServerDefinition], Field(max_length=limits.MAX_MCP_SERVERS)] | None = None
    context_management: ContextEdits | None = None
    thread: Refused = None

    def asked_model(self, models: ServedModels) -> str | None:
        """Claude Code asks for Anthropic's models by name, also for side tasks that its users don't configure."""
        model = self.model or ""
        is_anthropics = model.startswith("claude") and model.partition(":")[0] not in models.names
        return None if is_anthropics else model

    @property
    def seals(self) -> list[str]:
        blocks = (block for message in self.messages if isinstance(message.content, list) for block in message.content)
        seals = []
        for block in blocks:
            if type(block) is ThinkingBlock:
                seals.append(block.signature)
            elif type(block) is HostedResultBlock:
                seals.append(block.seal)
            elif type(block) is CompactionBlock:
                seals.append(block.encrypted_content)
        return [seal for seal in seals if seal]

    @property
    def only_compacts(self) -> bool:
        return False

    def is_from_claude_code(self, headers: Mapping[str, str]) -> bool:
        """A gateway may drop the header, and a user may switch the line off."""
        return "x-claude-code-session-id" in headers or any(map(BILLING_LINE.match, self._system_texts()))

    def _system_texts(self) -> list[str]:
        return [self.system] if isinstance(self.system, str) else [block.text for block in self.system or ()]

    def to_assignment(self, signatures: Signatures, hosted: HostedTools, headers: Mapping[str, str]) -> Assignment:
        refuse_if_set(vars(self), ["thread"])
        asked = self.tool_choice or MessagesToolChoice(type="auto")
        catalog = ToolCatalog(self.tools or (), asked.name)
        pinned_listings = add_hosted_tools(hosted, self.tools or (), self.mcp_servers or ())
        system = self._system_texts()
        history = HistoryReader(catalog, signatures, self.is_from_claude_code(headers)).read(self.messages)
        history.listings |= pinned_listings
        frame = Conversation(
            history.messages,
            catalog.declared,
            output_format=self._output_format(),
            effort=self._effort(),
            reasoning_budget=self._budget(),
            options=(self.chat_template_kwargs or {}) | self.given_options(),
        )
        if not self.only_compacts:
            frame.continue_last_message()
        history.messages = frame.messages
        instructions = "\n".join(filter(None, (BILLING_LINE.sub("", text) for text in system)))
        frame.messages = [Instruction("system", instructions)] if instructions else []
        assignment = Assignment(signatures.caller, "messages", history, frame, asked.among, hosted, Sampling())
        assignment.compaction = self.context_management.compaction() if self.context_management else None
        return assignment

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
    compaction: CompactionRequest | None = Field(None, description="Asks for a compaction block, and no answer.")
    container: str | ContainerFields | None = Field(None, description="Without it, code runs in the history's own.")

    @property
    def only_compacts(self) -> bool:
        return self.compaction is not None

    def to_assignment(self, signatures: Signatures, hosted: HostedTools, headers: Mapping[str, str]) -> Assignment:
        assignment = super().to_assignment(signatures, hosted, headers)
        assignment.sampling = self._sampling()
        if self.compaction and self.context_management:
            raise InvalidRequestError("give compaction or context_management, not both", "compaction")
        if self.compaction:
            assignment.goal = "compact"
            assignment.compaction = self.compaction.to_rule()
        elif self.max_tokens == 0:
            assignment.goal = "warm up"
        if container := self._container(hosted, signatures.caller.owner):
            assignment.history.memory.container = container
        return assignment

    def _container(self, hosted: HostedTools, owner: str) -> str | None:
        if isinstance(self.container, ContainerFields) and self.container.skills:
            raise unsupported("container.skills")
        container = self.container.id if isinstance(self.container, ContainerFields) else self.container
        if container and not hosted.has_python:
            raise unsupported("container", "a container without a code_execution tool that is served")
        if container and hosted.toolbox.has_lost_container(owner, container):
            raise not_found("container", container, "container")
        return container

    def _sampling(self) -> Sampling:
        refuse_if_set(vars(self), ["return_token_ids"])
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


def shows_listings(headers: Mapping[str, str]) -> bool:
    """Clients of the earlier MCP betas don't know the block `mcp_tool_listing`."""
    return any(date >= _FIRST_BETA_WITH_LISTINGS for date in _MCP_BETA.findall(headers.get("anthropic-beta", "")))
