"""Runs the server's tools for one response: before its first generation, and after each one that calls them."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from parsers.browsing import CitingParser, pages_by_cursor
from parsers.conversation import Conversation, ToolChoice
from parsers.errors import InvalidRequestError
from runtime.api.responses.hosted.built_ins import Browser, Notebook
from runtime.api.responses.hosted.calls import ServerCall
from runtime.api.responses.hosted.history import approved_calls, shown_pages
from runtime.api.responses.hosted.listener import Backends, CallListener
from runtime.api.responses.hosted.mcp_servers import McpServers
from runtime.api.responses.hosted.offer import Offer
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.tools import ChosenTools
from runtime.api.responses.writer import ResponseWriter
from runtime.generation.plan import Plan, Sampling
from runtime.responses.loop import Loop
from runtime.responses.run import Turn
from runtime.store.entries import Entry

_SERVER_KINDS = ("mcp", "code_interpreter", "web_search")


class ToolRunner:
    def __init__(self, body: ResponsesRequest, turn: Turn, offer: Offer, owner: str, writer: ResponseWriter) -> None:
        """Raises what can be refused."""
        history, toolbox = turn.entries, offer.toolbox
        self._body = body
        self._offer = offer
        self._writer = writer
        self._backends = Backends(
            McpServers(offer, history, writer, toolbox),
            Notebook(offer.python, history, owner, writer, toolbox) if offer.python else None,
            Browser(history, owner, writer, toolbox) if offer.browser else None,
        )
        self._may_call = bool(turn.conversation.callable_tools or offer.mcp_servers)
        self._writes_links = not (turn.conversation.output_format or turn.conversation.text_format)
        most_calls = toolbox.settings.max_tool_calls
        self._calls_left = min(body.max_tool_calls or most_calls, most_calls)
        self.has_called = False
        self._spent_tokens = 0

        self._approved = approved_calls(history) if toolbox.settings.mcp_hosts else []
        for request in self._approved:
            self._backends.mcp.check_approved(request)
        if len(self._approved) > self._calls_left:
            raise InvalidRequestError(f"input: at most {self._calls_left} calls can be approved at once", "input")

    @property
    def has_servers_to_list(self) -> bool:
        return bool(self._backends.mcp.unlisted)

    @property
    def has_approved_calls(self) -> bool:
        return bool(self._approved)

    async def list_servers(self, loop: Loop) -> None:
        try:
            await loop.wait_for(self._backends.mcp.list_tools())
        finally:
            self._backends.mcp.abandon_listing()

    async def run_approved_calls(self, loop: Loop) -> None:
        mcp = self._backends.mcp
        for request in self._approved:
            loop.accept()  # The client has to hear of this call, whatever follows.
            call = mcp.call(f"mcp_{secrets.token_hex(16)}", request.server_label, request.name, request.id)
            call.open()(request.arguments)
            call.close(request.arguments)
            self._calls_left -= 1
            await self._run(loop, [call])

    async def generate(self, loop: Loop, plan: Plan, history: Sequence[Entry]) -> bool:
        """Runs one generation and then its calls. Returns whether the model has to go on from their results."""
        if self._offer.browser and (pages := pages_by_cursor(shown_pages(history))):
            plan.parsers = [CitingParser(parser, pages, self._writes_links) for parser in plan.parsers]
        listener = CallListener(self._writer, self._offer, self._backends, self._calls_left)
        calls = listener.server_calls
        tokens_before = loop.usage.output_tokens
        self._writer.begin_generation(self._may_call)
        try:
            output = await loop.generate(plan, listener)
            if output.finish_reason != "tool_calls" or not calls:
                return False
            await self._run(loop, calls)
        finally:
            _abandon(calls)
        self._calls_left = listener.calls_left
        self._spent_tokens += loop.usage.output_tokens - tokens_before
        if listener.needs_client:
            return False
        if self._body.max_output_tokens and self._spent_tokens >= self._body.max_output_tokens:
            loop.finish_reason = "length"
            return False
        return True

    def narrow_choice(self, conversation: Conversation) -> None:
        """A call that was required has been made, and at the limit the server's tools can't be called any more.

        They stay declared, so that the prompt keeps its start.
        """
        if not self.has_called or conversation.tool_choice.mode == "none":
            return
        asked = self._body.tool_choice
        is_a_list = isinstance(asked, ChosenTools) and asked.type == "allowed_tools"
        allowed = conversation.tool_choice.allowed if is_a_list else None
        if not self._calls_left:
            candidates = conversation.known_tools if allowed is None else allowed
            allowed = [tool for tool in candidates if tool.kind not in _SERVER_KINDS]
        parallel = self._body.parallel_tool_calls is not False
        conversation.tool_choice = ToolChoice("none" if allowed == [] else "auto", allowed or None, parallel)

    def sampling(self) -> Sampling:
        """`max_output_tokens` is for all of the response's generations together."""
        sampling = self._body.to_sampling()
        if self._spent_tokens:
            limit = sampling.parameters.max_tokens
            tokens_left = max(limit - self._spent_tokens, 1) if limit else None
            sampling.parameters = replace(sampling.parameters, max_tokens=tokens_left, min_tokens=None)
        return sampling

    def close(self) -> None:
        self._backends.mcp.close()

    async def _run(self, loop: Loop, calls: list[ServerCall]) -> None:
        """One after another, since a cell or a page may build on the last. It empties the list."""
        self.has_called = True
        try:
            while calls:
                self._writer.events.flush()
                await loop.wait_for(calls[0].run())
                calls.pop(0)
        finally:
            _abandon(calls)
            self._writer.events.flush()


def _abandon(calls: list[ServerCall]) -> None:
    while calls:
        calls.pop(0).abandon()
