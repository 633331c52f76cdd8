"""A Chat Completions request as a `Conversation`."""

from typing import Annotated, Literal

import orjson
from pydantic import Field

from parsers.conversation import (
    Assistant,
    Call,
    Content,
    Conversation,
    Effort,
    Image,
    Instruction,
    Json,
    Message,
    OutputFormat,
    Part,
    Speech,
    Thought,
    Tool,
    ToolChoice,
    ToolResult,
    User,
)
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.chunks import StreamOptions
from runtime.api.fields import (
    ChoiceCount,
    ImageUrl,
    PromptFields,
    Refused,
    SchemaFields,
    TokenLimit,
    TopLogprobs,
    joined,
    text_only,
    unsupported,
)
from runtime.api.tools import ChoiceMode, CustomFields, FunctionFields, check_tools, choose, force
from runtime.generation.plan import Sampling
from runtime.limits import MAX_MESSAGES, MAX_TOOLS


class ChatPart(Shape):
    type: Literal["text", "image_url", "refusal"]
    text: str | None = None
    refusal: str | None = None
    image_url: ImageUrl | str | None = None

    def to_part(self, param: str) -> str | Image:
        value = getattr(self, self.type)
        if value is None:
            raise InvalidRequestError(f"{param}: a part of type {self.type} needs a {self.type} field", param)
        return Image(getattr(value, "url", value)) if self.type == "image_url" else str(value)


class CalledTool(Shape):
    name: str
    arguments: str | Json | None = None
    input: str | None = None


class ChatCall(Shape):
    id: str
    function: CalledTool | None = None
    custom: CalledTool | None = None

    def to_call(self, param: str) -> Call:
        if self.custom:
            return Call(self.id, self.custom.name, self.custom.input or "", raw=True)
        if not self.function:
            raise InvalidRequestError(f"{param}: a tool call needs a function", param)
        arguments = self.function.arguments or "{}"
        return Call(self.id, self.function.name, arguments if isinstance(arguments, str) else _dumps(arguments))


class ChatMessage(Shape):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ChatPart] | None = None
    name: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[ChatCall] | None = None
    tool_call_id: str | None = None

    def to_message(self, param: str, calls: dict[str, Call]) -> Message:
        """`calls` holds the calls so far, by id, and gains this message's."""
        content = self._content(param)
        if self.role == "user":
            return User(content, self.name)
        if self.role == "assistant":
            return self._assistant(text_only(content, param) or self.refusal, param, calls)
        if self.role != "tool":
            return Instruction(self.role, text_only(content, param))
        if self.tool_call_id not in calls:
            message = f"{param}: no earlier assistant message has a tool call with id {str(self.tool_call_id)[:200]!r}"
            raise InvalidRequestError(message, f"{param}.tool_call_id")
        return ToolResult(calls[self.tool_call_id], content)

    def _content(self, param: str) -> Content:
        if isinstance(self.content, list):
            parts = (part.to_part(f"{param}.content") for part in self.content)
            return joined(parts, "" if self.role == "assistant" else "\n")
        if self.content is None and self.role not in ("assistant", "tool"):
            raise InvalidRequestError(f"{param}: a {self.role} message needs content", f"{param}.content")
        return [self.content or ""]

    def _assistant(self, text: str | None, param: str, calls: dict[str, Call]) -> Assistant:
        reasoning = self.reasoning or self.reasoning_content
        parts: list[Part] = [Thought(reasoning)] if reasoning else []
        if text or not (parts or self.tool_calls):
            parts.append(Speech(text or ""))
        for sent in self.tool_calls or ():
            calls[sent.id] = call = sent.to_call(f"{param}.tool_calls")
            parts.append(call)
        return Assistant(parts)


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


class ResponseFormat(Shape):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: SchemaFields | None = None

    def output_format(self) -> OutputFormat | None:
        if self.type == "json_schema":
            return (self.json_schema or SchemaFields(schema=None)).output_format("response_format.json_schema.schema")
        return OutputFormat() if self.type == "json_object" else None


class ChatRequest(PromptFields):
    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=MAX_MESSAGES)]
    tools: Annotated[list[ChatTool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: ChoiceMode | ChatToolChoice | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: Effort | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    n: ChoiceCount | None = None
    logprobs: bool | None = None
    top_logprobs: TopLogprobs | None = None
    stream_options: StreamOptions | None = None
    modalities: list[Literal["text"]] | None = None
    store: bool | None = None
    audio: Refused = None
    functions: Refused = None
    function_call: Refused = None
    web_search_options: Refused = None

    def to_conversation(self) -> Conversation:
        self.refuse("audio", "functions", "function_call")
        if self.web_search_options is not None:
            raise unsupported("web_search_options")
        if self.store:
            raise unsupported("store", "storing a chat completion (the Responses API stores its own)")
        calls: dict[str, Call] = {}
        messages = [message.to_message(f"messages[{index}]", calls) for index, message in enumerate(self.messages)]
        tools = [tool.to_tool(f"tools[{index}]") for index, tool in enumerate(self.tools or ())]
        check_tools(tools)
        asked = self.tool_choice or "auto"
        choice = choose(tools, asked) if isinstance(asked, str) else asked.among(tools)
        output_format = self.response_format.output_format() if self.response_format else None
        return self.apply_to(Conversation(messages, tools, choice, output_format), self.reasoning_effort)

    def to_sampling(self) -> Sampling:
        if self.top_logprobs and not self.logprobs:
            raise InvalidRequestError("top_logprobs needs logprobs to be true", "top_logprobs")
        top_logprobs = (self.top_logprobs or 0) if self.logprobs else None
        return self.sampling(self.max_completion_tokens or self.max_tokens, top_logprobs, self.n)


def _dumps(arguments: Json) -> str:
    return orjson.dumps(arguments).decode()
