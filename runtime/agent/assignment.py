"""What a request asks of the loop."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from parsers.conversation import Call, Conversation, Message, Tool, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.agent.compaction import CompactionRule
from runtime.agent.history import History
from runtime.agent.hosted import HostedTools
from runtime.generation.caller import Caller
from runtime.generation.plan import Sampling, Truncation
from runtime.tools.outcome import Outcome


@dataclass(frozen=True, slots=True)
class Approval:
    """A call to an MCP server that an earlier reply asked about, and that the user has now allowed."""

    id: str
    key: str
    """A digest of the approval and its call. The one `HostedCall` that really runs has it as its id."""
    call: Call
    spend: Callable[[], Coroutine[Any, Any, Outcome | None]]
    """Uses the approval up. The first request gets None, and runs the call. Later ones get an outcome to show."""


@dataclass(slots=True)
class Assignment:
    caller: Caller
    param: str
    """The request field that holds the history, for error messages."""
    history: History
    frame: Conversation
    """The conversation without its history: the client's tools, the settings and this request's own instructions."""
    choose: Callable[[Sequence[Tool], bool], ToolChoice]
    """Validates the tools, and returns the request's `tool_choice` among them. Its second argument says whether a tool
    has run: a call that the request requires is required only until then."""
    hosted: HostedTools
    sampling: Sampling
    """Its `max_tokens` is for all the generations together."""
    goal: Literal["answer", "compact", "warm up"] = "answer"
    truncation: Truncation | None = None
    compaction: CompactionRule | None = None
    approvals: Sequence[Approval] = ()

    @property
    def unlisted_servers(self) -> list[str]:
        return [label for label in self.hosted.mcp_servers if label not in self.history.listings]

    def conversation(self, messages: Sequence[Message] | None = None, has_called: bool = False) -> Conversation:
        """For the history as it is now, or with `messages` in the place of its own."""
        history = self.history
        tools = [*self.frame.tools, *self.hosted.shown(history.listings)]
        tools += _others(tools, [tool for tool in history.memory.added.values() if not tool.is_deferred])
        late_tools = _others(tools, list(history.memory.loaded.values()))
        try:
            choice = self.choose([*tools, *late_tools], has_called)
        except InvalidRequestError as error:
            if error.param != "tool_choice" or not self.unlisted_servers:
                raise
            choice = ToolChoice("none")  # The chosen tool may be one of a server that has not been listed.
        messages = [*self.frame.messages, *(history.messages if messages is None else messages)]
        return replace(self.frame, messages=messages, tools=tools, late_tools=late_tools, tool_choice=choice)


def _others(shown: Sequence[Tool], tools: list[Tool]) -> list[Tool]:
    names = {tool.qualified_name for tool in shown} if tools else ()
    return [tool for tool in tools if tool.qualified_name not in names]
