"""A Chat Completions request as a `Conversation`."""

from typing import Annotated, Literal

from pydantic import Field

from parsers.conversation import Conversation, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.chat.messages import ChatMessage, to_messages
from runtime.api.chunks import StreamOptions
from runtime.api.exact_fields import ExactFields
from runtime.api.fields import ChoiceCount, PromptFields, Refused, TokenLimit, TopLogprobs
from runtime.api.tools import ChoiceMode, CustomFields, FunctionFields, check_tools, choose, force
from runtime.api.unsupported import unsupported
from runtime.generation.plan import Sampling
from runtime.limits import MAX_MESSAGES, MAX_TOOLS


class ChatTool(Shape):
    type: Literal["function", "custom"] = "function"
    function: FunctionFields | None = None
    custom: CustomFields | None = None

    def to_tool(self, place: str) -> Tool:
        fields = self.function if self.type == "function" else self.custom
        if fields is None:
            raise InvalidRequestError(f"{place}: a {self.type} tool needs a {self.type} field", f"{place}.{self.type}")
        return fields.to_tool(f"{place}.{self.type}")


class AllowedTools(Shape):
    mode: ChoiceMode = "auto"
    tools: Annotated[list[ChatTool], Field(max_length=MAX_TOOLS)]


class ChatToolChoice(Shape):
    type: Literal["function", "custom", "allowed_tools"] = "function"
    function: FunctionFields | None = None
    custom: CustomFields | None = None
    allowed_tools: AllowedTools | None = None

    def among(self, tools: list[Tool]) -> ToolChoice:
        if self.allowed_tools:
            names = [(None, entry.to_tool("tool_choice").name) for entry in self.allowed_tools.tools]
            return choose(tools, self.allowed_tools.mode, names)
        if named := self.function or self.custom:
            return force(tools, [(None, named.name)])
        raise InvalidRequestError(f"tool_choice: the {self.type} field is missing", "tool_choice")


class ChatRequest(PromptFields, ExactFields):
    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=MAX_MESSAGES)]
    tools: Annotated[list[ChatTool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: ChoiceMode | ChatToolChoice | None = None
    max_completion_tokens: TokenLimit | None = None
    """Reasoning counts. Without a limit, or with more than is left, the limit is the rest of the context."""
    max_tokens: TokenLimit | None = None
    """The older name of `max_completion_tokens`."""
    n: ChoiceCount | None = None
    """The first choice fills the prompt's cache, and the others then share it."""
    logprobs: bool | None = None
    """For the tokens of `content` only. If the request asks for any token ids, for every token that was drawn."""
    top_logprobs: TopLogprobs | None = None
    include_reasoning: bool | None = None
    """False is the same as `reasoning.exclude`."""
    stream_options: StreamOptions | None = None
    modalities: list[Literal["text"]] | None = None
    store: bool | None = None
    """Accepted, but a chat completion is never stored."""
    return_prompt_token_ids: bool | None = None
    """Like `return_token_ids`, for the prompt alone."""
    return_input_ids_in_sglext: bool | None = None
    """Puts the prompt's ids in `sglext.input_ids`, which a stream sends after its choices have ended."""
    return_output_ids_in_sglext: bool | None = None
    """The same for `sglext.output_ids`, with a list for each choice."""
    audio: Refused = None
    functions: Refused = None
    function_call: Refused = None
    web_search_options: Refused = None

    @property
    def hides_reasoning(self) -> bool:
        return self.include_reasoning is False or bool(self.reasoning and self.reasoning.exclude)

    def to_conversation(self) -> Conversation:
        self.refuse("audio", "functions", "function_call")
        if self.web_search_options is not None:
            raise unsupported("web_search_options")
        messages = to_messages(self.messages)
        tools = [tool.to_tool(f"tools[{index}]") for index, tool in enumerate(self.tools or ())]
        check_tools(tools)
        asked = self.tool_choice or "auto"
        choice = choose(tools, asked) if isinstance(asked, str) else asked.among(tools)
        conversation = self.apply_to(Conversation(messages, tools, choice))
        if self.messages[-1].prefix and not self.continue_final_message:
            conversation.continue_last_message()
        return conversation

    def to_sampling(self) -> Sampling:
        if self.top_logprobs and not self.logprobs:
            raise InvalidRequestError("top_logprobs needs logprobs to be true", "top_logprobs")
        top_logprobs = (self.top_logprobs or 0) if self.logprobs else None
        sampling = self.sampling(self.max_completion_tokens or self.max_tokens, top_logprobs, self.n)
        in_choices = self.return_token_ids or self.return_prompt_token_ids
        in_sglext = self.return_input_ids_in_sglext or self.return_output_ids_in_sglext
        sampling.is_exact = bool(in_choices or in_sglext) or self.prompt_logprobs is not None
        sampling.prompt_logprobs = self.prompt_logprobs
        return sampling
