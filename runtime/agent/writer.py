"""What the loop tells an API. The model's reasoning, text and calls to the client's tools come as to any `Listener`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from parsers.conversation import Conversation, Json
from runtime.agent.compacted import Compacted
from runtime.agent.history import ListedTool
from runtime.generation.choices.output import Item, Listener, Usage, WriteDelta, ignore_delta
from runtime.generation.plan import Plan
from runtime.tools.outcome import Outcome


@dataclass(slots=True, eq=False)
class HostedCall:
    """A call that the server runs."""

    kind: str
    """One of `HOSTED_KINDS`."""
    id: str
    name: str
    """The name of the MCP server's tool, or the browser's action."""
    host: str
    """The MCP server's label, the container or the browser's session."""
    is_raw: bool = False
    arguments: str = ""
    """Known once the call is closed."""
    is_guessed: bool = False
    approval_id: str | None = None

    @property
    def parsed_arguments(self) -> Json | None:
        """The arguments as a dict, or None if they are no JSON object. A raw call's text is its `code`.

        orjson would round long integers. `json` also takes NaN and lone surrogates, which writing the value rules out.
        """
        if self.is_raw:
            return {"code": self.arguments}
        try:
            value = json.loads(self.arguments.strip() or "{}")
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


class Writer(Listener):
    async def begin_generation(self, plan: Plan) -> None:
        """Comes just before each plan is submitted, a summary's too."""

    def note_prefill(self, usage: Usage) -> None:
        pass

    def begin_reply(self, conversation: Conversation) -> None:
        """The items up to `end_generation` are one reply to this conversation."""

    def open_call(self, call: HostedCall) -> WriteDelta:
        return ignore_delta

    def close_call(self, call: HostedCall, item: Item | None) -> None:
        """The call's arguments are whole. `item` is None for an approved call, which an earlier response wrote."""

    def ask_approval(self, call: HostedCall) -> None:
        """Comes in the place of `open_call` and all that follows it."""

    def begin_run(self, call: HostedCall) -> None:
        pass

    def end_run(self, call: HostedCall, outcome: Outcome) -> None:
        pass

    def begin_listing(self, label: str) -> None:
        pass

    def end_listing(self, label: str, tools: Sequence[ListedTool], error: str | None) -> None:
        pass

    def begin_compaction(self) -> Listener:
        """Returns a listener for the summary's tokens. An automatic compaction comes here with its summary written."""
        return Listener()

    async def end_compaction(self, compacted: Compacted) -> None:
        pass

    def end_loop(self) -> None:
        """Comes last, however the loop ended. Any call, listing or compaction that is still open stays unfinished."""
