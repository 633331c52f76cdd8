"""A message's blocks and its closing fields. `WholeWriter` gathers the blocks, and `stream.py` sends them as events."""

import datetime
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from parsers.call_ids import new_call_id
from parsers.conversation import Conversation, Json
from parsers.events import Citation
from runtime.agent.assignment import Assignment
from runtime.agent.compacted import Compacted
from runtime.agent.history import ListedTool
from runtime.agent.hosted import BROWSER, PYTHON
from runtime.agent.loop import AgentLoop
from runtime.agent.writer import HostedCall, Writer
from runtime.api.messages.context import Cleared
from runtime.api.messages.hosted_blocks import result_block, use_block
from runtime.api.messages.request import MessagesRequest
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.tool_input import input_json
from runtime.generation.choices.output import Item, Output, Usage
from runtime.generation.plan import Plan
from runtime.generation.workers import in_worker
from runtime.tools.outcome import Outcome


@dataclass(frozen=True, slots=True)
class MessageSetting:
    body: MessagesRequest
    assignment: Assignment
    signatures: Signatures
    cleared: Cleared | None
    shows_listings: bool
    model_name: str


class MessageWriter(Writer, ABC):
    def __init__(self, setting: MessageSetting) -> None:
        self._setting = setting
        self._envelope = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        setting.assignment.caller.log_fields["response_id"] = self._envelope["id"]
        self._envelope["model"] = setting.model_name
        thinking = setting.body.thinking
        self._hides_thinking = bool(thinking and thinking.type == "disabled")
        self._omits_thinking_text = bool(thinking and thinking.display == "omitted")
        self._prompt_length = 0
        self._reply_id = ""
        self._finished: Output | None = None
        """The latest reply, once it is over."""
        self._search_count = 0
        self._has_run_code = False
        self._has_compacted = False

    @abstractmethod
    def _write(self, block: Json, tool_input: str | None = None) -> None:
        """A block that is known whole. A call's input comes apart, as JSON."""

    async def begin_generation(self, plan: Plan) -> None:
        self._prompt_length = len(plan.prompts[0].prompt)
        self._reply_id = new_call_id(plan.stamp)

    def begin_reply(self, conversation: Conversation) -> None:
        self._finished = None

    def finish_choice(self, output: Output) -> None:
        self._finished = output

    def end_run(self, call: HostedCall, outcome: Outcome) -> None:
        self._search_count += call.kind == BROWSER and call.name == "search" and not outcome.error
        self._has_run_code |= call.kind == PYTHON
        self._write(result_block(call, outcome, self._setting.signatures))
        self.flush()

    def end_listing(self, label: str, tools: Sequence[ListedTool], error: str | None) -> None:
        if self._setting.shows_listings and not error:
            listed = [{"name": t.name, "description": t.description, "input_schema": t.input_schema} for t in tools]
            self._write({"type": "mcp_tool_listing", "mcp_server_name": label, "tools": listed})

    async def end_compaction(self, compacted: Compacted) -> None:
        signatures = self._setting.signatures
        sealed = await in_worker(signatures.caller, lambda: signatures.seal_compaction(compacted))
        self._has_compacted = True
        self._write({"type": "compaction", "content": compacted.summary, "encrypted_content": sealed})
        self.flush()

    def _shows(self, item: Item) -> bool:
        """Some models reason even when told not to. A client that disabled thinking expects no such block."""
        return not (item.kind == "reasoning" and self._hides_thinking)

    def _write_item(self, item: Item | HostedCall, carries_ids: bool = False) -> None:
        if isinstance(item, HostedCall):
            self._write(*use_block(item))
        elif item.call:
            self._write(empty_block(item), input_json(item.text))
        elif item.kind == "reasoning":
            text = "" if self._omits_thinking_text else item.text
            self._write({"type": "thinking", "thinking": text, "signature": self._signature(item, carries_ids)})
        else:
            cited = [fields for citation in item.citations for fields in citation_fields(citation)]
            self._write({"type": "text", "text": item.text} | ({"citations": cited} if cited else {}))

    def _signature(self, thinking: Item, carries_ids: bool) -> str:
        """Only a reply that is over, and has ended in calls, has ids to carry."""
        reply = self._finished if carries_ids else None
        has_calls = reply is not None and reply.finish_reason == "tool_calls"
        generated = reply.to_message() if reply and has_calls else None
        return self._setting.signatures.sign(thinking.text, generated, self._reply_id)

    def _ending(self, loop: AgentLoop) -> Json:
        stop_string = self._finished.stop_string if self._finished else None
        reason = self._stop_reason(loop, stop_string)
        ending: Json = {"stop_reason": reason, "stop_sequence": stop_string if reason == "stop_sequence" else None}
        assignment = self._setting.assignment
        if self._has_run_code:
            idle = datetime.timedelta(seconds=assignment.hosted.toolbox.settings.tool_idle_seconds)
            expiry = datetime.datetime.now(datetime.UTC) + idle
            ending["container"] = {"id": assignment.history.memory.container, "expires_at": expiry}
        return ending

    def _stop_reason(self, loop: AgentLoop, stop_string: str | None) -> str:
        assignment = self._setting.assignment
        if assignment.goal == "warm up":
            return "max_tokens"
        if self._has_compacted and assignment.compaction and assignment.compaction.pauses:
            return "compaction"
        if loop.finish_reason == "length":
            return "max_tokens" if loop.tokens_left == 0 else "model_context_window_exceeded"
        if loop.needs_client:
            return "tool_use"
        return "stop_sequence" if stop_string else "end_turn"

    def _applied_edits(self) -> Json:
        if self._setting.body.context_management is None:
            return {}
        cleared = self._setting.cleared
        return {"context_management": {"applied_edits": [cleared.to_edit()] if cleared else []}}

    def _usage(self, loop: AgentLoop) -> Json:
        """The totals are those of all the replies. `iterations` has each of them, and each summary."""
        usage = _counts(loop.usage) | {"output_tokens_details": {"thinking_tokens": loop.usage.reasoning_tokens}}
        if self._setting.assignment.hosted.has_browser:
            usage["server_tool_use"] = {"web_search_requests": self._search_count, "web_fetch_requests": 0}
        if len(loop.iterations) > 1 or self._has_compacted:
            usage["iterations"] = [
                {"type": "message" if each.is_in_budget else "compaction"} | _counts(each.usage)
                for each in loop.iterations
            ]
        return usage

    def _opening(self, loop: AgentLoop) -> Json:
        """A stream may open while its request is queued, before the engine has counted the prompt."""
        first = loop.iterations[0].usage if loop.iterations else Usage()
        usage = _counts(Usage(first.prompt_tokens or self._prompt_length, first.cached_tokens))
        usage["output_tokens_details"] = {"thinking_tokens": 0}
        return self._envelope | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}


class WholeWriter(MessageWriter):
    def __init__(self, setting: MessageSetting) -> None:
        super().__init__(setting)
        self._blocks: list[Json] = []
        self._reply: list[Item | HostedCall] = []

    def message(self, loop: AgentLoop) -> Json:
        """After a failure it has only the replies that came whole, and asks the client to go on from them."""
        message = self._envelope | {"content": self._blocks, **self._ending(loop), "usage": self._usage(loop)}
        if loop.error and not loop.needs_client:
            message["stop_reason"] = "pause_turn"
        return message | self._applied_edits()

    def close_item(self, output: Output, item: Item) -> None:
        if self._shows(item):
            self._reply.append(item)

    def close_call(self, call: HostedCall, item: Item | None) -> None:
        self._reply.append(call)

    def end_generation(self) -> None:
        thoughts = [item for item in self._reply if isinstance(item, Item) and item.kind == "reasoning"]
        for item in self._reply if self._finished else ():
            self._write_item(item, carries_ids=bool(thoughts) and item is thoughts[-1])
        self._reply = []

    def _write(self, block: Json, tool_input: str | None = None) -> None:
        if tool_input is not None:
            block["input"] = orjson.Fragment(tool_input)  # Parsing it would round long integers.
        self._blocks.append(block)


def empty_block(item: Item) -> Json:
    if item.call:
        return {"type": "tool_use", "id": item.call_id, "name": item.call.name, "input": {}}
    if item.kind == "reasoning":
        return {"type": "thinking", "thinking": "", "signature": ""}
    return {"type": "text", "text": ""}


def citation_fields(citation: Citation) -> list[Json]:
    """One for each web page among its sources."""
    empty = {"type": "web_search_result_location", "cited_text": "", "encrypted_index": ""}
    return [empty | {"url": source.id, "title": source.title} for source in citation.sources if source.kind == "page"]


def _counts(usage: Usage) -> Json:
    """Anthropic's three counts of input add up to the prompt. Writing to the cache is no separate act here."""
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.output_tokens,
    }
