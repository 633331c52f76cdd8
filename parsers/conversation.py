"""What every API reads a request into, and what every format renders."""

import datetime
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
BUILT_IN = "@"
"""The namespace of the tools that a model was trained with. No request can name a namespace so."""
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
"""How much to reason, as the request says it. Each format has its own word for each level."""


@dataclass(slots=True)
class Image:
    url: str


Content = Sequence[str | Image]
"""Text and images in order. Readers join adjacent strings."""


@dataclass(slots=True)
class Instruction:
    role: Literal["system", "developer"]
    text: str


@dataclass(slots=True)
class User:
    content: Content
    name: str | None = None


@dataclass(slots=True)
class Thought:
    text: str


@dataclass(slots=True)
class Speech:
    text: str


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: str
    namespace: str | None = None
    raw: bool = False
    """A custom tool's call: `arguments` is free text, not JSON."""
    is_tidied: bool = False
    """The client rewrites arguments as a matter of course, so a difference from what was generated is no edit."""


Part = Thought | Speech | Call


@dataclass(slots=True)
class Assistant:
    """A reply: all that the model wrote in one generation."""

    parts: list[Part]
    transcript: Sequence[int] | None = None
    """`Parser.transcript()` of that generation, when it is known and the client left `parts` unchanged."""
    id: str = field(default="", compare=False)
    """One that the API gave it and the client has sent back. See `parsers.call_ids`."""
    as_sent: "Assistant | None" = field(default=None, compare=False)
    """The client's own copy, if this one is from a record that came with it. They may differ in spelling."""

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Thought))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Speech))

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def ends_turn(self) -> bool:
        return bool(self.parts) and isinstance(self.parts[-1], Speech) and not self.calls


@dataclass(slots=True)
class ToolResult:
    call: Call
    content: Content


Message = Instruction | User | Assistant | ToolResult


@dataclass(slots=True)
class ToolGrammar:
    syntax: Literal["regex", "lark"]
    definition: str
    is_recursive: bool = False
    """Set when the request is checked."""


@dataclass(slots=True)
class Tool:
    name: str
    description: str = ""
    parameters: Json | None = None
    strict: bool = False
    namespace: str | None = None
    namespace_description: str = ""
    raw: bool = False
    """A custom tool: it takes free text, held to `grammar` if there is one."""
    grammar: ToolGrammar | None = None
    place: str = "tools"
    """Where the request has this tool's schema or grammar, for error messages: `tools[2].function.parameters`."""
    kind: str = "function"
    """The API's own type for the tool that this function stands for, such as `mcp` or `shell`."""
    is_deferred: bool = False
    """Whether the request would have it shown only once a search has found it."""
    strict_if_possible: bool = False
    """Its schema is enforced if all of it can be. Otherwise the tool is not strict, and nothing is refused."""

    @property
    def qualified_name(self) -> str:
        return qualify(self.namespace, self.name)

    @property
    def is_verbatim(self) -> bool:
        """A custom tool's grammar describes the text itself, so under it the model writes no escapes."""
        return self.grammar is not None


@dataclass(slots=True)
class ToolChoice:
    mode: Literal["auto", "none", "required"] = "auto"
    allowed: Sequence[Tool] | None = None
    """The declared tools that may be called; None is all of them. A named function is one tool, `required`."""
    parallel: bool = True


@dataclass(slots=True)
class OutputFormat:
    schema: Json | None = None
    """None is any JSON object."""
    name: str = "response"
    description: str = ""
    place: str = "response_format"


@dataclass(slots=True)
class TextFormat:
    """Holds the answer to a regex or a Lark grammar. Unlike an `OutputFormat`, it is not shown to the model."""

    grammar: ToolGrammar
    place: str


@dataclass(slots=True)
class Document:
    id: str
    data: Json


@dataclass(slots=True)
class Conversation:
    messages: list[Message]
    tools: Sequence[Tool] = ()
    tool_choice: ToolChoice = field(default_factory=ToolChoice)
    output_format: OutputFormat | None = None
    text_format: TextFormat | None = None
    effort: Effort | None = None
    reasoning_budget: int | None = None
    documents: Sequence[Document] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """Settings by name that only a format can interpret. A format ignores those that it doesn't know."""
    prefill: Assistant | None = None
    """The start of the reply, which the model is to continue. It follows `messages` and is not among them."""
    is_aside: bool = False
    """Whether that prefill begins a reply for the server's own use, such as a summary. The output format and the tool
    choice then only shape the prompt, so that it keeps its cached prefix."""
    date: datetime.date | None = None
    """The day on which the session began. None is today."""
    has_reasoned: bool = False
    """Whether the model goes on after its `closed_reasoning`, and so may only call or answer."""
    late_tools: Sequence[Tool] = ()
    """Tools that the messages describe. They can be called like `tools`, but a format doesn't declare them."""

    def continue_last_message(self) -> None:
        """Makes the last message the `prefill`, if it is the assistant's."""
        last = self.messages[-1] if self.messages else None
        if isinstance(last, Assistant):
            self.messages = self.messages[:-1]
            has_begun = last.text or last.reasoning or last.calls
            self.prefill = last if has_begun else None

    @property
    def known_tools(self) -> Sequence[Tool]:
        return [*self.tools, *self.late_tools] if self.late_tools else self.tools

    @property
    def callable_tools(self) -> Sequence[Tool]:
        if self.tool_choice.mode == "none":
            return ()
        return self.known_tools if self.tool_choice.allowed is None else self.tool_choice.allowed

    @property
    def is_constrained(self) -> bool:
        """Whether it asks for anything that takes a grammar."""
        choice = self.tool_choice
        if self.output_format or self.text_format or self.has_reasoned or self.reasoning_budget is not None:
            return True
        if self.tools and (choice.mode != "auto" or choice.allowed is not None or not choice.parallel):
            return True
        return any(tool.strict or tool.grammar for tool in self.known_tools)

    @property
    def open_turn_start(self) -> int:
        """The index after the last final answer."""
        for index in range(len(self.messages), 0, -1):
            message = self.messages[index - 1]
            if isinstance(message, Assistant) and message.ends_turn:
                return index
        return 0

    @property
    def images(self) -> list[Image]:
        given = [message for message in self.messages if isinstance(message, (User, ToolResult))]
        return [part for message in given for part in message.content if isinstance(part, Image)]


def qualify(namespace: str | None, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


def joined(parts: Iterable[str | Image], separator: str = "\n") -> Content:
    """The same parts, with each run of strings made one."""
    content: list[str | Image] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
        if is_text:
            content.append(separator.join(map(str, run)))
        else:
            content += run
    return content


def text_of(content: Content) -> str:
    if len(content) == 1 and isinstance(content[0], str):  # Nearly all are so.
        return content[0]
    return "".join([part for part in content if isinstance(part, str)])
