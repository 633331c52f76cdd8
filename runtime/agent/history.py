"""A history as the loop knows it. An API decodes its own items or blocks into this once, and the loop adds to it."""

from dataclasses import dataclass, field, replace

from parsers.browsing import Page
from parsers.conversation import Assistant, Call, Json, Message, Tool, ToolResult, User

UNFINISHED = "[The call did not finish.]"
NO_OUTPUT = "[The code printed nothing.]"
_MOST_KEPT_PAGES = 256


class Summary(User):
    """Stands for the messages that a compaction has replaced. A format renders it like any user's message."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class ListedTool:
    """A tool as its MCP server describes it."""

    name: str
    input_schema: Json
    description: str | None = None
    annotations: Json | None = None

    @property
    def is_read_only(self) -> bool:
        return (self.annotations or {}).get("readOnlyHint") is True


@dataclass(slots=True)
class ToolMemory:
    """What a history knows about tools apart from its messages. A compaction keeps all of it."""

    added: dict[str, Tool] = field(default_factory=dict)
    """Tools that are declared after the request's own, by their qualified names."""
    loaded: dict[str, Tool] = field(default_factory=dict)
    """Tools that only a message describes, so that loading one leaves the start of the prompt as it was."""
    container: str = ""
    browser_session: str = ""
    pages: list[Page] = field(default_factory=list)
    """The pages that the browser has shown, which the model may cite."""

    def compacted(self) -> "ToolMemory":
        """The messages that described the loaded tools are gone, so those have to be declared."""
        loaded = {name: replace(tool, is_deferred=False) for name, tool in self.loaded.items()}
        return replace(self, added=self.added | loaded, loaded={}, pages=self.pages[-_MOST_KEPT_PAGES:])

    def updated_by(self, sealed: "ToolMemory") -> "ToolMemory":
        """Merges in the memory sealed in a compaction, since the client may have dropped the items before that."""
        container = sealed.container or self.container
        session = sealed.browser_session or self.browser_session
        return ToolMemory(sealed.added | self.added, self.loaded, container, session, sealed.pages or self.pages)


@dataclass(slots=True)
class History:
    messages: list[Message]
    memory: ToolMemory = field(default_factory=ToolMemory)
    listings: dict[str, list[ListedTool]] = field(default_factory=dict)
    """The tools of each MCP server that has been listed, by the server's label."""

    def answer_late(self, call: Call, text: str) -> None:
        """Puts a result in the place of the note that says that its call has not run."""
        for index in reversed(range(len(self.messages))):
            message = self.messages[index]
            if isinstance(message, ToolResult) and message.call.id == call.id:
                self.messages[index] = ToolResult(message.call, [text])
                return
        self.messages += [Assistant([call]), ToolResult(call, [text])]  # A compaction has replaced the call.
